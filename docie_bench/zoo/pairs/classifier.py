"""ATLOP's grouped bilinear classifier (GADePo paper, A.1)."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization as init

from docie_bench.zoo.pairs.ranking import THRESHOLD
from docie_bench.zoo.parts import kernels

_CPU_PAIRS, _GPU_PAIRS = 512, 8192  # at once: what stays in a cache, or keeps a GPU busy
_CPU_HEAD_ROWS = 16


def _blocks(heads: Tensor) -> Iterator[tuple[int, slice, slice]]:
    """A group, some rows of its head, and the columns of the weight that those meet."""
    groups, size, _ = heads.shape
    step = _CPU_HEAD_ROWS if kernels.on_cpu(heads) else size
    for group, row in product(range(groups), range(0, size, step)):
        yield group, slice(row, row + step), slice(row * size, (row + step) * size)


class _GroupedBilinear(torch.autograd.Function):
    """Eq. 14 in blocks, so that the (width x block, pairs) product is never held whole.

    heads, tails: (groups, block, pairs). weight: (groups, classes, block x block).
    Gives (classes, pairs).
    """

    @staticmethod
    def forward(ctx: Any, heads: Tensor, tails: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(heads, tails, weight)
        logits = heads.new_zeros(weight.shape[1], heads.shape[2], dtype=torch.float32)
        for group, rows, columns in _blocks(heads):
            products = (heads[group, rows, None] * tails[group]).flatten(0, 1)
            logits += weight[group, :, columns] @ products
        return logits

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heads, tails, weight = ctx.saved_tensors
        grad = grad.to(weight.dtype)
        to_heads, to_tails = torch.empty_like(heads), torch.zeros_like(tails)
        to_weight = torch.empty_like(weight)
        for group, rows, columns in _blocks(heads):
            head, tail = heads[group, rows, None], tails[group]
            torch.mm(grad, (head * tail).flatten(0, 1).T, out=to_weight[group, :, columns])
            to_products = (weight[group, :, columns].T @ grad).unflatten(0, (len(head), -1))
            torch.sum(to_products * tail, dim=1, out=to_heads[group, rows])
            to_tails[group] += to_products.mul_(head).sum(dim=0)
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

    def reset(self) -> None:
        bound = self.weight[:, 0].numel() ** -0.5
        init.uniform_(self.weight, -bound, bound)
        init.zeros_(self.bias)

    def forward(self, entities: Tensor, contexts: Tensor | None, *rows: Tensor) -> Tensor:
        """entities, contexts: (..., hidden). rows: of each pair's head, its tail and its context.

        Gives (pairs, classes), each score less the threshold class's, which is all that counts.
        """
        as_head, as_tail = self.entity(entities.flatten(0, -2)).chunk(2, dim=1)
        shared = None
        if self.context is not None and contexts is not None:
            shared = self.context(contexts.flatten(0, -2))
        weight, chunks = self.weight.to(as_head.dtype), []
        step = _CPU_PAIRS if kernels.on_cpu(entities) else _GPU_PAIRS
        indices = (numbers.split(step) for numbers in rows)
        for head_rows, tail_rows, link_rows in zip(*indices, strict=True):
            heads, tails = as_head.index_select(0, head_rows), as_tail.index_select(0, tail_rows)
            if shared is not None:
                for_head, for_tail = shared.index_select(0, link_rows).chunk(2, dim=1)
                heads, tails = heads + for_head, tails + for_tail
            padded = _GroupedBilinear.apply(self._grouped(heads), self._grouped(tails), weight)
            chunks.append(padded.T[: len(heads)])
        logits = torch.cat(chunks) + self.bias
        return logits - logits[:, THRESHOLD, None]

    def _grouped(self, sides: Tensor) -> Tensor:
        padded = functional.pad(sides.T, (0, -len(sides) % kernels.SHAPE_STEP)).contiguous()
        return padded.tanh().unflatten(0, (-1, self.block))
