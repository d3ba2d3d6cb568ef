import hashlib
import json
import os
import shutil
import sys
import time
import zipfile
from functools import partial
from itertools import count
from unittest.mock import Mock

import pytest
import torch
from filelock import FileLock
from msgspec.structs import replace
from tiny_models import LEARNS_QUICKLY

import docie_bench
from docie_bench import DocieError, Extractor, Plan, Result
from docie_bench.adapters.benchmark import DATASETS, RemoteFile
from docie_bench.metrics.docred.metric import Docred
from docie_bench.training import experiment
from docie_bench.training.checkpoints import Checkpoints
from docie_bench.training.estimate import TimeEstimate
from docie_bench.training.outcome import too_short

QUICK = LEARNS_QUICKLY | {"batch_size": 4}


@pytest.fixture(scope="module")
def command(encoders):
    def words(*more, model="atlop", epochs=2):
        settings = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]
        start = ["run", model, "--dataset", "demo", "--preset", "small", "--precision", "fp32"]
        start += ["--train", "train[:8]", "--dev", "dev[:2]"]
        return [*start, "--encoder", encoders["bert"], "--epochs", epochs, *settings, *more]

    return words


@pytest.fixture(scope="module")
def finished(command, cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    words = command("--output", folder, "--train", "train[:40]", "--dev", "dev[:4]", epochs=8)
    return folder, cli.json(*words), words


def test_the_run_folder_is_whole(finished, encoders):
    folder, printed, _ = finished
    names = {path.name for path in folder.iterdir()}
    assert names == {"recipe.json", "log.txt", "model", "dev", "predictions.json", "result.json"}
    assert printed["counts"]["correct"] > 0
    assert printed["run"]["epochs"][-1]["loss"] < printed["run"]["epochs"][0]["loss"]
    assert json.loads(json.dumps(Result.load(folder).to_dict())).items() <= printed.items()
    assert not printed["run"]["official_training"]
    assert "not comparable" in printed["notes"][0]
    assert str(encoders.root) not in (folder / "result.json").read_text()


def test_the_log_gives_what_was_chosen_on_dev(finished):
    folder, _, _ = finished
    shift = Extractor.from_pretrained(folder).thresholds["shift"]
    assert f"decision threshold {shift:g} logits" in (folder / "log.txt").read_text()


def test_score_gives_the_runs_own_numbers(finished, cli):
    folder, printed, _ = finished
    scored = cli.json(
        "score", folder / "predictions.json", "--dataset", "demo", "--train", "train[:40]"
    )
    assert [scored[key] == printed[key] for key in ("scores", "counts", "signature")] == [True] * 3


def test_a_run_folder_is_scored_as_the_run_was(finished, cli):
    folder, printed, _ = finished
    scored = cli.json("score", folder, "--dataset", "demo")
    assert (scored["known_facts"], scored["scores"]) == ({"ign": "train[:40]"}, printed["scores"])


def test_a_finished_run_is_never_overwritten(finished, cli):
    folder, _, words = finished
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert "finished" in cli.error(*words)
    assert "seed is 73, not 1" in cli.error(*words, "--seed", 1)
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_dev_predictions_are_the_chosen_epochs(finished, cli):
    folder, printed, _ = finished
    run = printed["run"]
    scored = docie_bench.score(folder / "dev/predictions.json", "demo", "dev[:4]")
    assert scored.scores == docie_bench.evaluate(folder, "demo", "dev[:4]").scores
    # Calibration follows the choice of epoch, and moves the threshold only if that gains.
    assert scored.scores["f1"] >= run["epochs"][run["best_epoch"] - 1]["f1"] > 0


def test_the_best_dev_epoch_is_the_one_kept_and_tested(train, monkeypatch):
    weights = []

    def scripted(plan, dev, omissions):
        weights.append(dev.own.extractor.network.classifier.weight.detach().cpu().clone())
        return {"f1": [0.1, 0.9, 0.5][len(weights) - 1]}

    monkeypatch.setattr(experiment, "_calibrated_scores", scripted)
    # With a prior, a first pass or higher rates, it finds nothing.
    slowly = {"learning_rate": 1e-6, "new_learning_rate": 1e-6, "prior_bias": False}
    folder = train(test="test", settings={"epochs": 3, "first_pass": False, **slowly})
    kept = Extractor.from_pretrained(folder, device="cpu", precision="fp32")
    assert Result.load(folder).run.best_epoch == 2
    is_kept = [torch.equal(kept.network.classifier.weight.cpu(), w) for w in weights]
    assert is_kept == [False, True, False]
    again = Docred.native(kept.predict(docie_bench.load("demo", "test")), kept.schema)
    written = json.loads((folder / "predictions.json").read_text())
    assert written[0].pop("thresholded") and again == written


@pytest.mark.parametrize(("dev", "best"), [("dev[:3]", 3), ("test", 1)])
def test_a_tiny_dev_split_chooses_among_the_later_epochs(dev, best, train, monkeypatch):
    scores = iter([0.9, 0.8, 0.5, 0.4])
    monkeypatch.setattr(experiment, "_calibrated_scores", lambda *_: {"f1": next(scores)})
    folder = train(dev=dev, test="dev[3:4]", settings={"epochs": 4})
    assert Result.load(folder).run.best_epoch == best


def test_several_seeds_give_mean_and_deviation(command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    more = "--seed", 1, "--seed", 2, "--train", "train[:24]"
    printed = cli.json(*command(*more, epochs=8))
    a, b = (Result.load(f"runs/atlop-demo-small/seed-{seed}").scores for seed in (1, 2))
    assert a != b
    assert printed["scores"] == pytest.approx({name: (a[name] + b[name]) / 2 for name in a})
    assert printed["deviations"] == pytest.approx({n: abs(a[n] - b[n]) / 2**0.5 for n in a})
    again = cli.json(*command(*more, "--dry-run", epochs=8))
    assert again["output"][0] == "runs/atlop-demo-small-2/seed-1"


@pytest.mark.parametrize("output", ["runs", "runs/seed-2"])
@pytest.mark.parametrize(
    "other", [{"model": "gadepo"}, {"settings": {"epochs": 1}}, {"train": "train[:5]"}]
)
def test_only_another_seed_may_join_a_folder_of_seeds(output, other, unbroken, train, tmp_path):
    shutil.copytree(unbroken, tmp_path / "runs/seed-73")
    with pytest.raises(DocieError, match=r"seed-73 holds a run whose .* are averaged"):
        train(output, seed=2, **other)
    assert os.listdir(tmp_path / "runs") == ["seed-73"]


def test_a_seed_can_be_added_later(unbroken, train, tmp_path):
    shutil.copytree(unbroken, tmp_path / "runs/seed-73")
    assert Result.load(train("runs", seed=2) / "seed-2").run.seed == 2


def test_options_are_keywords(encoders, tmp_path):
    data = {"train": "train[:2]", "dev": "dev[:1]", "test": "test[:1]", "output": tmp_path}
    result = docie_bench.run(
        "atlop", "demo", encoder=encoders["bert"], epochs=1, save_every=9, settings=QUICK, **data
    )
    assert len(result.run.epochs) == 1


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"epoch": 1}, 'Did you mean "epochs"'),
        ({"learning_rate": 1}, "go in settings="),
        ({"epochs": 1, "settings": {"epochs": 2}}, "given twice"),
        ({"epochs": "many"}, "epochs cannot be"),
        ({"settings": "epochs=1"}, "Give a dict"),
        ({"seed": "1"}, "The seeds are"),
        ({"train": 5}, "train is 5"),
        ({"output": 5}, "The output is 5"),
        ({"save_every": -1}, "save_every cannot be"),
    ],
)
def test_a_wrong_keyword_is_a_docie_error(wrong, message):
    with pytest.raises(DocieError, match=message):
        docie_bench.run("atlop", "demo", **wrong)


