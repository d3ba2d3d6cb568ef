import csv
import io
import json
import re
import shutil
import tracemalloc

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import build

import docie_bench
from docie_bench import DocieError, Extractor
from docie_bench.adapters import DATASETS
from docie_bench.adapters.formats.any_format import stream_documents
from docie_bench.files import streaming
from docie_bench.inference.passages import PASSAGE_TOKENS, passage_spans
from docie_bench.zoo.pairs.codec import THRESHOLD
from docie_bench.zoo.recogniser import group_mentions

AWKWARD_TEXT = (
    "Café Łódź 😀 e\u0301 is a company\r\n\r\nbased in 北京市.  The town lies in =Norland."
)


@pytest.fixture(scope="module")
def ner(encoders, tmp_path_factory):
    """A token classifier with random weights, which finds entities all over a text."""
    folder = tmp_path_factory.mktemp("ner")
    torch.manual_seed(0)
    labels = dict(enumerate(["O", "B-ORG", "B-LOC"]))
    transformers.AutoModelForTokenClassification.from_pretrained(
        encoders["bert"], id2label=labels
    ).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(encoders["bert"]).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def credulous(encoders, tmp_path_factory):
    """A GADePo that finds a relation between any two entities."""
    folder = tmp_path_factory.mktemp("credulous") / "model"
    extractor, _ = build("gadepo", encoders["bert"], max_labels=1)
    extractor.network.classifier.bias.data[THRESHOLD] = -100
    extractor.save_pretrained(folder)
    return folder


def rows_of(output):
    return [json.loads(line) for line in output.stdout.splitlines()]


def test_a_dataset_file_and_its_export_give_the_same_scoreable_rows(runs, cli, tmp_path):
    docie_bench.export("demo", "test", tmp_path / "plain.jsonl")
    rows = rows_of(
        cli("predict", runs["atlop"], DATASETS["demo"].splits["test"], "--precision", "fp32")
    )
    assert rows == rows_of(
        cli("predict", runs["atlop"], tmp_path / "plain.jsonl", "--precision", "fp32")
    )
    assert all(0.5 <= row["confidence"] <= 1 for row in rows)
    correct = docie_bench.Result.load(runs["atlop"]).counts["correct"]
    assert docie_bench.score(rows, "demo").counts["correct"] == correct > 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_offsets_slice_the_users_text(encoding, credulous, ner, cli, tmp_path):
    text = AWKWARD_TEXT * 40
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    outcome = cli("predict", credulous, tmp_path / "a.txt", "--ner", ner)
    rows = rows_of(outcome)
    assert "gives no entities" in outcome.stderr
    assert max(row["head_start"] for row in rows) > len(text) / 2
    assert all(
        text[row[f"{end}_start"] : row[f"{end}_end"]] == row[end]
        for row in rows
        for end in ("head", "tail")
    )


@pytest.mark.parametrize("model", ["tempgen", "tanl"])
def test_generative_models_read_plain_text(model, runs, cli, tmp_path):
    text = "the red front hit the\r\ntown bridge and a bank, with a bomb."
    (tmp_path / "a.txt").write_bytes(text.encode())
    rows = rows_of(cli("predict", runs[model], tmp_path))
    assert {"weapon", "target"} <= {row["role"] for row in rows}
    assert all(text[row["start"] : row["end"]] == row["name"] for row in rows)


@pytest.mark.parametrize("model", ["atlop", "tanl"])
def test_empty_files_and_texts_without_entities(model, runs, cli, tmp_path):
    for name, content in {
        "a.txt": "",
        "b.jsonl": "",
        "c.jsonl": '{"text": " ", "entities": []}',
    }.items():
        (tmp_path / name).write_text(content)
    assert cli("predict", runs[model], *sorted(tmp_path.iterdir())).stdout == ""


