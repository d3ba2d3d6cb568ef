"""Events in users' files, and the three datasets of event arguments."""

import hashlib
import json
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import event_files as files
import pytest
from event_files import ENTITY_LINES, EVENT_LINES, write_lines, write_standoff
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import docie_bench
from docie_bench import DocieError
from docie_bench.adapters import DATASETS
from docie_bench.adapters.benchmark import RemoteFile, RemoteFolder
from docie_bench.adapters.formats.base import Context, Purpose, documents_of
from docie_bench.adapters.formats.detection import stream_documents
from docie_bench.adapters.formats.event_records import WIKIEVENTS
from docie_bench.adapters.formats.plain import PLAIN, plain_record
from docie_bench.adapters.own_data import own_benchmark
from docie_bench.adapters.splits import Dataset
from docie_bench.tasks import task_of, without_labels

EXPECTED = [
    ("Purchase", "bought", [("Buyer", "Orvel"), ("Goods", "the Zolax plant")]),
    ("Sale", "sold", [("Seller", "Brenmoor"), ("Seller", "Talwick"), ("Goods", "Orvel")]),
]
TYPES = 'events = ["Purchase", "Sale"]\n'
RELATION = "R1\tOwns Arg1:T1 Arg2:T2\n"


def events_in(document):
    return [
        (e.type, e.trigger.name, [(a.role, a.mention.name) for a in document.arguments(e)])
        for e in document.templates
    ]


def write(format, folder, settings=""):
    if format == "brat":
        write_standoff(folder)
    elif format == "bionlp":
        write_standoff(folder, a1=ENTITY_LINES, a2=EVENT_LINES)
    else:
        write_lines(folder / "a.jsonl", [getattr(files, format)()])
    settings += TYPES if format in ("doccano", "label_studio") else ""
    (folder / "dataset.toml").write_text(settings)
    return folder


FORMATS = ["brat", "bionlp", "wikievents", "dygie", "plain", "doccano", "label_studio"]


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_events(format, tmp_path):
    benchmark = own_benchmark(write(format, tmp_path))
    (document,) = benchmark.loaded["test"]
    assert events_in(document) == EXPECTED
    assert benchmark.schema.task == "templates"
    assert benchmark.schema.template_types == ("Purchase", "Sale")
    assert len(document.entities) == 5, "a trigger is no entity"
    assert without_labels(document, benchmark.schema).templates is None
    assert (
        docie_bench.score(tmp_path / ("a.jsonl" * (format not in FORMATS[:2])), tmp_path).scores[
            "f1"
        ]
        == 1
    )


@pytest.mark.parametrize("format", FORMATS)
def test_with_triggers_given_a_model_sees_no_argument(format, tmp_path):
    benchmark = own_benchmark(write(format, tmp_path, 'task = "arguments"\n'))
    assert benchmark.name.endswith("-arguments") and benchmark.metrics == ("arguments",)
    given_events = [(kind, trigger, []) for kind, trigger, _ in EXPECTED]
    seen = without_labels(benchmark.loaded["test"][0], benchmark.schema)
    assert (events_in(seen), seen.entities) == (given_events, ())
    (new,) = documents_of(stream_documents(tmp_path))
    assert events_in(without_labels(new, benchmark.schema)) == given_events


def test_the_guides_example_is_read_whole(cli, tmp_path):
    script = Path(__file__).parents[2] / "examples/write_deals.py"
    subprocess.run([sys.executable, script, tmp_path / "deals"], check=True)
    listed = cli.json("list", tmp_path / "deals")
    lines = [line for f in tmp_path.glob("deals/*.ann") for line in f.read_text().splitlines()]
    assert listed["splits"]["all"]["templates"] == sum(line[0] == "E" for line in lines)
    assert 'Event types: "Acquisition", "Investment".' in listed["notes"]


def test_tokens_do_not_show_where_an_argument_ends_inside_a_word(tmp_path):
    lines = "T1\tORG 0 3\tOrv\nT2\tPurchase 6 9\tbou\nE1\tPurchase:T2 Buyer:T1\n"
    (write_standoff(tmp_path, ann=lines) / "dataset.toml").write_text('task = "arguments"')
    benchmark = own_benchmark(tmp_path)
    seen = without_labels(benchmark.loaded["test"][0], benchmark.schema)
    assert seen.tokens[:3] == ("Orvel", " ", "bought")
    assert seen.character_spans([seen.templates[0].trigger]) == [(6, 9)]