@pytest.mark.parametrize("changed", [None, "train", "dev"])
def test_official_training_needs_both_official_files(changed, tmp_path):
    demo, files = DATASETS["demo"], {}
    (tmp_path / "pinned").mkdir()
    for name, path in demo.splits.items():
        content = path.read_bytes()
        files[name] = RemoteFile(f"x/{name}.json", sha256=hashlib.sha256(content).hexdigest())
        shorter = json.dumps(json.loads(content)[1:]).encode()
        (tmp_path / f"pinned/{name}.json").write_bytes(shorter if name == changed else content)
    plan = Plan("atlop", replace(demo, splits=files, folder="pinned"), data_dir=tmp_path)
    assert plan.is_official == (changed is None)


def test_tensorboard_gets_each_step_once_across_a_resume(train, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "conclude", Mock(side_effect=KeyboardInterrupt))
        train(track="tensorboard", save_every=3600)
    time.sleep(1)  # event files are read in the order of the seconds in their names
    run = Result.load(train(track="tensorboard", save_every=3600)).run
    read = events.EventAccumulator(str(tmp_path / "run/tracking/docie-bench")).Reload()
    logged = {tag: {e.step: e.value for e in read.Scalars(tag)} for tag in read.Tags()["scalars"]}
    assert len(read.Scalars("train/loss")) == 2
    for tag, key in {"train/loss": "loss", "dev/f1": "f1"}.items():
        assert logged[tag] == pytest.approx({3: run.epochs[0][key], 6: run.epochs[1][key]})
    rate = run.recipe["learning_rate"]
    assert logged["train/learning_rate"] == pytest.approx({3: rate * 4 / 6, 6: rate / 6})


