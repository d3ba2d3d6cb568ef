"""ATLOP's grouped bilinear classifier and adaptive-threshold loss (GADePo paper, A.1)."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.fixed_weights import linear, once
from docie_bench.zoo.pairs.batch import Batch
from docie_bench.zoo.pairs.codec import THRESHOLD

_PAIRS_AT_ONCE = 4096


def _outer(heads: Tensor, tails: Tensor) -> Tensor:
    # In bf16 a CPU has a quick matrix product, and a slow elementwise one.
    is_cpu_bf16 = (heads.device.type, heads.dtype) == ("cpu", torch.bfloat16)
    multiply = torch.matmul if is_cpu_bf16 else torch.mul
    return multiply(heads[:, :, None], tails[:, None, :]).flatten(1)


def _blocks(heads: Tensor) -> Iterator[tuple[int, slice]]:
    """A group and some pairs: as many as stay in a CPU's cache, or keep a GPU busy."""
    step = 512 if heads.device.type == "cpu" else _PAIRS_AT_ONCE
    for group, first in product(range(len(heads)), range(0, heads.shape[1], step)):
        yield group, slice(first, first + step)


class _GroupedBilinear(torch.autograd.Function):
    """Eq. 14 in blocks, so that the (pairs, width x block) product is never held whole.

    heads, tails: (groups, pairs, block). weight: (groups, classes, block x block).
    """

    @staticmethod
    def forward(ctx: Any, heads: Tensor, tails: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(heads, tails, weight)
        logits = heads.new_zeros(heads.shape[1], weight.shape[1], dtype=torch.float32)
        for group, pairs in _blocks(heads):
            products = _outer(heads[group, pairs], tails[group, pairs])
            logits[pairs] += linear(products, weight[group], None, weight.dtype)
        return logits

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heads, tails, weight = ctx.saved_tensors
        grad = grad.to(weight.dtype)
        to_heads, to_tails = torch.empty_like(heads), torch.empty_like(tails)
        to_weight = torch.zeros_like(weight)
        for group, pairs in _blocks(heads):
            head, tail = heads[group, pairs], tails[group, pairs]
            to_weight[group].addmm_(grad[pairs].T, _outer(head, tail))
            to_outer = (grad[pairs] @ weight[group]).unflatten(1, (head.shape[1], -1))
            to_heads[group, pairs] = (to_outer @ tail[:, :, None]).squeeze(2)
            to_tails[group, pairs] = (head[:, None, :] @ to_outer).squeeze(1)
        return to_heads, to_tails, to_weight


class PairClassifier(nn.Module):
    def __init__(self, hidden: int, width: int, block: int, classes: int, context: bool) -> None:
        super().__init__()
        self.block = block
        # Eq. 6 and 7 side by side, split by input so that nothing is projected once per pair.
        self.entity = nn.Linear(hidden, 2 * width)
        self.context = nn.Linear(hidden, 2 * width, bias=False) if context else None
        self.weight = nn.Parameter(torch.empty(width // block, classes, block * block))
        self.bias = nn.Parameter(torch.empty(classes))

    def forward(self, entities: Tensor, contexts: Tensor | None, batch: Batch) -> Tensor:
        """entities: (documents, entities, hidden). contexts: (documents, links, hidden).

        Gives (pairs, classes), each score less the threshold class's, which is all that counts.
        """
        as_head, as_tail = self.entity(entities.flatten(0, 1)).chunk(2, dim=1)
        shared = None
        if self.context is not None and contexts is not None:
            shared = self.context(contexts.flatten(0, 1))
        weight, logits = once((self, as_head.dtype), lambda: self._weight_in(as_head.dtype)), []
        chunks = (
            indices.split(_PAIRS_AT_ONCE)
            for indices in (batch.heads, batch.tails, batch.pair_links)
        )
        for head_rows, tail_rows, link_rows in zip(*chunks, strict=True):
            heads, tails = as_head.index_select(0, head_rows), as_tail.index_select(0, tail_rows)
            if shared is not None:
                for_head, for_tail = shared.index_select(0, link_rows).chunk(2, dim=1)
                heads, tails = heads + for_head, tails + for_tail
            padded = _GroupedBilinear.apply(self._grouped(heads), self._grouped(tails), weight)
            logits.append(padded[: len(heads)])
        return functional.pad(torch.cat(logits) + self.bias[1:] - self.bias[THRESHOLD], (1, 0))

    def _weight_in(self, dtype: torch.dtype) -> Tensor:
        """Each relation's weights less the threshold class's: one class fewer to multiply."""
        threshold, relations = self.weight.split([1, self.weight.shape[1] - 1], dim=1)
        # Not a subtraction, whose backward pass would negate the whole gradient.
        return (relations + threshold.neg()).to(dtype)

    def _grouped(self, sides: Tensor) -> Tensor:
        # Padded so that there are few distinct shapes, and few kernels to compile.
        padded = functional.pad(sides.tanh(), (0, 0, 0, -len(sides) % 32))
        return padded.unflatten(1, (-1, self.block)).transpose(0, 1).contiguous()


def adaptive_threshold_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 15 in log form, averaged over pairs; 0 for no pair. Both are (pairs, classes)."""
    is_threshold = torch.arange(logits.shape[1], device=logits.device) == THRESHOLD
    above = logits.masked_fill(~(labels | is_threshold), -torch.inf).logsumexp(dim=1, keepdim=True)
    below = logits.masked_fill(labels, -torch.inf).logsumexp(dim=1)
    total = ((above - logits) * labels).sum() + (below - logits[:, THRESHOLD]).sum()
    return total / max(1, len(logits))
