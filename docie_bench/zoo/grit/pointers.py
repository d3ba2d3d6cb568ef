"""Greedy decoding of pointers, under GRIT's three rules."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from docie_bench.zoo.parts.words import Floats

_MOST_REPEATS = 4


class Pointed(NamedTuple):
    role: int
    first: int
    last: int
    confidence: float


class Answer:
    """One window's pointers so far. `stop` is the position of its closing token."""

    def __init__(self, stop: int, roles: int) -> None:
        self._stop, self._roles = stop, roles
        self.pointers = [0]
        self._by_role: list[list[tuple[int, float]]] = [[]]

    @property
    def is_whole(self) -> bool:
        return len(self._by_role) > self._roles

    def take(self, chances: Floats, stop_factor: float) -> None:
        """chances: the logarithm of each position's."""
        if self.is_whole:
            self.pointers.append(self._stop)
            return
        current, scores = self._by_role[-1], chances[: self._stop + 1].copy()
        scores[: current[-1][0] if current else 1] = -np.inf
        scores[self._stop] += math.log(stop_factor)
        latest = [pointer for pointer, _ in current[-_MOST_REPEATS:]]
        is_stuck = len(latest) == _MOST_REPEATS and len(set(latest)) == 1
        self.pointers.append(pointer := self._stop if is_stuck else int(scores.argmax()))
        if pointer == self._stop:
            self._by_role.append([])
        else:
            current.append((pointer, math.exp(chances[pointer])))

    def spans(self) -> list[Pointed]:
        """A pointer that is left over is a mention of one piece."""
        return [
            Pointed(role, ends[0][0], ends[-1][0], math.prod(chance for _, chance in ends))
            for role, found in enumerate(self._by_role)
            for ends in (found[first : first + 2] for first in range(0, len(found), 2))
        ]


def greedy(
    next_chances: Callable[[list[list[int]]], Floats],
    answers: Sequence[Answer],
    steps: int,
    stop_factor: float,
) -> None:
    for _ in range(steps):
        if all(answer.is_whole for answer in answers):
            return
        chances = next_chances([answer.pointers for answer in answers])
        for answer, row in zip(answers, chances, strict=True):
            answer.take(row, stop_factor)