def test_a_tracker_that_is_not_installed_is_refused(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(DocieError, match="pip install wandb"):
        train(track="wandb")


def test_a_blind_split_gives_a_submission_and_no_score(train, tmp_path):
    records = json.loads(DATASETS["demo"].splits["test"].read_text())
    (tmp_path / "blind.json").write_text(json.dumps([r | {"labels": None} for r in records]))
    splits = DATASETS["demo"].splits | {"test": tmp_path / "blind.json"}
    blind = replace(DATASETS["demo"], splits=splits, blind_test="The labels are secret.")
    settings = {"learning_rate": 0, "new_learning_rate": 0}  # or it learns to find nothing
    result = Result.load(train(dataset=blind, test="test", settings=settings))
    assert (result.scores, "secret" in result.notes[-1]) == ({}, True)
    with zipfile.ZipFile(tmp_path / "run/submission.zip") as archive:
        submitted = json.loads(archive.read("result.json"))
    assert len(submitted) == len(json.loads((tmp_path / "run/predictions.json").read_text())) > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "learning_rat=1"], 'Did you mean "learning_rate"'),
        (["--set", "optimizer=lion"], "Choose from: adamw, radam"),
        (["--set", "warmup=nan"], "warmup cannot be"),
        (["--set", "epochs=3"], "given twice"),
        (["--set", "window"], "KEY=VALUE"),
        (["--preset", "smal"], 'Did you mean "small"'),
        (["--train", "trian"], 'Did you mean "train"'),
        (["--test", "train[6:11]"], "2 of the 5 test documents"),
        (["--track", "tensorbord"], 'Did you mean "tensorboard"'),
        (["--folds", "1"], "Give 2 or more"),
        (["--folds", "3"], "Leave --dev and --test out"),
        (["--dev", "test"], "also occur in the training or dev data"),
        (["--seed", "1", "--seed", "1"], "different ones"),
        (["--dataset", "muc4"], "For muc4, use one of: spans, tempgen"),
        (["--device", "gpu"], "Choose from: auto, cpu, cuda"),
        (["--device", "cpu", "--precision", "fp16"], "fp16 needs a GPU"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(words, message, command, cli, tmp_path):
    assert message in cli.error(*command("--output", tmp_path / "run", *words))
    assert list(tmp_path.iterdir()) == []


def test_unknown_model_and_missing_gpu(command, cli, monkeypatch):
    assert 'Did you mean "gadepo"' in cli.error(*command(model="gadpo"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert "finds no GPU" in cli.error(*command("--device", "cuda"))


@pytest.mark.parametrize(
    ("lacking", "message"),
    [
        ("config", "no config.json"),
        ("model", "Cannot load the weights"),
        ("tokenizer", "no vocabulary"),
    ],
)
def test_an_incomplete_encoder_is_refused(lacking, message, command, cli, encoders, tmp_path):
    (tmp_path / "encoder").mkdir()
    for path in (encoders.root / "bert").iterdir():
        if not path.name.startswith(lacking):
            (tmp_path / "encoder" / path.name).write_bytes(path.read_bytes())
    assert message in cli.error(
        *command("--encoder", tmp_path / "encoder", "--output", tmp_path / "run")
    )
    assert not (tmp_path / "run").exists()


def test_an_encoder_of_another_kind_is_refused(command, cli, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert "works with: bert" in cli.error(
        *command("--encoder", tmp_path, "--output", tmp_path / "run", model="gadepo")
    )


def test_other_peoples_folders_are_left_alone(command, cli, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    assert "not this run's folder" in cli.error(*command("--output", tmp_path))
    with FileLock(tmp_path / "run/.lock"):
        assert "Another process" in cli.error(*command("--output", tmp_path / "run"))


def test_strays_are_counted_up_to_a_share(tmp_path):
    train, test = (json.loads(DATASETS["demo"].splits[s].read_text()) for s in ("train", "test"))
    others = [
        test[0] | {"title": str(n), "sents": [*test[0]["sents"], [str(n)]]} for n in range(99)
    ]
    (tmp_path / "test.json").write_text(json.dumps([*others, train[0] | {"title": "renamed"}]))
    plan = Plan("atlop", "demo", test=tmp_path / "test.json")
    assert plan.data.shared == {"dev": 0, "test": 1}
    assert "1 of the test documents" in plan.notes()[-1]
    with pytest.raises(DocieError, match="1 of the 50 test documents"):
        Plan("atlop", "demo", test=f"{tmp_path}/test.json[50:]")


def test_the_default_is_the_papers_recipe():
    recipe = Plan("gadepo", "demo").recipe
    assert (recipe.encoder, recipe.optimizer, recipe.schedule) == (
        "FacebookAI/roberta-large",
        "radam",
        "cosine",
    )
    assert (recipe.epochs, recipe.learning_rate, recipe.new_learning_rate, recipe.batch_size) == (
        8,
        3e-5,
        1e-4,
        4,
    )
    base = Plan("atlop", "demo", settings={"encoder": "google-bert/bert-base-cased"}).recipe
    assert (base.epochs, base.learning_rate) == (10, 1e-5)


@pytest.mark.parametrize(
    ("scores", "updates", "symptom"),
    [([0, 0], 20, "scored 0"), ([0.1, 0.2], 20, None), ([0, 0], 2000, None)],
)
def test_few_updates_are_noted_where_more_should_help(scores, updates, symptom):
    plan = Plan("atlop", "demo", epochs=2)
    record = Mock(epochs=[dict.fromkeys(plan.benchmark.select_by, score) for score in scores])
    notes = too_short(plan, record, updates)
    assert [symptom in note for note in notes] == ([True] if symptom else [])


def test_the_paper_preset_on_a_cpu_estimates_and_advises(command, cli, tmp_path, monkeypatch):
    ever_slower = partial(TimeEstimate, clock=(60 * step**3 for step in count()).__next__)
    monkeypatch.setattr("docie_bench.training.trainer.TimeEstimate", ever_slower)
    log = cli(
        *command("--preset", "paper", "--device", "cpu", "--output", tmp_path, epochs=4)
    ).stderr
    first, *_, last = (line for line in log.splitlines() if "will take about" in line)
    assert "--preset small" in first
    assert "--preset small" not in last


@pytest.mark.parametrize(
    ("dataset", "split"),
    [
        ("jacred", "dev"),
        ("dwie", "dev"),
        ("cdr", "dev"),
        ("biored", "dev"),
        ("hacred", "converted_test"),
    ],
)
def test_every_relation_dataset_trains(dataset, split, train, encoders, data_dir):
    settings = QUICK | {"encoder": encoders["xlm-roberta"], "epochs": 2, "warmup": 0}
    parts = {"train": f"{split}[:2]", "dev": f"{split}[2:3]", "test": f"{split}[3:4]"}
    result = Result.load(
        train(dataset=dataset, settings=settings, data_dir=data_dir, save_every=3600, **parts)
    )
    (document,) = docie_bench.load(dataset, parts["test"], data_dir=data_dir)
    facts = {(relation.head, relation.tail, relation.label) for relation in document.relations}
    assert (result.documents, result.counts["gold"]) == ([document.id], len(facts))
    first, second = (epoch["loss"] for epoch in result.run.epochs)
    assert first > second > 0
    assert result.run.omissions["train"] == {}


def test_a_newer_result_file_is_refused(tmp_path):
    (tmp_path / "result.json").write_text('{"format_version": 99}')
    with pytest.raises(DocieError, match="Upgrade"):
        Result.load(tmp_path)
