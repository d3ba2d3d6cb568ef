"""The end-to-end metric, against its definition and on the forms that predictions take."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import docie_bench
from docie_bench import DocieError

TEXT = "Ann Lee joined Acme . Lee lives in Oslo , near Acme ."
ANN, ACME, LEE, OSLO, ACME_AGAIN = (0, 7), (15, 19), (22, 25), (35, 39), (47, 51)
ENTITIES = [("PER", [ANN, LEE]), ("ORG", [ACME, ACME_AGAIN]), ("LOC", [OSLO])]
FACTS = [(0, "works for", 1), (0, "lives in", 2)]
LEVELS = ("mention_", "cluster_", "entity_", "", "typed_", "by_name_")


def record(entities=ENTITIES, facts=FACTS, text=TEXT):
    return {
        "title": "a",
        "text": text,
        "entities": [
            {"type": kind, "mentions": [{"start": start, "end": end} for start, end in spans]}
            for kind, spans in entities
        ],
        "relations": [{"h_idx": head, "r": label, "t_idx": tail} for head, label, tail in facts],
    }


@pytest.fixture(scope="module")
def gold(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gold")
    (folder / "test.jsonl").write_text(json.dumps(record()))
    return folder


@pytest.fixture(scope="module")
def scorer(gold):
    return docie_bench.Scorer(gold, metric="jerex")


def correct(result):
    return [result.counts[f"{level}correct"] for level in LEVELS]


@pytest.mark.parametrize(
    ("entities", "expected"),
    [
        (ENTITIES, [5, 3, 3, 2, 2, 2]),
        ([("PER", [ANN]), *ENTITIES[1:]], [4, 2, 2, 0, 0, 2]),
        ([*ENTITIES[:2], ("ORG", [OSLO])], [5, 3, 2, 2, 1, 2]),
        ([*ENTITIES[:2], ("LOC", [(35, 41)])], [4, 2, 2, 1, 1, 1]),
        ([("PER", [LEE, ANN, ANN]), ENTITIES[1], ("LOC", [(34, 40)])], [5, 3, 3, 2, 2, 2]),
    ],
    ids=["right", "a missed mention", "a wrong type", "a wrong end", "order, repeats and spaces"],
)
def test_each_level(scorer, entities, expected):
    assert correct(scorer([record(entities)])) == expected


spans = st.sampled_from([ANN, ACME, LEE, OSLO, ACME_AGAIN, (8, 14)])
entities = st.tuples(st.sampled_from(["PER", "LOC"]), st.lists(spans, min_size=1, max_size=2))
facts = st.tuples(st.integers(0, 2), st.sampled_from(["works for", "lives in"]), st.integers(0, 2))


@given(st.lists(entities | st.sampled_from(ENTITIES), min_size=3, max_size=4), st.lists(facts))
def test_counts_are_those_of_the_definition(scorer, entities, facts):
    def items(entities, facts):
        typed = [(frozenset(found), kind) for kind, found in entities]
        return [
            {span for found, _ in typed for span in found},
            {found for found, _ in typed},
            set(typed),
            {(typed[h][0], label, typed[t][0]) for h, label, t in facts},
            {(typed[h], label, typed[t]) for h, label, t in facts},
        ]

    predictions = [record(entities, facts)]
    result = scorer(predictions)
    for level, ours, right in zip(
        LEVELS, items(entities, facts), items(ENTITIES, FACTS), strict=False
    ):
        counts = [result.counts[level + side] for side in ("predicted", "gold", "correct")]
        assert counts == [len(ours), len(right), len(ours & right)]
    kinds = [finding.kind for finding in scorer.findings(predictions)[0]]
    assert kinds.count("right") == result.counts["correct"] == 2 - kinds.count("missed")
    assert len(kinds) - kinds.count("missed") == result.counts["predicted"]
    reduced = scorer.reduced(predictions)
    assert "joined Acme" not in json.dumps(reduced)
    assert scorer(reduced).counts == result.counts


def test_other_spaces_and_other_spellings_of_the_format_score_the_same(scorer, tmp_path):
    text = "Ann  Lee joined Acme.\r\nLee lives in Oslo, near Acme."

    def entity(name, kind, pattern):
        places = [{"start": m.start(), "end": m.end()} for m in re.finditer(pattern, text)]
        return {"id": name, "type": kind, "mentions": places}

    written = {
        "id": "a",
        "text": text,
        "entities": [
            entity("x", "PER", "(Ann  )?Lee"),
            entity("y", "ORG", "Acme"),
            entity("z", "LOC", "Oslo"),
        ],
        "relations": [
            {"head": "x", "relation": "Works For", "tail": "y"},
            {"head": "x", "relation": "lives in", "tail": "Oslo"},
        ],
    }
    (tmp_path / "p.jsonl").write_text(json.dumps(written) + "\r\n\r\n", encoding="utf-8-sig")
    result = scorer(tmp_path / "p.jsonl")
    assert set(result.scores.values()) == {1}
    assert "If the system was given them" in result.notes[0]


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (
            [record(text=TEXT.replace("near", "at a"))],
            "differs from the gold's in more than spaces",
        ),
        ([record(facts=[(0, "works for", 3)])], "no position 3 among its 3 entities"),
        ([record([("PER", [(0, 99)])], [])], "not within its 53 characters"),
        ([record(), record()], "2 documents have this id"),
        ([record() | {"title": "b", "text": TEXT * 2}], "is not in the gold"),
        ([{"title": "a", "h_idx": 0, "t_idx": 1, "r": "works for"}], "the metric docred"),
        ([{"title": "a", "head": "Lee", "tail": "Acme", "relation": "x"}], "the metric docred"),
    ],
)
def test_what_cannot_be_scored_is_refused(scorer, predictions, message):
    with pytest.raises(DocieError, match=message):
        scorer(predictions)


def test_direction_counts_unless_the_dataset_has_none(scorer, gold, tmp_path):
    turned = [record(facts=[(t, label, h) for h, label, t in FACTS])]
    assert scorer(turned).scores["f1"] == 0
    (tmp_path / "test.jsonl").write_text((gold / "test.jsonl").read_text())
    (tmp_path / "dataset.toml").write_text("directed = false")
    assert set(docie_bench.score(turned, tmp_path, metric="jerex").scores.values()) == {1}


def test_the_signature_tells_other_types_apart(scorer, tmp_path):
    (tmp_path / "test.jsonl").write_text(json.dumps(record([*ENTITIES[:2], ("GPE", [OSLO])])))
    ours, theirs = (s([record()]) for s in (scorer, docie_bench.Scorer(tmp_path, metric="jerex")))
    assert ours.signature_parts["types"] != theirs.signature_parts["types"]


@pytest.mark.parametrize("dataset", ["redocred", "cdr", "biored", "jacred"])
def test_a_datasets_own_export_is_right(dataset, data_dir, tmp_path):
    docie_bench.export(dataset, "test[:40]", tmp_path / "p.jsonl", data_dir=data_dir)
    result = docie_bench.score(
        tmp_path / "p.jsonl", f"{dataset}_e2e", "test[:40]", data_dir=data_dir
    )
    assert result.scores["entity_f1"] == result.scores["typed_f1"] == 1


def test_a_type_is_read_in_any_case_and_a_foreign_one_is_noted(scorer):
    result = scorer([record([(" per", [ANN, LEE]), ("Org", [ACME, ACME_AGAIN]), ("GPE", [OSLO])])])
    assert correct(result) == [5, 3, 2, 2, 1, 2]
    assert any("type that no gold one has" in note and "GPE" in note for note in result.notes)
