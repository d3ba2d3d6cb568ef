"""The last step of training: calibrating the model's confidences on dev."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import itemgetter

from msgspec.structs import replace

from docie_bench.documents import Document, Schema, Span, Template
from docie_bench.metrics.base import GOLD_KINDS, f_score, running_counts
from docie_bench.metrics.muc.events import normalise
from docie_bench.notes import Kind, RunNote
from docie_bench.scoring.scorer import Scorer
from docie_bench.tasks import task_of
from docie_bench.zoo.parts import calibration
from docie_bench.zoo.parts.calibration import MIN_OUTCOMES, Calibration, CurvePoint, Outcome

logger = logging.getLogger(__name__)


def calibrate(
    predicted: Sequence[Document], scorer: Scorer, chooses_threshold: bool
) -> tuple[Calibration | None, list[str]]:
    """A calibration if dev is large enough for one, and otherwise a note that it is not.

    Args:
        predicted: The dev documents, with uncalibrated confidences.
        scorer: That of the dev split.
        chooses_threshold: Whether the probabilities may decide which relations are predicted,
            with an offset for each relation. They do so if that raises the dev F1.
    """
    findings = [finding for found in scorer.findings(predicted) for finding in found]
    outcomes = [
        Outcome(finding.label, finding.confidence, finding.kind == "right")
        for finding in findings
        if finding.confidence is not None
    ]
    if not _are_enough(outcomes):
        return None, _too_few(RunNote.NOT_CALIBRATED, outcomes)
    gold = sum(finding.kind in GOLD_KINDS for finding in findings)
    logger.info(f"Confidences are calibrated on {len(outcomes):,} dev predictions.")
    if chooses_threshold:
        fitted = _with_curve(outcomes, gold, by_label=True)
        best = max(fitted.curve, key=_merit, default=None)
        if best and f_score(best.precision, best.recall) > _uncalibrated_f1(outcomes, gold):
            logger.info(f"A relation is predicted from a confidence of {best.threshold:.2f} up.")
            return replace(fitted, threshold=best.threshold), []
    fitted = _with_curve(outcomes, gold, by_label=False)
    schema = scorer.benchmark.schema
    if not task_of(schema).has_template_types:
        return fitted, []
    documents = zip(predicted, scorer.split.documents, strict=True)
    events = [outcome for pair in documents for outcome in event_outcomes(*pair, schema)]
    if not _are_enough(events):
        return fitted, _too_few(RunNote.EVENTS_NOT_CALIBRATED, events)
    gold_events = sum(len(document.templates or ()) for document in scorer.split.documents)
    return replace(fitted, events=_with_curve(events, gold_events, by_label=False)), []


def _are_enough(outcomes: Sequence[Outcome]) -> bool:
    right = sum(outcome.is_right for outcome in outcomes)
    return min(right, len(outcomes) - right) >= MIN_OUTCOMES


def _too_few(note: Kind, outcomes: Sequence[Outcome]) -> list[str]:
    right = sum(outcome.is_right for outcome in outcomes)
    return [note(right=right, wrong=len(outcomes) - right, needed=MIN_OUTCOMES)] if outcomes else []


def event_outcomes(predicted: Document, gold: Document, schema: Schema) -> Iterator[Outcome]:
    """An event is right if a gold event has its type and trigger, and exactly its fillers."""

    def trigger(document: Document, event: Template) -> Span | None:
        return document.character_spans([event.trigger])[0] if event.trigger else None

    def names(document: Document, event: Template, role: str) -> list[set[str]]:
        fillers = (document.entities[position] for position in event.slots.get(role, ()))
        return [{normalise(mention.name) for mention in filler.mentions} for filler in fillers]

    def has_fillers_of(event: Template, wanted: Template, role: str) -> bool:
        found, true = names(predicted, event, role), names(gold, wanted, role)
        matches = [[filler <= entity for entity in true] for filler in found]
        columns = zip(*matches, strict=True)
        return len(found) == len(true) and all(map(any, matches)) and all(map(any, columns))

    unmatched = [(trigger(gold, wanted), wanted) for wanted in gold.templates or ()]
    events = ((e.confidence, e) for e in predicted.templates or () if e.confidence is not None)
    for confidence, event in sorted(events, key=itemgetter(0), reverse=True):
        own_trigger = trigger(predicted, event)
        equal = [
            number
            for number, (span, wanted) in enumerate(unmatched)
            if span == own_trigger
            and event.type in schema.types_of(wanted)
            and all(has_fillers_of(event, wanted, role) for role in schema.labels)
        ]
        if equal:
            del unmatched[equal[0]]
        yield Outcome(event.type, confidence, bool(equal))


def _with_curve(outcomes: Sequence[Outcome], gold: int, by_label: bool) -> Calibration:
    fitted = calibration.fit(outcomes, by_label)
    scaled = [o._replace(confidence=fitted.probability(o.confidence, o.label)) for o in outcomes]
    return replace(fitted, curve=precision_recall(scaled, gold))


def precision_recall(outcomes: Sequence[Outcome], gold: int) -> list[CurvePoint]:
    """At each hundredth that keeps enough predictions for a precision to mean something."""
    rising = list(running_counts((o.confidence, o.is_right) for o in outcomes))[::-1]
    points = []
    for threshold in (hundredths / 100 for hundredths in range(1, 100)):
        first = bisect_left(rising, threshold, key=itemgetter(0))
        _, right, kept = rising[first] if first < len(rising) else (threshold, 0, 0)
        if kept >= MIN_OUTCOMES:
            points.append(CurvePoint(threshold, round(right / kept, 4), round(right / gold, 4)))
    return points


def _uncalibrated_f1(outcomes: Sequence[Outcome], gold: int) -> float:
    """At the network's own threshold, which has a confidence of a half."""
    are_right = [outcome.is_right for outcome in outcomes if outcome.confidence >= 0.5]
    return 2 * sum(are_right) / (len(are_right) + gold)


def _merit(point: CurvePoint) -> tuple[float, float]:
    """F1. A tie goes to half the F1, the best threshold in theory (Lipton et al. 2014)."""
    f1 = f_score(point.precision, point.recall)
    return f1, -abs(point.threshold - f1 / 2)
