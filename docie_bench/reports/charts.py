"""The error report's charts.

They show the score by label, document length, entity distance and training frequency, the
precision-recall curve, and calibration.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, combinations, pairwise, zip_longest
from typing import NamedTuple

from docie_bench.documents import Document, Schema
from docie_bench.metrics import METRICS
from docie_bench.metrics.base import GOLD_KINDS, Finding, matched_prf, ratio, running_counts
from docie_bench.metrics.muc.events import normalise
from docie_bench.notes import ReportNote
from docie_bench.reports.findings import (
    AnalysedSystem,
    Findings,
    by_label,
    has_triggers,
    readable,
)
from docie_bench.reports.plots import draw
from docie_bench.reports.wording import score_name
from docie_bench.scoring.results import Result, percent
from docie_bench.tasks import task_of

Measure = Callable[[int, Finding], int | None]
"""A number for a finding in the document at some position; None if it has none."""
Outcome = tuple[float, bool]
"""A prediction's confidence, and whether it is right."""
Point = tuple[float, float]

_BINS = 10
_STEPS_DRAWN = 300
_LABELS_DRAWN = 20


class Chart(NamedTuple):
    name: str
    """Of its file."""
    svg: str
    caption: str = ""


class Bar(NamedTuple):
    label: str
    size: int
    """How many facts or documents the values rest on."""
    values: Sequence[float]
    """One for each system."""


class Buckets(NamedTuple):
    bars: list[Bar]
    score: str
    """Is "f1", or "recall" if wrong predictions that are in no bucket would leave F1 too high."""
    gold_left_out: int


def breakdown_charts(
    systems: Sequence[AnalysedSystem],
    documents: Sequence[Document],
    training: Sequence[Document],
    schema: Schema,
) -> Iterator[Chart]:
    results = [system.result for system in systems]
    findings = [system.findings for system in systems]
    legend = list(enumerate(system.name for system in systems)) if len(systems) > 1 else []

    def chart(by: str, bars: list[Bar], key: str, caption: str, unit: str = "Gold facts") -> Chart:
        title = f"{score_name(key, in_full=True)} by {by}"
        headings = unit, "Recall" if key == "recall" else "F1"
        svg = draw("bars.svg", title=title, bars=bars, legend=legend, headings=headings)
        return Chart(f"by-{by.replace(' ', '-')}", svg, caption)

    bars = [
        Bar(readable(label, schema), int(rows[0]["gold"]), [row["f1"] for row in rows])
        for label, rows in by_label(results).items()
        if rows[0]["gold"]
    ]
    if bars:
        part = f"The {_LABELS_DRAWN} commonest of {len(bars):,} labels."
        yield chart("label", bars[:_LABELS_DRAWN], "f1", part if bars[_LABELS_DRAWN:] else "")
    bars = by_length(results, documents)
    yield chart("document length", bars, results[0].main_score, "", unit="Documents")

    if has_triggers(findings):
        by_measure = {"distance from the trigger": by_trigger_distance(findings, documents)}
    else:
        by_measure = {"entity distance": by_distance(findings, documents)}
    if training:
        by_frequency = by_label_frequency if task_of(schema).has_relations else by_name_frequency
        by_measure["training frequency"] = by_frequency(findings, training)
    for measure, (bars, key, gold_left_out) in by_measure.items():
        is_fallback = key == "recall" and measure == "entity distance"
        caption = "Not F1, since some predictions name no gold entity. " if is_fallback else ""
        if gold_left_out:
            caption += f"{gold_left_out:,} gold facts have no {measure}."
        if bars:
            yield chart(measure, bars, key, caption.strip())


