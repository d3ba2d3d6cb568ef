"""Calibration on dev, the thresholds of `predict`, and learning from incomplete labels."""

import json

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.special import expit
from tiny_models import LEARNS_QUICKLY

import docie_bench
from docie_bench import DocieError, Extractor
from docie_bench.documents import Document, Entity, Mention, Schema, Template
from docie_bench.notes import ModelNote, RunNote
from docie_bench.training.calibration import event_outcomes, precision_recall
from docie_bench.training.outcome import flat_loss
from docie_bench.zoo.parts import calibration
from docie_bench.zoo.parts.calibration import Calibration, Outcome
from docie_bench.zoo.parts.confidences import above, calibrated


def test_the_fit_recovers_the_slope_and_each_labels_offset():
    random = np.random.default_rng(0)
    logits, is_rare = random.normal(0, 3, 8000), random.random(8000) < 0.5
    are_right = random.random(8000) < expit(0.4 * logits - 1 + 1.5 * is_rare)
    labels = np.where(is_rare, "rare", "usual")
    fitted = calibration.fit(list(map(Outcome, labels, expit(logits), are_right)), by_label=True)
    assert fitted.slope == pytest.approx(0.4, abs=0.03)
    assert fitted.probability(0.5, "usual") == pytest.approx(expit(-1), abs=0.02)
    assert fitted.probability(0.5, "rare") == pytest.approx(expit(0.5), abs=0.02)


def test_the_curve_stops_where_too_few_predictions_are_left():
    outcomes = [Outcome("", 0.2, False)] * 30 + [Outcome("", 0.6, True)] * 20
    curve = precision_recall([*outcomes, Outcome("", 0.9, False)], gold=40)
    assert curve[0] == (0.01, round(20 / 51, 4), 0.5)
    assert curve[-1] == (0.6, round(20 / 21, 4), 0.5)


def test_fillers_are_calibrated_and_cut_with_their_mentions():
    schema = Schema("templates", {"Buyer": "Buyer"}, template_types=("deal",))
    sure, unsure = Mention("Orvel", (0, 1)), Mention("Brask", (1, 2))
    entities = Entity((sure,), confidence=0.9), Entity((unsure,), confidence=0.5)
    both = Template({"Buyer": (0, 1)}, "deal", 0.8, mentions={"Buyer": (sure, unsure)})
    doubtful = Template({"Buyer": (1,)}, "deal", 0.2)
    document = Document("d", (("Orvel", "Brask"),), entities, templates=(both, doubtful))
    scaled = calibrated(document, schema, Calibration(slope=0.5, intercept=0))
    assert [entity.confidence for entity in scaled.entities] == [0.75, 0.5]
    kept = replace(both, slots={"Buyer": (0,)}, mentions={"Buyer": (sure,)})
    assert above(scaled, schema, 0.6) == replace(
        scaled, entities=scaled.entities[:1], templates=(kept,)
    )
    with_events = Calibration(slope=1, intercept=0, events=Calibration(slope=0.5, intercept=0))
    events = calibrated(document, schema, with_events).templates
    assert [event.confidence for event in events] == [0.6667, 0.3333]


def test_a_threshold_leaves_no_loose_entities_of_the_tuples_that_it_drops():
    entities = tuple(Entity((Mention(name, None),)) for name in "abc")
    tuples = Template({"x": (0,), "y": (2,)}, "", 0.2), Template({"x": (1,), "y": (2,)}, "", 0.9)
    document = Document("d", (), entities, templates=tuples)
    kept = above(document, Schema("tuples", {"x": "x", "y": "y"}), 0.5)
    assert kept.entities == entities[1:]
    assert kept.templates == (Template({"x": (0,), "y": (1,)}, "", 0.9),)


def test_an_event_is_right_once_and_only_with_exactly_its_fillers():
    schema = Schema("templates", {"Buyer": "Buyer", "Price": "Price"}, template_types=("a", "b"))
    names = ("Orvel", "the firm"), ("Brask",), ("$5",), ("The Firm",)
    entities = tuple(Entity(tuple(Mention(name, None) for name in own)) for own in names)
    gold = Document("d", (), entities, templates=(Template({"Buyer": (0, 1), "Price": (2,)}, "a"),))
    events = (
        Template({"Buyer": (1, 3), "Price": (2,)}, "a", 0.1),  # the same event again
        Template({"Buyer": (3, 1), "Price": (2,)}, "a", 0.2),
        Template({"Buyer": (0, 3), "Price": (2,)}, "a", 0.3),  # one buyer twice
        Template({"Buyer": (0, 1), "Price": (2,)}, "b", 0.4),
        Template({"Buyer": (0, 1)}, "a", 0.5),
    )
    outcomes = event_outcomes(replace(gold, templates=events), gold, schema)
    assert [outcome.confidence for outcome in outcomes if outcome.is_right] == [0.2]


