import json
from random import Random

import pytest
import torch
from tiny_models import SMALL_HEAD

import docie_bench
from docie_bench import DocieError, Extractor, Plan
from docie_bench.adapters.benchmark import DATASETS
from docie_bench.notes import RunNote


def genes(seed, count, labels=("binds", "inhibits", "activates")):
    names = [f"G{number:03}" for number in Random(seed).sample(range(1000), count)]
    entities = [{"start": 5 * n, "end": 5 * n + 4, "type": "GENE"} for n in range(count)]
    relations = [
        {"head": n, "relation": label, "tail": names[n + 1]} for n, label in enumerate(labels)
    ]
    return {"id": seed, "text": " ".join(names), "entities": entities, "relations": relations}


def write(folder, **splits):
    folder.mkdir(exist_ok=True)
    for split, records in splits.items():
        (folder / f"{split}.jsonl").write_text(
            "".join(json.dumps(record) + "\n" for record in records)
        )
    return folder


@pytest.fixture
def gene_data(tmp_path):
    test = [genes(4, 5, ("binds", "cleaves"))]
    return write(
        tmp_path / "genes", train=[genes(1, 12), genes(2, 4)], validation=[genes(3, 5)], test=test
    )


@pytest.mark.parametrize("model", ["atlop", "gadepo"])
def test_new_relations_train_with_no_set_up(model, gene_data, encoders, tmp_path):
    settings = {"encoder": encoders["bert"], "epochs": 1, **SMALL_HEAD}
    result = docie_bench.run(
        model, gene_data, preset="small", settings=settings, output=tmp_path / "run"
    )
    assert list(Extractor.from_pretrained(tmp_path / "run").schema.labels) == [
        "activates",
        "binds",
        "inhibits",
    ]
    assert [result.breakdown["cleaves"][key] for key in ("gold", "predicted")] == [1, 0]
    assert 'lacks "cleaves"' in result.notes[0]
    assert docie_bench.evaluate(tmp_path / "run", gene_data).scores == result.scores
    assert str(tmp_path) not in (tmp_path / "run/result.json").read_text()


def test_a_model_gets_the_labels_of_the_documents_that_it_trains_on(gene_data, tmp_path):
    more = write(tmp_path, more=[genes(5, 4, ("cleaves",))]) / "more.jsonl"
    for data in ({"train": f"train+{more}"}, {"train": "train+test", "test": more}):
        plan = Plan("atlop", gene_data, **data)
        assert "cleaves" in plan.benchmark.model_schema.labels
        assert not any("lacks" in note for note in plan.notes())
    plan = Plan("atlop", gene_data, test="dev", dev="train")
    assert "cleaves" not in plan.benchmark.model_schema.labels
    assert not any("lacks" in note for note in plan.notes())  # since no scored document has it


def test_a_run_that_began_with_fewer_labels_keeps_them(gene_data, tmp_path):
    more = write(tmp_path, more=[genes(5, 4, ("cleaves",))]) / "more.jsonl"
    plan = Plan("atlop", gene_data, train=more)
    now = plan.identity(1)
    in_format_1 = {key: value for key, value in now.items() if key not in ("inputs", "given")}
    resumed_once = plan.as_begun(in_format_1).identity(1)
    for stored in (now, in_format_1, resumed_once):
        assert ("cleaves" in plan.as_begun(stored).benchmark.model_schema.labels) == (stored is now)


def test_a_file_with_roles_that_the_dataset_lacks_is_refused_not_thinned(gene_data, tmp_path):
    def deal(seed, role):
        templates = [{"roles": {"Buyer": [0], role: [2]}}]
        return genes(seed, 3, ()) | {"relations": None, "templates": templates}

    known = [deal(n, "Bought" if n else "Buyer") for n in range(5)]  # the first omits a role
    folder = write(tmp_path, deals=known, sales=[deal(9, "Sold")])
    deals, sales = folder / "deals.jsonl", folder / "sales.jsonl"
    for role in ("train", "dev", "test"):
        with pytest.raises(DocieError, match='the role "Sold" is not one of Buyer, Bought'):
            Plan("spans", deals, **{role: sales})
    with pytest.raises(DocieError, match='the role "Sold"'):
        docie_bench.Scorer(deals, gold=docie_bench.load(sales, "all"))
    with pytest.raises(DocieError, match="it has relations, not role fillers"):
        docie_bench.Scorer(deals, gold=gene_data / "test.jsonl")
    by_name, by_path = (docie_bench.Scorer(deals, split)([]) for split in ("all", deals))
    assert by_name.signature_parts["gold"] == by_path.signature_parts["gold"]


def test_an_event_type_that_the_dataset_lacks_is_refused_for_training(tmp_path):
    def deal(seed, kind):
        templates = [{"type": kind, "roles": {"Buyer": [0]}}]
        return genes(seed, 3, ()) | {"relations": None, "templates": templates}

    folder = write(tmp_path, deals=[deal(n, "merger") for n in range(5)], sales=[deal(9, "sale")])
    with pytest.raises(DocieError, match='has the type "sale"'):
        Plan("spans", folder / "deals.jsonl", train=folder / "sales.jsonl")


def test_evaluate_adds_no_note_to_a_run_on_one_file(encoders, tmp_path):
    file = write(tmp_path, corpus=[genes(seed, 4) for seed in range(5)]) / "corpus.jsonl"
    settings = {"encoder": encoders["bert"], "epochs": 1, **SMALL_HEAD}
    result = docie_bench.run("atlop", file, settings=settings, output=tmp_path / "run")
    notes = [note for note in result.notes if not RunNote.includes(note)]  # on the training
    assert docie_bench.evaluate(tmp_path / "run", file).notes == notes


