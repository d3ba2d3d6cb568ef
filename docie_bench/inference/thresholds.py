"""`predict --threshold` and `--min-precision`: which of a model's facts are kept."""

import copy
from numbers import Real
from typing import Any

from docie_bench.errors import DocieError, quote
from docie_bench.inference.models import is_loaded
from docie_bench.notes import ModelNote
from docie_bench.zoo.parts.calibration import MIN_OUTCOMES, Calibration, CurvePoint
from docie_bench.zoo.system import System


def check_thresholds(threshold: object, min_precision: object, has_weights: bool) -> None:
    """Raise DocieError for values that no model could take."""
    given = {"--threshold": threshold, "--min-precision": min_precision}
    given = {name: value for name, value in given.items() if value is not None}
    if len(given) > 1:
        raise DocieError("--min-precision chooses a threshold itself. Leave --threshold out.")
    for name, value in given.items():
        if not has_weights:
            raise DocieError(f"This model gives no confidences. Leave {name} out.")
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
            raise DocieError(f"{name} is {quote(value)}. Give a number above 0 and at most 1.")


def with_threshold(
    system: System, threshold: float | None, min_precision: float | None
) -> tuple[System, list[str]]:
    """A copy of the model that keeps the facts that were asked for, and notes on what to expect."""
    if not is_loaded(system) or (threshold is None and min_precision is None):
        return system, []
    model: Any = copy.copy(system)
    notes: list[str] = []
    if min_precision is not None:
        point = _lowest_threshold(model.calibration, min_precision)
        threshold = point.threshold
        notes.append(ModelNote.MIN_PRECISION(**point._asdict()))
    elif not model.task.has_relations:
        notes.append(ModelNote.NO_LOWER_THRESHOLD(threshold=threshold))
    model.min_confidence = threshold
    return model, notes


def event_threshold(
    system: System, threshold: float | None, min_precision: float | None
) -> tuple[float | None, list[str]]:
    """The confidence from which `--per-event` keeps a whole event, and notes on what to expect."""
    if min_precision is None:
        return threshold, [ModelNote.NO_LOWER_THRESHOLD(threshold=threshold)] if threshold else []
    of_fillers = getattr(system, "calibration", None)
    point = _lowest_threshold(of_fillers and of_fillers.events, min_precision)
    return point.threshold, [ModelNote.MIN_PRECISION(**point._asdict())]


def _lowest_threshold(calibration: Calibration | None, precision: float) -> CurvePoint:
    if not calibration or not calibration.curve:
        raise DocieError(
            "--min-precision needs a model that was calibrated on dev, and this one is not. "
            f"That takes {MIN_OUTCOMES} right and {MIN_OUTCOMES} wrong dev predictions. Train it "
            "again with more dev documents, or use --threshold."
        )
    for point in calibration.curve:
        if point.precision >= precision:
            return point
    highest = max(point.precision for point in calibration.curve)
    raise DocieError(
        f"No threshold gave this model a precision of {precision:g} on its dev split. "
        f"Give a --min-precision of at most {highest:g}."
    )
