"""Platt scaling: a model's confidences as probabilities, by a logistic fit on dev."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

MIN_OUTCOMES = 20
"""Right predictions on dev, and as many wrong ones, below which nothing is fitted."""
_EXTREME = 5e-5  # confidences have four decimals, so 0 and 1 are within this
_OFFSET_PENALTY = 2.0  # shrinks each label's offset towards 0
_MIN_SLOPE = 0.01  # so that the order of predictions is kept


class Outcome(NamedTuple):
    label: str
    confidence: float
    is_right: bool


class CurvePoint(NamedTuple):
    threshold: float
    precision: float
    recall: float


class Calibration(Struct, frozen=True):
    """A probability is sigmoid(slope x logit(confidence) + intercept + the label's offset)."""

    slope: float
    intercept: float
    offsets: dict[str, float] = {}
    threshold: float | None = None
    """The probability from which a relation is predicted. None keeps the model's own choice."""
    curve: list[CurvePoint] = []
    """What each threshold gave on dev, from the lowest."""
    events: "Calibration | None" = None
    """Where this one is for fillers: that for the confidence that a whole event is right."""

    def probability(self, confidence: float, label: str = "") -> float:
        logit = self.slope * _logit(confidence) + self.intercept + self.offsets.get(label, 0.0)
        return round(0.5 + 0.5 * math.tanh(logit / 2), 4)


def _logit(confidence: float) -> float:
    clipped = min(max(confidence, _EXTREME), 1 - _EXTREME)
    return math.log(clipped / (1 - clipped))


def fit(outcomes: Sequence[Outcome], by_label: bool) -> Calibration:
    """Maximum likelihood. `by_label` gives each label an offset, with a Gaussian prior."""
    from scipy.optimize import minimize
    from scipy.special import expit

    logits = np.array([_logit(outcome.confidence) for outcome in outcomes])
    targets = np.array([outcome.is_right for outcome in outcomes], dtype=float)
    names = [outcome.label if by_label else "" for outcome in outcomes]
    labels, label_ids = np.unique(names, return_inverse=True)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        slope, intercept, offsets = weights[0], weights[1], weights[2:]
        scores = slope * logits + intercept + offsets[label_ids]
        errors = expit(scores) - targets
        loss = (np.logaddexp(0, scores) - targets * scores).sum()
        of_offsets = np.bincount(label_ids, errors) + _OFFSET_PENALTY * offsets
        gradient = np.r_[errors @ logits, errors.sum(), of_offsets]
        return loss + _OFFSET_PENALTY / 2 * offsets @ offsets, gradient

    start = np.r_[1.0, np.zeros(1 + len(labels))]
    bounds = [(_MIN_SLOPE, None), *[(None, None)] * (1 + len(labels))]
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    slope, intercept, *offsets = best.round(4).tolist()
    by_name = dict(zip(labels.tolist(), offsets, strict=True))
    return Calibration(slope, intercept, by_name if by_label else {})
