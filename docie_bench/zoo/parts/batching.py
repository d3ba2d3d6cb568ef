"""Grouping examples of similar size, so that little of a batch is padding."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def round_up(size: int, step: int) -> int:
    """CPU kernels are compiled anew for each shape, so padding to a few shapes is quicker."""
    return max(1, math.ceil(size / step)) * step


def pad(rows: Sequence[Any], width: int, filler: int = 0) -> NDArray[np.int64]:
    padded = np.full((len(rows), width), filler, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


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