@pytest.mark.parametrize(
    ("model", "kind", "metric"),
    [("tempgen", "", "ceaf-ree"), ("tempgen", "merger", "gtt"), ("tanl", "", "ceaf-ree")],
)
def test_new_roles_train_with_no_set_up(model, kind, metric, encoders, tmp_path):
    def deal(seed):
        record = genes(seed, 3, ())
        return record | {
            "relations": None,
            "templates": [{"type": kind, "roles": {"Buyer": [0], "Bought": [2]}}],
        }

    folder = write(tmp_path / "deals", train=[deal(1), deal(2)], dev=[deal(3)], test=[deal(4)])
    settings = {"encoder": encoders["bart"], "epochs": 1, "max_target": 40}
    result = docie_bench.run(
        model, str(folder), preset="small", settings=settings, output=tmp_path / "run"
    )
    assert (result.metric, result.counts["Buyer.gold"]) == (metric, 1)


@pytest.mark.parametrize(
    ("dataset", "file"),
    [
        ("cdr", "cdr/CDR_TestSet.PubTator.txt"),
        ("biored", "biored/Test.PubTator"),
        ("jacred", "jacred/test.json"),
        ("muc4_templates", "muc4_templates/test.json"),
        ("scirex", "scirex/dev.jsonl"),
    ],
)
def test_every_format_is_recognised(dataset, file, data_dir, tmp_path):
    (tmp_path / "test.txt").symlink_to(data_dir / file)

    def content(documents):
        ends = [
            [(d.entities[r.head], d.entities[r.tail]) for r in d.relations or ()] for d in documents
        ]
        return ends, [(d.id, d.text, d.templates) for d in documents]

    assert content(docie_bench.load(tmp_path, "test")) == content(
        docie_bench.load(dataset, data_dir / file)
    )


def test_faults_are_listed_together(cli, tmp_path):
    past_the_end = genes(1, 4) | {"entities": [{"start": 0, "end": 999}]}
    unlabelled = {"id": 9, "text": "a"}
    folder = write(
        tmp_path / "data",
        train=[genes(2, 4), past_the_end, unlabelled],
        dev=[genes(3, 4)] * 2,
        test=[{"text": 5}, {"text": "a", "entities": [{"text": "a", "end": 1}]}],
    )
    error = cli.error("run", "atlop", "--dataset", folder)
    assert "5 faults" in error
    for part in (
        "train.jsonl, record 2 (1): the span 0-999",
        'document "9": it has no labels',
        "2 documents have this id",
        "test.jsonl, record 1",
        'record 2: a mention has only one of "start" and "end"',
    ):
        assert part in error


@pytest.mark.parametrize("same_labels", [True, False])
def test_going_on_keeps_the_weights_and_renews_only_the_classifier(
    same_labels, gene_data, runs, cli, tmp_path
):
    rates = [
        "--set",
        "learning_rate=0",
        "--set",
        "new_learning_rate=0",
        "--epochs",
        1,
        "--preset",
        "small",
    ]
    words = ["run", "gadepo", "--from", runs["gadepo"], *rates, "--output", tmp_path / "run"]
    printed = cli.json(
        *words,
        *(
            ["--dataset", "demo", "--train", "train[4:8]"]
            if same_labels
            else ["--dataset", gene_data]
        ),
    )
    before, after = (
        Extractor.from_pretrained(f).network.state_dict()
        for f in (runs["gadepo"], tmp_path / "run")
    )
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    refitted = {name for name in changed if name.startswith("first_pass.")}
    assert refitted  # to the new training data
    renewed = changed - refitted
    assert renewed == (set() if same_labels else {"classifier.weight", "classifier.bias"})
    assert (printed["run"]["started_from"], printed["run"]["official_training"]) == (
        "folder:gadepo",
        False,
    )


def test_a_generative_model_goes_on_with_other_roles(runs, incidents, tmp_path):
    settings = {"epochs": 1, "max_target": 32}
    docie_bench.run(
        "tempgen",
        "scirex_4ary",
        start_from=runs["tempgen"],
        settings=settings,
        data_dir=incidents,
        output=tmp_path,
    )
    assert list(Extractor.from_pretrained(tmp_path).schema.labels) == list(
        DATASETS["scirex"].schema.labels
    )


def test_going_on_is_checked(runs, cli):
    words = ["--dataset", "demo", "--from", runs["gadepo"]]
    assert "holds gadepo, not atlop" in cli.error("run", "atlop", *words)
    assert "which its weights need" in cli.error(
        "run", "gadepo", *words, "--set", "pair_context=false"
    )
    error = cli.error("run", "gadepo", *words, "--train", "test", "--test", "train[:4]")
    assert "4 of the 4 test documents" in error
    assert "--from counts too" in error


def test_a_second_training_file_is_not_passed_over(gene_data, cli):
    write(gene_data, train2=[genes(7, 4)])
    assert "could both be the train split" in cli.error("run", "atlop", "--dataset", gene_data)


def test_a_run_is_selected_and_scored_by_the_metric_that_it_is_given(incidents):
    usual, named, other = (
        Plan("spans", "muc4_templates", metric=metric, data_dir=incidents)
        for metric in (None, "gtt", "ceaf-rme")
    )
    assert other.data.dev_scorer([]).metric == other.data.test_scorer([]).metric == "ceaf-rme"
    assert usual.identity(1) == named.identity(1) != other.identity(1)
    with pytest.raises(DocieError, match="does not suit"):
        Plan("spans", "muc4_templates", metric="docred", data_dir=incidents)
