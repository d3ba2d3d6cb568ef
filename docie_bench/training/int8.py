"""Whether a trained model should predict in int8, by its F1 and its speed on dev."""

import logging
from collections.abc import Callable

from docie_bench.training.shared_predictor import SharedPredictor
from docie_bench.zoo.quantization import encoder_width, quantize

logger = logging.getLogger(__name__)

_MAX_LOSS, _MIN_SPEEDUP = 0.5, 1.1
_MIN_DOCUMENTS = 30  # fewer say little about half a point of F1
_MIN_WIDTH = 256  # narrower layers gain nothing


def int8_pays(dev: SharedPredictor, dev_f1: Callable[[], float]) -> bool:
    """Whether int8 is nearly as good on dev, and beats fp32. `dev_f1` scores dev's latest pass.

    This quantizes the model, and so comes after all predictions that are scored.
    """
    extractor = dev.own.extractor
    is_worth_trying = (
        extractor.hardware.device == "cpu"
        and encoder_width(extractor) >= _MIN_WIDTH
        and dev.size >= _MIN_DOCUMENTS
    )
    if not (is_worth_trying and (full_f1 := dev_f1())):
        return False
    full_seconds, is_fp32 = dev.seconds, extractor.hardware.precision == "fp32"
    quantize(extractor)
    dev.infer()
    f1, speedup = dev_f1(), full_seconds / dev.seconds
    # int8 only ever replaces fp32, so its speed beside bf16 decides nothing.
    pays = full_f1 - f1 < _MAX_LOSS and (speedup >= _MIN_SPEEDUP or not is_fp32)
    speed = f", at {speedup:.2f} times the speed" if is_fp32 else ""
    verdict = "will use int8 on a CPU without bf16" if pays else "stays in full precision"
    logger.info(
        f"In int8, dev F1 is {f1:.2f} instead of {full_f1:.2f}{speed}. So `predict` {verdict}."
    )
    return pays
