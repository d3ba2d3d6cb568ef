"""Tuning a model's decoding thresholds on the dev split."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from docie_bench.errors import DocieError

STOP_FACTORS = (1.0, 0.3, 0.1, 0.03, 0.01)
_SHIFTS = (0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 4.0, -4.0)
_MEANINGS = {
    "shift": "decision threshold {value:g} logits (lower predicts more)",
    "first_pass": "weight of the first pass {value:g}",
    "cut": "threshold after evidence fusion {value:g} logits (lower predicts more)",
    "stop_factor": "stop probability multiplied by {value:g} (lower predicts more)",
    "merges_nested": "merging of nested strings into one entity {value:g} (1 is on, 0 is off)",
    "filler": "least probability of a role filler {value:g}",
    "type": "least probability of a template type {value:g}",
    "tuple": "least probability of a tuple, relative to the best, {value:g}",
    "same_entity": "probability above which two strings corefer {value:g}",
    "same_template": "least probability that two fillers share a template {value:g}",
    "event": "least probability of an event {value:g}",
    "mention": "probability above which a filler gets a further mention {value:g}",
    "salience": "least probability of a salient entity {value:g}",
    "relation": "least probability of a relation {value:g}",
}


def tune(
    thresholds: dict[str, float],
    name: str,
    values: Sequence[float],
    dev_score: Callable[[], float],
    *,
    smooth: bool = False,
    refine: Sequence[float] = (),
) -> None:
    """Grid search: set `thresholds[name]` to the value with the best dev score.

    Args:
        values: The grid. Of two that tie, the earlier wins.
        smooth: Average each score with its neighbours', against noise.
        refine: Steps by which the best value is then moved, if that gains.
    """

    @cache
    def score_with(value: float) -> float:
        thresholds[name] = value
        return dev_score()

    scores = {value: score_with(value) for value in sorted(values)}
    if smooth:
        smoothed = np.convolve(np.pad(list(scores.values()), 1, "edge"), [1, 2, 1], "valid")
        scores = dict(zip(scores, smoothed, strict=True))
    best = max(values, key=scores.__getitem__)
    for step in refine:
        best = max((best, best + step, best - step), key=score_with)
    thresholds[name] = best


def tune_shift(
    thresholds: dict[str, float],
    name: str,
    dev_score: Callable[[], float],
    values: Sequence[float] = _SHIFTS,
) -> None:
    """Tune a threshold on logits, to an eighth."""
    tune(thresholds, name, values, dev_score, refine=(0.5, 0.25, 0.125))


def stop_factor(option: float | str, thresholds: dict[str, float]) -> float:
    """What the probability of stopping is multiplied by."""
    if option == "dev" and "stop_factor" not in thresholds:
        raise DocieError(
            "This model's run has not tuned its stop_factor, which it does at its end. "
            "Give a number, as in --set stop_factor=0.1."
        )
    return thresholds["stop_factor"] if option == "dev" else float(option)


def describe_thresholds(thresholds: Mapping[str, float]) -> str:
    """For a run's log."""
    tuned = (
        _MEANINGS.get(name, "threshold {name!r} = {value:g}").format(name=name, value=value)
        for name, value in thresholds.items()
    )
    return (
        f"Tuned on dev, and saved with the model: {'; '.join(tuned)}. "
        "The dev score is therefore optimistic."
    )
