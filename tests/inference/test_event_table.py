"""Events as rows: one for each filler, or one for each event."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from docie_bench import DocieError
from docie_bench.documents import Entity, Schema, Template
from docie_bench.inference.event_table import EventTable
from docie_bench.inference.thresholds import event_threshold
from docie_bench.tasks import task_of
from docie_bench.text import Locator, text_document
from docie_bench.zoo.parts.calibration import Calibration, CurvePoint

SCHEMA = Schema("templates", {"who": "Person", "job": "Title"}, template_types=("hiring",))
TEXT = "Acme hired Ann and Bo. It rained. Both are cooks. Someone was hired too."


def hirings():
    document = text_document("news", TEXT)

    def mention(name, after=0):
        start = TEXT.index(name, after)
        return Locator(document).mention_at(start, start + len(name))

    entities = tuple(Entity((mention(name),), confidence=0.9) for name in ("Ann", "Bo", "cooks"))
    events = (
        Template({"who": (0, 1), "job": (2,)}, "hiring", 0.7, mention("hired")),
        Template({}, "hiring", 0.6, mention("hired", after=20)),
    )
    return replace(document, entities=entities, templates=events)


def test_a_fillers_row_has_its_events_trigger_confidence_and_evidence():
    task = task_of(SCHEMA)
    rows = list(task.rows(hirings(), SCHEMA))
    assert [tuple(row) for row in rows] == [task.columns] * 4
    assert [(r["confidence"], r["event_confidence"], r["trigger_start"]) for r in rows] == [
        *[(0.9, 0.7, 5)] * 3,
        (0.6, 0.6, 62),
    ]
    assert rows[0]["evidence_spans"] == [[0, 22], [34, 49]]


def test_an_event_is_one_row_and_no_role_takes_the_name_of_another_column():
    document, task = hirings(), task_of(SCHEMA)
    table = EventTable(SCHEMA, (*task.columns, "page"))
    first, second = table.rows(row | {"page": 3} for row in task.rows(document, SCHEMA))
    assert tuple(first) == table.columns
    assert first == {
        "title": "news",
        "template": 1,
        "type": "hiring",
        "trigger": "hired",
        "Person": "Ann; Bo",
        "Title_role": "cooks",
        "confidence": 0.7,
        "evidence": ["Acme hired Ann and Bo.", "Both are cooks."],
        "evidence_spans": [[0, 22], [34, 49]],
        "page": 3,
    }
    assert (second["Person"], second["evidence"]) == (None, ["Someone was hired too."])


def test_a_threshold_removes_whole_events_and_keeps_their_numbers():
    task = task_of(SCHEMA)
    document = hirings()
    document = replace(document, templates=document.templates[::-1])
    table = EventTable(SCHEMA, task.columns)
    table.threshold = 0.7
    (row,) = table.rows(task.rows(document, SCHEMA))
    assert (row["template"], row["Person"], row["confidence"]) == (2, "Ann; Bo", 0.7)


def test_min_precision_for_whole_events_uses_their_own_curve():
    events = Calibration(1, 0, curve=[CurvePoint(0.2, 0.5, 0.9), CurvePoint(0.6, 0.9, 0.4)])
    fillers = Calibration(1, 0, curve=[CurvePoint(0.1, 0.95, 0.9)])
    model = SimpleNamespace(calibration=replace(fillers, events=events))
    assert event_threshold(model, None, 0.9)[0] == 0.6
    with pytest.raises(DocieError, match="20 right and 20 wrong"):
        event_threshold(SimpleNamespace(calibration=fillers), None, 0.9)


def test_only_events_have_such_a_table():
    with pytest.raises(DocieError, match="Leave --per-event out"):
        EventTable(Schema("relations", {"P1": "owns"}), ())


def test_a_model_of_given_triggers_refuses_a_text_without_any():
    with pytest.raises(DocieError, match="the input marks none"):
        task_of(replace(SCHEMA, task="arguments")).model_input(text_document("news", TEXT))
