"""Cutting a long text into overlapping windows."""

import math


def window_starts(length: int, size: int) -> list[int]:
    """Spread the fewest windows of `size` over `length` so that neighbours share a quarter."""
    if length <= size:
        return [0]
    steps = math.ceil((length - size) / (size - size // 4))
    return [(length - size) * step // steps for step in range(steps + 1)]
