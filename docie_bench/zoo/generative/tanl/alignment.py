"""Needleman-Wunsch alignment of an imperfect copy with its source."""

from collections.abc import Sequence

import numpy as np


def align(copy: Sequence[int], source: Sequence[int]) -> list[int | None]:
    """For each token of the copy, its position in the source; None for one that was inserted.

    A change, an insertion and an omission each cost 1.
    """
    if tuple(copy) == tuple(source[: len(copy)]):
        return list(range(len(copy)))
    steps = np.arange(len(source) + 1, dtype=np.int32)
    differs = np.array(copy)[:, None] != np.array(source, dtype=np.int64)
    costs = np.empty((len(copy) + 1, len(source) + 1), dtype=np.int32)
    costs[0] = steps
    for row in range(1, len(copy) + 1):
        best = costs[row - 1] + 1
        best[1:] = np.minimum(best[1:], costs[row - 1, :-1] + differs[row - 1])
        costs[row] = np.minimum.accumulate(best - steps) + steps  # any run of omissions at once
    positions: list[int | None] = [None] * len(copy)
    row, column = len(copy), len(source)
    # Traced back omissions first, so that a copy that stops early aligns with the source's start.
    while row and column:
        if costs[row, column] == costs[row, column - 1] + 1:
            column -= 1
        elif costs[row, column] == costs[row - 1, column - 1] + differs[row - 1, column - 1]:
            row, column = row - 1, column - 1
            positions[row] = column
        else:
            row -= 1
    return positions
