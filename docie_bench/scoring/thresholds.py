"""Leaving out predictions below a confidence, and choosing that confidence on other documents."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from docie_bench.adapters.splits import Split, SplitRef
from docie_bench.errors import DocieError, quote
from docie_bench.metrics.base import GOLD_KINDS, Finding, Metric, ratio, running_counts
from docie_bench.runs.layout import DEV_FOLDER, run_of
from docie_bench.runs.leakage import shared_documents, text_fingerprints
from docie_bench.scoring.results import Result

_MOST_SHARED = 0.01  # of the documents to tune on: published splits share a stray or two
_STEPS = 12
"""Where each threshold costs a whole count, this many are tried at a time."""
_ALL_TRIED = 60


def checked(threshold: object) -> float:
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, Real)
        or not math.isfinite(threshold)
    ):
        raise DocieError(f"The threshold is {quote(threshold)}. Give a number, such as 0.5.")
    return float(threshold)


def dev_of_run(path: Path, split: Any) -> tuple[Path, Any]:
    """For a run, or a path inside its dev folder: the dev predictions and their split."""
    run = run_of(path) or (run_of(path.parent) if path.parent.name == DEV_FOLDER else None)
    if run is None:
        return path, split
    record = Result.load(run).run
    dev = record.splits.get("dev") if record else None
    if not dev or not (run / DEV_FOLDER).is_dir():
        raise DocieError(
            f"The run {run} kept no dev predictions. Write them with "
            "`docie-bench evaluate --split dev --output FILE`, and tune on that."
        )
    if split is None and SplitRef.parse(dev.name).is_file:
        raise DocieError(f"The run {run} had {dev.name} as dev. Give that file as --tune-split.")
    return run / DEV_FOLDER if path == run else path, dev.name if split is None else split


def overlap(dev: Split, scored: Split) -> set[int]:
    """The positions in `dev` of strays that are being scored too. More than that is refused."""
    texts = text_fingerprints(scored.documents)
    by_id = {document.id: document for document in scored.documents}
    shared = {*shared_documents(dev.documents, scored.documents, texts)}
    shared |= {document.id for document in dev.documents if by_id.get(document.id) == document}
    if len(shared) > _MOST_SHARED * len(dev.documents):
        raise DocieError(
            f"{len(shared):,} of the {len(dev.documents):,} documents to tune on ({dev.name}), "
            f"such as {quote(min(shared))}, are in the split being scored ({scored.name}), so the "
            "score would be too high. Name other documents with --tune-split."
        )
    return {position for position, document in enumerate(dev.documents) if document.id in shared}


def confidences(metric: Metric[Any], parsed: Mapping[str, Any]) -> list[float | None]:
    return [value for predicted in parsed.values() for value in metric.confidences(predicted)]


def above(
    metric: Metric[Any], parsed: Mapping[str, Any], threshold: float, where: object
) -> dict[str, Any]:
    values = confidences(metric, parsed)
    if lacking := values.count(None):
        raise DocieError(
            f"{where}: {lacking:,} of {len(values):,} predictions have no confidence, so no "
            'threshold can be applied. Give each a number as its "confidence" or "score".'
        )
    return {key: metric.above(predicted, threshold) for key, predicted in parsed.items()}


def best_threshold(
    metric: Metric[Any], parsed: Mapping[str, Any], left_out: Container[int], where: object
) -> float:
    """The confidence at which the main score is highest, over the documents not `left_out`."""
    predicted = metric.in_gold_order(above(metric, parsed, -math.inf, where))
    kept = [position for position in range(len(predicted)) if position not in left_out]
    values = {c for p in kept if predicted[p] is not None for c in metric.confidences(predicted[p])}
    descending = sorted((value for value in values if value is not None), reverse=True)
    if not descending:
        raise DocieError(f"{where} has no prediction with a confidence, so no threshold follows.")
    if metric.findings_give_counts:
        return _sweep([f for p in kept for f in metric.findings(p, predicted[p])])

    @cache
    def score(threshold: float) -> float:
        rows = metric.tally(above(metric, parsed, threshold, where)).rows
        totals = {key: sum(rows[position][key] for position in kept) for key in rows[0]}
        return float(metric.scores(totals)[metric.main_score])

    return _search(descending, score)


def _sweep(findings: Sequence[Finding]) -> float:
    """Every threshold in one pass. Of equally good ones, the highest."""
    gold = sum(finding.kind in GOLD_KINDS for finding in findings)
    ranked = [(f.confidence, f.kind == "right") for f in findings if f.confidence is not None]
    counts = running_counts(ranked)
    return max((ratio(right, kept + gold), threshold) for threshold, right, kept in counts)[1]


def _search(descending: Sequence[float], score: Callable[[float], float]) -> float:
    """Tries all of a few, and among many closes in on the best of evenly spaced ones."""
    if len(descending) <= _ALL_TRIED:
        return max(descending, key=score)
    best = descending[0]
    while (step := len(descending) // _STEPS) > 1:
        position = max(
            [*range(0, len(descending), step), len(descending) - 1],
            key=lambda p: score(descending[p]),
        )
        best = max(best, descending[position], key=score)
        descending = descending[max(0, position - step) : position + step + 1]
    return max([*descending, best], key=score)