def test_csv_keeps_formulas_as_text_and_a_table_is_readable(runs, cli, tmp_path):
    source = json.dumps(
        json.loads(DATASETS["demo"].splits["train"].read_text())[0] | {"title": "=cmd()"}
    )
    (tmp_path / "in.jsonl").write_text(source)
    cli("predict", runs["atlop"], tmp_path / "in.jsonl", "--output", tmp_path / "out.csv")
    assert {
        row["title"] for row in csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    } == {"'=cmd()"}
    assert "exists already" in cli.error(
        "predict", runs["atlop"], tmp_path / "in.jsonl", "--output", tmp_path / "out.csv"
    )
    assert re.match(
        r"title +head +relation +tail +confidence",
        cli("predict", runs["atlop"], tmp_path / "in.jsonl", "--format", "table").stdout,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '{"text": "a"}\n{"text": "ab", "entities": [{"start": 0, "end": 3}]}',
            "record 2: the span 0-3",
        ),
        ('{"text": "ab", "entities": [{"start": 0, "end": 1, "text": "b"}]}', 'is "a", not "b"'),
        ('[{"text": "a"}, {"text": "b', "not valid JSON"),
        ('[{"text": "a"}', "not valid JSON"),
        ('{"text": "a b", "entities": [{"start": 1, "end": 2}]}', "is blank"),
        ('{"body": "a"}', "no known format"),
        ('["a"]', "other than JSON objects"),
    ],
)
def test_faulty_input_writes_nothing(content, message, runs, cli, tmp_path):
    (tmp_path / "in.json").write_text(content)
    assert message in cli.error(
        "predict", runs["atlop"], tmp_path / "in.json", "--output", tmp_path / "out"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["in.json"]


@given(
    st.lists(
        st.dictionaries(st.text(max_size=3), st.text('{}[],"\\ a', max_size=9) | st.integers()),
        max_size=6,
    ),
    st.booleans(),
)
def test_streaming_equals_reading_whole(tmp_path, monkeypatch, records, as_list):
    monkeypatch.setattr(streaming, "_CHUNK", 5)
    (tmp_path / "f").write_text(
        json.dumps(records, indent=1) if as_list else "\n".join(map(json.dumps, records))
    )
    assert list(streaming.stream_records(tmp_path / "f")) == records


def test_reading_takes_no_more_memory_for_more_documents(tmp_path):
    peaks = []
    for copies in (4, 40):
        (tmp_path / "f.json").write_text(
            json.dumps(json.loads(DATASETS["demo"].splits["train"].read_text()) * copies)
        )
        tracemalloc.start()
        assert sum(1 for _ in stream_documents(tmp_path / "f.json")) == 48 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@given(st.lists(st.integers(1, 2 * PASSAGE_TOKENS), max_size=4))
def test_passages_share_out_the_text(lengths):
    text = "".join("Word " * length + ". " for length in lengths)
    passages = [text[slice(*span)] for span in passage_spans(text)]
    assert "".join(passages) == text
    assert all(len(passage.split()) <= PASSAGE_TOKENS for passage in passages)


def test_the_rule_that_groups_mentions():
    text = "Ada Lovelace LOVELACE Paris paris Curie Marie Curie Pierre Curie"
    spans = [(0, 12), (13, 21), (22, 27), (28, 33), (34, 39), (40, 51), (52, 64)]
    groups = group_mentions(text, [(span, "LOC" if 20 < span[0] < 30 else "PER") for span in spans])
    assert [len(group) for group in groups] == [2, 2, 1, 1, 1]


def test_evaluate_gives_the_runs_scores_and_notes_training_documents(runs, cli):
    words = [
        "evaluate",
        runs["gadepo"],
        "--dataset",
        "demo",
        "--precision",
        "fp32",
        "--train",
        "train[:4]",
    ]
    assert cli.json(*words)["scores"] == docie_bench.Result.load(runs["gadepo"]).scores
    assert "was trained on 4 of these 10" in cli(*words, "--split", "train[:10]").stderr
    assert "was chosen on 4 of these 10" in cli(*words, "--split", "train[:10]").stderr
    assert "Choose from: max_labels" in cli.error(*words, "--set", "block_size=4")


def test_other_labels_are_refused_by_name(runs, cli, tmp_path):
    (tmp_path / "test.json").write_text(
        DATASETS["demo"].splits["test"].read_text().replace("P159", "based in")
    )
    error = cli.error("evaluate", runs["atlop"], "--dataset", tmp_path)
    assert (
        'only the model has the labels "P159"; only the dataset has the labels "based in"' in error
    )


def test_pickles_and_remote_code_are_never_loaded(runs, tmp_path):
    folder = shutil.copytree(runs["atlop"] / "model", tmp_path / "model")
    (folder / "payload.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("config.json", "tokenizer_config.json"):
        fields = json.loads((folder / name).read_text())
        fields["auto_map"] = {
            "AutoModel": "payload.X",
            "AutoConfig": "payload.X",
            "AutoTokenizer": ["payload.X"] * 2,
        }
        (folder / name).write_text(json.dumps(fields))
    weights = Extractor.from_pretrained(folder).network.state_dict()
    assert not (tmp_path / "ran").exists()
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(DocieError, match="Pickled weights are never loaded"):
        Extractor.from_pretrained(folder)


def test_a_pickled_encoder_is_refused(encoders, cli, tmp_path):
    folder = shutil.copytree(encoders["bert"], tmp_path / "encoder")
    torch.save(
        transformers.AutoModel.from_pretrained(folder).state_dict(), folder / "pytorch_model.bin"
    )
    (folder / "model.safetensors").unlink()
    assert "model.safetensors" in cli.error(
        "run", "atlop", "--dataset", "demo", "--encoder", folder, "--output", tmp_path / "run"
    )
