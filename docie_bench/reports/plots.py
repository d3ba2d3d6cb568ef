"""Dot plots with intervals, as SVG that needs no font file or script and never changes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from docie_bench.reports.rendering import render


class Dot(NamedTuple):
    label: str
    value: float
    low: float | None = None
    high: float | None = None
    note: str = ""


def dot_plot(title: str, dots: Sequence[Dot], from_zero: bool = False) -> Markup:
    """Values are fractions, drawn as percentages: as bars if `from_zero`, else as dots."""
    shown = [100 * v for dot in dots for v in (dot.value, dot.low, dot.high) if v is not None]
    low, high = (0.0, 100.0) if from_zero else (min(shown), max(shown))
    step = next((step for step in (1, 2, 5, 10, 20) if high - low <= 4 * step), 25)
    first = math.floor(low / step) * step
    last = max(first + step, math.ceil(high / step) * step)

    def x(percentage: float) -> str:
        return f"{16 + 368 * (percentage - first) / (last - first):.1f}"

    return Markup(
        render(
            "dots.svg",
            title=title,
            dots=dots,
            ticks=range(first, last + 1, step),
            x=x,
            from_zero=from_zero,
        )
    )
