"""Intervals and paired tests. Both only re-add the counts that a metric gave for each document."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Scores = Callable[[Mapping[str, Any]], dict[str, Any]]

SEED = 0
_CELLS_AT_ONCE = 2**19


class Counted:
    """One system's counts: a row for each document, in an order that does not depend on files."""

    def __init__(
        self, documents: Sequence[str], columns: Mapping[str, Sequence[float]], scores: Scores
    ) -> None:
        order = sorted(range(len(documents)), key=documents.__getitem__)
        self.names, self._scores = sorted(columns), scores
        self.rows: Array = np.array([columns[name] for name in self.names], dtype=float).T[order]

    def scores(self, totals: Array, names: Sequence[str] = ()) -> dict[str, Array]:
        """totals: (resamples, counts), the counts being `names` or else all."""
        return self._scores(dict(zip(names or self.names, totals.T, strict=True)))


def _in_parts(resamples: int, documents: int) -> Iterator[int]:
    step = max(1, _CELLS_AT_ONCE // documents)
    return (min(step, resamples - done) for done in range(0, resamples, step))


def resampled(seeds: Sequence[Counted], resamples: int) -> dict[str, Array]:
    """Each score, averaged over a system's seeds. All systems get the same resamples."""
    documents = len(seeds[0].rows)
    random = np.random.RandomState(SEED)  # the one generator whose stream NumPy never changes
    totals: list[list[Array]] = [[] for _ in seeds]
    for size in _in_parts(resamples, documents):
        picks = random.randint(documents, size=(size, documents), dtype=np.int64)
        picks += documents * np.arange(size)[:, None]
        times = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
        for own, seed in zip(totals, seeds, strict=True):
            own.append(times @ seed.rows)
    scores = [seed.scores(np.concatenate(own)) for seed, own in zip(seeds, totals, strict=True)]
    shared = (key for key in scores[0] if all(key in own for own in scores))
    return {key: np.mean([own[key] for own in scores], axis=0) for key in shared}


def interval(values: Array) -> tuple[float, float]:
    """The middle 95%."""
    ordered, outside = np.sort(values), int(0.025 * len(values))
    return float(ordered[outside]), float(ordered[-1 - outside])


def paired_p_value(
    first: Sequence[Counted], second: Sequence[Counted], key: str, resamples: int
) -> float:
    """Two-sided approximate randomisation: each document's two outputs change places at random."""
    pairs = [
        (first[n % len(first)], second[n % len(second)])
        for n in range(lcm(len(first), len(second)))
    ]

    def difference(swaps: Array) -> Array:
        total = np.zeros(len(swaps))
        for a, b in pairs:
            names = [name for name in a.names if name in b.names]
            ours, theirs = (c.rows[:, [c.names.index(name) for name in names]] for c in (a, b))
            moved = swaps @ (theirs - ours)
            for sign, totals in ((-1, ours.sum(axis=0) + moved), (1, theirs.sum(axis=0) - moved)):
                total += sign * a.scores(totals, names)[key]
        return np.abs(total / len(pairs))

    documents, random = len(first[0].rows), np.random.RandomState(SEED)
    observed = difference(np.zeros((1, documents)))[0] - 1e-12
    as_large = sum(
        int(
            (
                difference(random.randint(2, size=(size, documents), dtype=np.int64).astype(float))
                >= observed
            ).sum()
        )
        for size in _in_parts(resamples, documents)
    )
    return (as_large + 1) / (resamples + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them stays at the chosen level."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        corrected[index] = highest
    return corrected