def test_an_event_keeps_its_own_mention_of_a_cluster_through_an_export(tmp_path):
    folder = write_standoff(tmp_path, ann=f"{ENTITY_LINES}{EVENT_LINES}*\tEquiv T1 T5\n")
    benchmark = own_benchmark(folder)
    (document,) = benchmark.loaded["test"]
    record = plain_record(document, benchmark.schema)
    (again,) = documents_of(PLAIN.read_records([record], Context(Purpose.GOLD)))
    for read in (document, again):
        purchase, sale = read.templates
        assert purchase.slots["Buyer"] == sale.slots["Goods"] and sale.id == "E2"
        assert read.character_spans(sale.mentions["Goods"]) == [files.characters((11, 12))]


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("Cause:E1", [("Cause", "bought")]),
        ("Arg1:T1 Arg2:T3", [("Arg1", "Orvel"), ("Arg2", "Brenmoor")]),
        ("Goods2:T1 Site2:T3", [("Goods", "Orvel"), ("Site", "Brenmoor")]),
        ("", []),
    ],
)
def test_brat_arguments(line, arguments, tmp_path):
    write_standoff(tmp_path, ann=f"{ENTITY_LINES}{EVENT_LINES}E3\tSale:T7 {line}\n")
    assert events_in(docie_bench.load(str(tmp_path), "test")[0])[2] == ("Sale", "sold", arguments)


def test_a_corpus_with_both_is_read_for_its_relations_unless_told(tmp_path):
    write_standoff(tmp_path, ann=ENTITY_LINES + EVENT_LINES + RELATION)
    benchmark = own_benchmark(tmp_path)
    assert benchmark.schema.task == "relations"
    assert any('task = "events"' in note for note in benchmark.loaded["test"].notes)
    (tmp_path / "dataset.toml").write_text('task = "events"')
    corpus = own_benchmark(tmp_path).loaded["test"]
    assert events_in(corpus[0]) == EXPECTED
    assert any("relations beside its events (1)" in note for note in corpus.notes)


def test_a_text_without_events_is_a_negative_but_one_without_its_a2_is_unannotated(tmp_path):
    write_standoff(tmp_path / "test", a1=ENTITY_LINES, a2=EVENT_LINES)
    write_standoff(tmp_path / "test", "b", a1=ENTITY_LINES, a2="")
    write_standoff(tmp_path / "test", "c", a1=ENTITY_LINES)
    corpus = own_benchmark(tmp_path).loaded["test"]
    assert [(d.id, len(d.templates)) for d in corpus] == [("a", 2), ("b", 0)]
    assert corpus.unannotated - {files.TEXT} == {"c"}  # it holds texts as well as ids


@pytest.mark.parametrize(
    ("more", "settings", "message"),
    [
        ("E3\tSale:T7 Goods:T9\n", "", 'a.ann: event E3 refers to "T9"'),
        ("E2\tSale:T7 Goods:T1\n", "", "a.ann, line 10: .* repeats an earlier id"),
        ("E3\tSale:T7 Goods\n", "", "a.ann, line 10"),
        ("E3\tSale Goods:T1\n", 'task = "arguments"', '"Sale" has no trigger'),
        ("", 'task = "relations"', "no relation"),
        ("", 'events = ["Sael"]', '"Sael" in "events", but no span has that type'),
        ("", f'{TYPES}task = "relations"', 'cannot be "relations"'),
    ],
)
def test_faulty_events_are_refused(more, settings, message, tmp_path):
    write_standoff(tmp_path, ann=ENTITY_LINES + EVENT_LINES + more)
    (tmp_path / "dataset.toml").write_text(settings)
    with pytest.raises(DocieError, match=message):
        own_benchmark(tmp_path)