def by_length(results: Sequence[Result], documents: Sequence[Document]) -> list[Bar]:
    """The metric's own score on each quarter of the documents."""
    lengths = [len(t) - sum(map(str.isspace, t)) for t in (d.tokens for d in documents)]
    ordered = sorted(lengths)
    bounds = sorted({ordered[len(lengths) * quarter // 4] for quarter in range(4)})

    def score(result: Result, positions: Sequence[int]) -> float:
        totals = {
            key: math.fsum([column[position] for position in positions])
            for key, column in result.document_counts.items()
        }
        return float(METRICS[result.metric].scores(totals)[result.main_score])

    bars = []
    for number, shortest in enumerate(bounds, start=1):
        part = [p for p, length in enumerate(lengths) if bisect_right(bounds, length) == number]
        label = f"{_between(shortest, max(lengths[p] for p in part))} tokens"
        bars.append(Bar(label, len(part), [score(result, part) for result in results]))
    return bars


def by_distance(systems: Sequence[Findings], documents: Sequence[Document]) -> Buckets:
    """By the sentences between a fact's entities where they are closest."""
    # A bit for each sentence that mentions the entity.
    masks = [[sum({1 << m.sentence for m in e.mentions}) for e in d.entities] for d in documents]

    @cache
    def gap(one: int, other: int) -> int:
        sentences = 0
        while not one & other:
            one, sentences = one << 1 | one | one >> 1, sentences + 1
        return sentences

    def distance(position: int, finding: Finding) -> int | None:
        ends = [masks[position][entity] for entity in finding.entities]
        if len(ends) < 2 or 0 in ends:
            return None
        return gap(*ends) if len(ends) == 2 else max(gap(*pair) for pair in combinations(ends, 2))

    wording = "In the same sentence", "{} sentence{s} apart"
    return _bucketed(systems, distance, (0, 1, 2, 3, 5, 10), wording)


def by_trigger_distance(systems: Sequence[Findings], documents: Sequence[Document]) -> Buckets:
    """Recall by the number of sentences between an argument and its event's trigger."""
    sentence_ends = [list(accumulate(map(len, d.sentences))) for d in documents]

    def distance(position: int, finding: Finding) -> int | None:
        trigger, argument = finding.spans
        if finding.kind not in GOLD_KINDS or not (trigger and argument):
            return None
        ends = sentence_ends[position]
        return abs(bisect_right(ends, argument[0]) - bisect_right(ends, trigger[0]))

    wording = "In the trigger's sentence", "{} sentence{s} away"
    return _bucketed(systems, distance, (0, 1, 2, 3, 5, 10), wording, score="recall")


def by_label_frequency(systems: Sequence[Findings], train: Iterable[Document]) -> Buckets:
    seen = Counter([relation.label for document in train for relation in document.relations or ()])
    wording = "Labels that training lacks", "Labels with {} training fact{s}"
    return _bucketed(systems, lambda _, f: seen[f.label], (0, 1, 10, 100, 1000), wording)


def by_name_frequency(systems: Sequence[Findings], train: Iterable[Document]) -> Buckets:
    """By the number of training documents that have a finding's rarest name as an entity."""
    seen = Counter(
        name
        for document in train
        for name in {
            normalise(n) for e in document.entities for n in (e.id, *(m.name for m in e.mentions))
        }
    )

    def frequency(_: int, finding: Finding) -> int:
        return min(seen[normalise(name)] for name in finding.names)

    wording = "Names that training lacks", "Names in {} training document{s}"
    return _bucketed(systems, frequency, (0, 1, 3, 10), wording)


def _between(low: int, high: int | None) -> str:
    if high is None:
        return f"{low:,} or more"
    return f"{low:,}" if high == low else f"{low:,} to {high:,}"


def _bucketed(
    systems: Sequence[Findings],
    measure: Measure,
    bounds: Sequence[int],
    wording: tuple[str, str],
    score: str = "f1",
) -> Buckets:
    """Micro scores between each bound and the next. `wording` is for zero, and for the rest."""
    tallies = [[Counter[str]() for _ in systems] for _ in bounds]
    gold_left_out = 0
    for system, by_document in enumerate(systems):
        found = Counter([(measure(p, f), f.kind) for p, fs in enumerate(by_document) for f in fs])
        for (value, kind), count in found.items():
            if value is not None:
                tally = tallies[bisect_right(bounds, value) - 1][system]
                tally["correct"] += count * (kind == "right")
                tally["predicted"] += count * (kind != "missed")
                tally["gold"] += count * (kind in GOLD_KINDS)
            elif kind not in GOLD_KINDS:
                score = "recall"
            elif system == 0:
                gold_left_out += count
    bars = []
    for (low, after), by_system in zip(zip_longest(bounds, bounds[1:]), tallies, strict=True):
        interval = _between(low, after and after - 1)
        label = wording[1].format(interval, s="" if interval == "1" else "s") if low else wording[0]
        if any(tally["gold"] or (score == "f1" and tally["predicted"]) for tally in by_system):
            values = [matched_prf(tally)[score] for tally in by_system]
            bars.append(Bar(label, by_system[0]["gold"], values))
    return Buckets(bars if any(bar.size for bar in bars) else [], score, gold_left_out)


class Curve(NamedTuple):
    points: list[Point]
    """Recall and precision at each distinct confidence, from the highest down."""
    area: float
    """Average precision: each gain in recall times the precision at which it comes."""

    def outline(self) -> list[Point]:
        """The steps whose area this is, without those too small to see."""
        drawn = [(0.0, self.points[0][1])]
        for number, (recall, precision) in enumerate(self.points, start=1):
            moved = abs(recall - drawn[-1][0]) + abs(precision - drawn[-1][1])
            if moved * _STEPS_DRAWN >= 1 or number == len(self.points):
                drawn += (drawn[-1][0], precision), (recall, precision)
        return drawn


class Calibration(NamedTuple):
    points: list[Point]
    """Mean confidence and accuracy, in each of the bins that hold a prediction."""
    error: float
    """Expected calibration error: the gap between the two, averaged over predictions."""


def curve(outcomes: Iterable[Outcome], gold: int) -> Curve:
    """Equal confidences pass a threshold together, so the order of the file changes nothing."""
    points = [(ratio(right, gold), right / kept) for _, right, kept in running_counts(outcomes)]
    steps = pairwise([(0.0, 0.0), *points])
    gains = ((recall - before) * precision for (before, _), (recall, precision) in steps)
    return Curve(points, math.fsum(gains))


def calibration(outcomes: Sequence[Outcome]) -> Calibration | None:
    """None if the confidences are not probabilities."""
    bins: defaultdict[int, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if not 0 <= outcome[0] <= 1:
            return None
        bins[min(int(outcome[0] * _BINS), _BINS - 1)].append(outcome)
    sums = [(len(bins[b]), *map(math.fsum, zip(*bins[b], strict=True))) for b in sorted(bins)]
    return Calibration(
        [(confidence / size, right / size) for size, confidence, right in sums],
        math.fsum(abs(confidence - right) for _, confidence, right in sums) / len(outcomes),
    )


class Line(NamedTuple):
    name: str
    colour: int
    """The system's position, so that it has one colour in every chart."""
    points: Sequence[Point]
    dots: Sequence[Point]


def confidence_charts(systems: Sequence[AnalysedSystem]) -> tuple[list[Chart], list[str]]:
    """The charts, and notes on the systems that they cannot show."""
    curves, calibrations, notes = [], [], list[str]()
    for colour, system in enumerate(systems):
        predicted = [f for found in system.candidates for f in found if f.kind != "missed"]
        outcomes: list[Outcome] = [
            (f.confidence, f.kind == "right") for f in predicted if f.confidence is not None
        ]
        if not outcomes:
            continue
        if lacking := len(predicted) - len(outcomes):
            notes.append(
                ReportNote.NO_CURVE(name=system.name, lacking=lacking, total=len(predicted))
            )
            continue
        kinds = [f.kind for found in system.findings for f in found]
        gold, right = sum(map(kinds.count, GOLD_KINDS)), kinds.count("right")
        kept = len(kinds) - kinds.count("missed")
        pr_curve = curve(outcomes, gold)
        scored = [(right / gold, right / kept)] if gold and kept else []
        name = f"{system.name}: AP {percent(pr_curve.area)}"
        curves.append(Line(name, colour, pr_curve.outline(), scored))
        if binned := calibration(outcomes):
            name = f"{system.name}: ECE {percent(binned.error)}"
            calibrations.append(Line(name, colour, binned.points, binned.points))
        else:
            notes.append(ReportNote.NO_CALIBRATION(name=system.name))
    charts = []
    if curves:
        caption = (
            "Each point is a threshold, and the dot is the one scored. AP is average precision, "
            "the area under the curve, which ends at the least confident fact in the file."
        )
        axes = "Recall (%)", "Precision (%)"
        svg = _line_chart(curves, title="Precision and recall", axes=axes)
        charts.append(Chart("precision-recall", svg, caption))
    if calibrations:
        caption = (
            f"Predictions in {_BINS} bins of confidence. Below the diagonal a system is "
            "overconfident. ECE is the expected calibration error, the mean distance from it."
        )
        axes = "Mean confidence (%)", "Accuracy (%)"
        svg = _line_chart(calibrations, title="Calibration", axes=axes, has_diagonal=True)
        charts.append(Chart("calibration", svg, caption))
    return charts, notes


def _line_chart(lines: Sequence[Line], **values: object) -> str:
    legend = [(line.colour, line.name) for line in lines]
    return draw("lines.svg", lines=lines, legend=legend, **values)
