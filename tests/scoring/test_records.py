import json

import pytest

import docie_bench
from docie_bench import DocieError, Document, Entity, Mention, Relation, Template

SENTENCES = (("Ada", "joined", "Acme", "."),)
ENTITIES = (
    Entity((Mention("Ada", (0, 1)),), confidence=0.5),
    Entity((Mention("Acme", (2, 3)),)),
    Entity((), id="unmentioned"),
)


def test_a_relation_is_a_row():
    document = Document("d", SENTENCES, ENTITIES, (Relation(0, 1, "P108", confidence=0.9),))
    assert docie_bench.fact_records([document], "redocred") == [
        {
            "title": "d",
            "head": "Ada",
            "relation": "employer",
            "tail": "Acme",
            "confidence": 0.9,
            "relation_id": "P108",
            "head_start": 0,
            "head_end": 3,
            "tail_start": 11,
            "tail_end": 15,
            "head_id": "0",
            "tail_id": "1",
            "head_type": "",
            "tail_type": "",
            "evidence": [document.text],
            "evidence_spans": [[0, len(document.text)]],
            "evidence_source": "nearest",
        }
    ]
    assert docie_bench.fact_records(document)[0]["relation"] == "P108"


def test_a_filler_is_a_row_even_without_a_mention():
    templates = (Template({"Victim": (0, 2)}, "attack"), Template({}, "arson"))
    rows = docie_bench.fact_records([Document("d", SENTENCES, ENTITIES, templates=templates)])
    assert [(r["template"], r["type"], r["name"], r["start"], r["confidence"]) for r in rows] == [
        (1, "attack", "Ada", 0, 0.5),
        (1, "attack", "unmentioned", None, None),
        (2, "arson", None, None, None),
    ]


def test_the_gold_as_a_data_frame_scores_as_the_gold():
    pandas = pytest.importorskip("pandas")
    documents = docie_bench.load("demo", "test")
    frame = pandas.DataFrame(docie_bench.fact_records(documents, "demo"))
    assert len(frame) == sum(len(document.relations) for document in documents)
    rows = frame[["title", "head", "relation", "tail"]].to_dict("records")
    assert docie_bench.score(rows, "demo").scores["f1"] == 1


def test_document_records_are_what_export_writes(tmp_path):
    docie_bench.export("demo", "dev", tmp_path / "dev.jsonl")
    written = list(map(json.loads, (tmp_path / "dev.jsonl").read_text().splitlines()))
    assert docie_bench.document_records(iter(docie_bench.load("demo", "dev")), "demo") == written


@pytest.mark.parametrize(
    ("documents", "dataset", "message"),
    [
        ("dev.json", None, "in place of a Document"),
        ([{"title": "d"}], None, "in place of a Document"),
        (None, None, "in place of a Document"),
        ([Document("d", SENTENCES)], None, "has no labels"),
        ([Document("d", SENTENCES, ENTITIES, (Relation(0, 1, "r"),))], "muc4", "has relations"),
    ],
)
def test_what_has_no_rows_is_refused(documents, dataset, message):
    with pytest.raises(DocieError, match=message):
        docie_bench.fact_records(documents, dataset)


@pytest.mark.parametrize(("kind", "expected"), [("attack", [0.5, 0.9]), ("", [0.9, 0.9])])
def test_a_filler_of_an_event_has_its_own_confidence_and_a_tuples_member_the_tuples(kind, expected):
    templates = (Template({"Victim": (0, 1)}, kind, confidence=0.9),)
    rows = docie_bench.fact_records([Document("d", SENTENCES, ENTITIES, templates=templates)])
    assert [row["confidence"] for row in rows] == expected
