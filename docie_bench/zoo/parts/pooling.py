"""Reducing rows by group, with no value read back from the device."""

import torch
from torch import Tensor

FLOOR = -1e4  # a logit for what cannot be; -inf would give gradients of NaN


def grouped(values: Tensor, groups: Tensor, size: int, reduce: str = "sum") -> Tensor:
    """values: (..., rows, columns). groups: (..., rows). An empty group gives 0."""
    index = groups[..., None].expand_as(values)
    empty = values.new_zeros(*values.shape[:-2], size, values.shape[-1])
    if reduce == "sum":
        return empty.scatter_add(-2, index, values)
    return empty.scatter_reduce(-2, index, values, reduce, include_self=False)


def attended(vectors: Tensor, scores: Tensor, groups: Tensor, size: int) -> Tensor:
    """Each group's mean of its rows, weighted by the softmax of their scores, (rows, 1)."""
    weights = (scores - grouped(scores.detach(), groups, size, "amax")[groups]).exp()
    return grouped(vectors * weights, groups, size) / grouped(weights, groups, size).clamp_min(1)


def antecedent_loss(chances: Tensor, is_true: Tensor) -> Tensor:
    """Summed over mentions. chances: as logarithms, with none's first. is_true: without it."""
    is_right = torch.cat([~is_true.any(dim=1, keepdim=True), is_true], dim=1)
    return -chances.masked_fill(~is_right, -torch.inf).logsumexp(dim=1).sum()