@pytest.fixture(scope="module")
def incomplete(encoders, tmp_path_factory):
    """A run whose training labels lack "owns", the inverse that dev gives for each P749."""
    folder = tmp_path_factory.mktemp("incomplete")
    (folder / "data").mkdir()
    for split, source in {"train": "train[:16]", "dev": "train[16:]", "test": "test[:4]"}.items():
        documents = docie_bench.load("demo", source)
        for number, document in enumerate(documents):
            parents = [r for r in document.relations if r.label == "P749"]
            inverses = [replace(r, head=r.tail, tail=r.head, label="owns") for r in parents]
            if split != "train" or number < 2:
                documents[number] = replace(document, relations=(*document.relations, *inverses))
        write_docred(documents, folder / "data" / f"{split}.json")
    (folder / "data" / "dataset.toml").write_text("incomplete_labels = true")
    settings = {"encoder": encoders["bert"], "epochs": 6, "new_learning_rate": 4e-3}
    result = docie_bench.run(
        "atlop",
        str(folder / "data"),
        preset="small",
        settings=settings | LEARNS_QUICKLY,
        output=folder / "run",
    )
    return folder, result


def write_docred(documents, path):
    def record(document):
        starts = np.cumsum([0, *map(len, document.sentences)]).tolist()
        entities = [
            [
                {
                    "name": m.name,
                    "sent_id": m.sentence,
                    "pos": [end - starts[m.sentence] for end in m.span],
                    "type": m.type,
                }
                for m in entity.mentions
            ]
            for entity in document.entities
        ]
        labels = [{"h": r.head, "t": r.tail, "r": r.label} for r in document.relations]
        text = {"title": document.id, "sents": document.sentences}
        return text | {"vertexSet": entities, "labels": labels}

    path.write_text(json.dumps(list(map(record, documents))))


def test_the_run_lists_the_rules_that_it_mined(incomplete):
    folder, result = incomplete
    assert "(b, a) => owns(a, b)" in (folder / "run" / "rules.txt").read_text()
    assert any(map(RunNote.RULES.matches, result.notes))


def test_the_saved_model_predicts_what_the_run_scored(incomplete):
    folder, result = incomplete
    assert Extractor.from_pretrained(folder / "run").calibration
    again = docie_bench.evaluate(folder / "run", str(folder / "data"))
    assert again.scores == result.scores and result.scores["f1"] > 0


def test_min_precision_holds_on_dev_and_says_the_recall(incomplete):
    folder, _ = incomplete
    model, dev = Extractor.from_pretrained(folder / "run"), folder / "data" / "dev.json"
    point = max(model.calibration.curve, key=lambda point: point.precision)
    facts = docie_bench.predict(model, dev, min_precision=point.precision)
    scores = docie_bench.score(list(facts), str(folder / "data"), "dev").scores
    assert scores["precision"] == pytest.approx(point.precision, abs=1e-4)
    assert scores["recall"] == pytest.approx(point.recall, abs=1e-4)
    assert any(map(ModelNote.MIN_PRECISION.matches, facts.notes))
    assert model.min_confidence is None
    assert not any(map(ModelNote.CURVE_OF_OWN_SETTINGS.matches, facts.notes))
    changed = docie_bench.predict(folder / "run", dev, min_precision=0.01, settings={"window": 64})
    assert any(map(ModelNote.CURVE_OF_OWN_SETTINGS.matches, changed.notes))


def test_a_threshold_can_add_facts_and_remove_them(incomplete):
    folder, _ = incomplete
    model, test = Extractor.from_pretrained(folder / "run"), folder / "data" / "test.json"
    low, own, high = (
        [fact["confidence"] for fact in docie_bench.predict(model, test, threshold=threshold)]
        for threshold in (0.001, None, 0.999)
    )
    assert len(low) > len(own) > len(high)
    assert sorted(own) == sorted(c for c in low if c >= min(own))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 80}, "above 0 and at most 1"),
        ({"min_precision": "high"}, "above 0 and at most 1"),
        ({"threshold": 0.5, "min_precision": 0.5}, "Leave --threshold out"),
        ({"min_precision": 0.5}, "calibrated on dev"),
    ],
)
def test_a_threshold_that_cannot_be_applied_is_refused(options, message, runs):
    with pytest.raises(DocieError, match=message):
        docie_bench.predict(runs["atlop"], text="Orvel lies north.", **options)


def test_a_dev_split_too_small_to_calibrate_on_is_noted(runs):
    assert any(map(RunNote.NOT_CALIBRATED.matches, docie_bench.Result.load(runs["atlop"]).notes))


@pytest.mark.parametrize(
    ("losses", "is_flat"),
    [([2.1, 0.6, 0.59, 0.58], True), ([0.7, 0.6, 0.5, 0.4], False), ([0.6, 0.6, 0.6], False)],
)
def test_a_loss_that_does_not_fall_is_noted(losses, is_flat, runs):
    record = docie_bench.Result.load(runs["atlop"]).run
    notes = flat_loss(replace(record, epochs=[{"loss": loss} for loss in losses]))
    assert bool(notes) == is_flat
