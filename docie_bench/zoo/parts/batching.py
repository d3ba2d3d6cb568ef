"""Laying examples out in a batch, so that little of it is padding."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from docie_bench.zoo.parts.words import Integers


def round_up(size: int, step: int) -> int:
    """CPU kernels are compiled anew for each shape, so padding to a few shapes is quicker."""
    return max(1, math.ceil(size / step)) * step


def pad(rows: Sequence[Any], width: int, filler: int = 0) -> Integers:
    padded = np.full((len(rows), width), filler, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


def runs(starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Every number of each range, and the position of the range that it is from."""
    owners = np.repeat(np.arange(len(starts)), ends - starts)
    return starts[owners] + np.arange(len(owners)) - owners.searchsorted(owners), owners


def rows_of_runs(sizes: Sequence[int]) -> tuple[Integers, Integers]:
    """Items in a row for each size: their numbers, -1 for padding, and each one's place there."""
    is_real = np.arange(max(sizes)) < np.array(sizes)[:, None]
    return np.where(is_real, is_real.cumsum().reshape(is_real.shape) - 1, -1), np.flatnonzero(
        is_real
    )


def joined_rows(
    examples: Sequence[Mapping[str, Any]], counted_in: Mapping[str, str]
) -> dict[str, Tensor]:
    """Each field's arrays end to end, with no padding.

    `counted_in` names, for a field that holds positions, the field whose rows they count.
    """
    tensors = {}
    for name in examples[0]:
        arrays = [example[name] for example in examples]
        if name in counted_in:
            offsets = np.cumsum([0, *(len(example[counted_in[name]]) for example in examples)])
            arrays = [array + offset for array, offset in zip(arrays, offsets, strict=False)]
        tensors[name] = torch.from_numpy(np.concatenate(arrays))
    return tensors


def within_budget(indices: Iterable[int], sizes: Sequence[int], budget: int) -> list[list[int]]:
    """Batches, largest examples first, of at most `budget` padded tokens or else one example.

    No example joins a batch that would double its size.
    """
    batches: list[list[int]] = []
    for index in sorted(indices, key=lambda index: -sizes[index]):
        width = sizes[batches[-1][0]] if batches else math.inf
        if 2 * sizes[index] > width and (len(batches[-1]) + 1) * width <= budget:
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
