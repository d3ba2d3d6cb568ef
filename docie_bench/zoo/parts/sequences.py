"""Layers over padded rows of tokens: a BiLSTM, and a linear-chain CRF."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.hardware import finite
from docie_bench.zoo.parts.kernels import rows_at
from docie_bench.zoo.parts.pooling import FLOOR
from docie_bench.zoo.parts.words import Floats, Integers


class BiLstm(nn.Module):
    """Each row is turned round for the second direction: packing would read its length back."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.onward = nn.LSTM(inputs, units, batch_first=True)
        self.backward = nn.LSTM(inputs, units, batch_first=True)

    def forward(self, rows: Tensor, is_real: Tensor) -> Tensor:
        """rows: (rows, length, inputs), with the padding last. Gives (rows, length, 2 x units)."""
        places = torch.arange(rows.shape[1], device=rows.device)
        mirrored = torch.where(is_real, is_real.sum(dim=1, keepdim=True) - 1 - places, places)
        turned = self.backward(rows_at(rows, mirrored))[0]
        return torch.cat([self.onward(rows)[0], rows_at(turned, mirrored)], dim=2)


class Crf(nn.Module):
    """emissions: (rows, length, tags). is_real: (rows, length), with a token in every row.

    The last row and column of the transitions are those from the start and to the stop.
    """

    def __init__(self, tags: int, allowed: Sequence[Sequence[bool]] | None = None) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(tags + 1, tags + 1))
        self._allowed = allowed

    def _transitions(self) -> Tensor:
        if self._allowed is None:
            return self.transitions
        return self.transitions.where(
            torch.tensor(self._allowed).to(self.transitions.device), FLOOR
        )

    def log_partition(self, emissions: Tensor, is_real: Tensor) -> Tensor:
        """The steps' matrices are multiplied in pairs, so a row takes log(length) rounds."""
        transitions, emissions = self._transitions().double().exp(), emissions.double()
        highest = emissions.detach().amax(dim=2, keepdim=True)
        chances, total = (emissions - highest).exp(), (highest[..., 0] * is_real).sum(dim=1)
        identity = torch.eye(chances.shape[2]).to(chances).expand(len(chances), 1, -1, -1)
        steps = transitions[:-1, :-1] * chances[:, 1:, None]
        steps = torch.cat([steps.where(is_real[:, 1:, None, None], identity), identity], dim=1)
        while steps.shape[1] > 1:
            steps = torch.cat([steps, identity], dim=1) if steps.shape[1] % 2 else steps
            steps = torch.matmul(*steps.unflatten(1, (-1, 2)).unbind(dim=2))
            scales = steps.detach().amax(dim=(2, 3), keepdim=True)
            steps, total = steps / scales, total + scales.log().sum(dim=(1, 2, 3))
        paths = (transitions[-1, :-1] * chances[:, :1]) @ steps[:, 0] @ transitions[:-1, -1]
        return (total + paths[:, 0].log()).float()

    def loss(self, emissions: Tensor, tags: Tensor, is_real: Tensor) -> Tensor:
        """Each row's negative log-likelihood."""
        edge = emissions.shape[2]
        path = functional.pad(tags.where(is_real, edge), (1, 1), value=edge)
        moves = self._transitions()[path[:, :-1], path[:, 1:]]
        moved = (moves * functional.pad(is_real, (1, 0), value=True)).sum(dim=1)
        emitted = (emissions.gather(2, tags[..., None])[..., 0] * is_real).sum(dim=1)
        return self.log_partition(emissions, is_real) - moved - emitted

    def best(self, emissions: Tensor, is_real: Tensor) -> list[tuple[Integers, Floats]]:
        """Each row's likeliest tags, and the chance of each over all paths."""
        with torch.enable_grad():
            given = emissions.detach().requires_grad_()
            (chances,) = torch.autograd.grad(self.log_partition(given, is_real).sum(), given)
        by_row = zip(self.viterbi(emissions, is_real), chances.cpu().numpy(), strict=True)
        return [(tags, marginals[np.arange(len(tags)), tags]) for tags, marginals in by_row]

    def viterbi(self, emissions: Tensor, is_real: Tensor) -> list[Integers]:
        """Each row's likeliest tags."""
        transitions, scores = (
            finite(self._transitions().detach()).numpy(),
            finite(emissions).numpy(),
        )
        lengths, reached = is_real.sum(dim=1).tolist(), np.empty_like(scores)
        reached[:, 0] = transitions[-1, :-1] + scores[:, 0]
        for place in range(1, scores.shape[1]):
            onward = reached[:, place - 1, :, None] + transitions[:-1, :-1]
            reached[:, place] = onward.max(axis=1) + scores[:, place]
        found = []
        for row, length in zip(reached, lengths, strict=True):
            tags = np.full(length + 1, -1)
            for place in reversed(range(length)):
                tags[place] = (row[place] + transitions[:-1, tags[place + 1]]).argmax()
            found.append(tags[:-1])
        return found