def test_dygie_predictions_are_scored_and_not_the_gold_beside_them(tmp_path):
    gold = write("dygie", tmp_path / "gold", 'task = "arguments"')
    predicted = [[[[1, "Purchase", 3.0, 0.9], [0, 0, "Buyer", 2.0, 0.8]]], []]
    path = write_lines(tmp_path / "out.jsonl", [files.dygie() | {"predicted_events": predicted}])
    counts = docie_bench.score(path, gold).counts
    assert (counts["gold"], counts["predicted"], counts["correct"]) == (5, 1, 1)
    write_lines(path, [files.dygie() | {"predicted_ner": [[], []]}])
    with pytest.raises(DocieError, match="predicted_"):
        docie_bench.score(path, gold)


@given(st.integers(-2, 15), st.integers(-2, 15))
def test_a_wikievents_span_is_read_exactly_or_refused(start, end):
    record = files.wikievents()
    record["entity_mentions"][0] |= {"start": start, "end": end}
    (read,) = WIKIEVENTS.read_records([record], Context(Purpose.GOLD))
    if 0 <= start < end <= len(files.TOKENS):
        (buyer,) = read.document.templates[0].mentions["Buyer"]
        assert (buyer.span, buyer.name) == ((start, end), " ".join(files.TOKENS[start:end]))
    else:
        assert f"{start}-{end}" in str(read)


@pytest.mark.parametrize(
    ("dataset", "split", "events", "arguments"),
    [("mlee", "train", 3274, 4220), ("wikievents", "dev", 340, 420), ("rams", "test", 871, 2023)],
)
def test_the_datasets_have_their_published_sizes(dataset, split, events, arguments, data_dir):
    schema, loaded = DATASETS[dataset].schema, Dataset(DATASETS[dataset], data_dir).load(split)
    assert loaded.is_official
    counts = task_of(schema).fact_counts(loaded.documents, schema)
    assert counts == {"events": events, "arguments": arguments}
    for event in (event for document in loaded.documents for event in document.templates):
        assert set(event.slots) <= set(schema.event_roles[event.type])


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and the address at which a loopback server has it."""
    monkeypatch.delenv("DOCIE_BENCH_OFFLINE")
    monkeypatch.setenv("DOCIE_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "remote")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path / "remote", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_folder_is_downloaded_whole_or_not_at_all(served, tmp_path):
    remote, url = served
    lines = "T9\tGrowth 6 12\tbought\nE1\tGrowth:T9 Theme:T1 CSite:T2\nE2\tTranslation:T9\n"
    pin = hashlib.sha256(RemoteFolder.checksums(write_standoff(remote, a1=ENTITY_LINES, a2=lines)))
    folder = RemoteFolder(url, pin.hexdigest(), saved_as="dev", files=("a.a1", "a.a2", "a.txt"))

    def load(folder):
        return Dataset(replace(DATASETS["mlee"], splits={"dev": folder})).load("dev")

    with pytest.raises(DocieError, match="pinned hash"):
        load(replace(folder, sha256="0"))
    assert not list((tmp_path / "cache/mlee").iterdir())
    (document,) = load(folder).documents
    assert (list(document.templates[0].slots), document.unscored_events) == (
        ["Theme", "Site"],
        ("E2",),
    )
    assert load(folder).is_official
    (tmp_path / "cache/mlee/dev/a.a2").write_text(lines.replace("T1", "T3"))
    assert not load(folder).is_official


def test_wikievents_comes_with_its_clusters(served):
    remote, url = served
    kind = next(iter(DATASETS["wikievents"].schema.event_roles))
    write_lines(remote / "train.jsonl", [files.wikievents({"Sale": kind})])
    clusters = json.dumps({"doc_key": "a", "clusters": [["T1", "T5"]]})
    (remote / "train.jsonlines").write_text(clusters)
    companion = RemoteFile(f"{url}/train.jsonlines", folder="wikievents/coref")
    splits = {"train": RemoteFile(f"{url}/train.jsonl", companions=(companion,))}
    (document,) = Dataset(replace(DATASETS["wikievents"], splits=splits)).load("train").documents
    assert len(document.entities[0].mentions) == 2
    assert ([event.id for event in document.templates], document.unscored_events) == (["1"], ("0",))
