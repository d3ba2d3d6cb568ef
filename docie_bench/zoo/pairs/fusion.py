"""DREEAM's inference fusion: a second opinion from the sentences that were cited as evidence."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docie_bench.documents import Document
from docie_bench.zoo.pairs.excerpts import Excerpt, Excerpts
from docie_bench.zoo.pairs.ranking import Ranked

Citations = Mapping[tuple[int, int], tuple[int, ...]]
"""For each unordered pair that has any, its evidence."""

CUTS = sorted(map(float, range(-16, 7)), key=abs)
_ALONE = 10.0  # what a margin loses where the other pass has none
_BARELY = 1e-3


class Fused(NamedTuple):
    scores: Ranked
    is_sure: NDArray[np.bool_]
    """Both passes found it."""

    def at(self, cut: float) -> Ranked:
        margins = self.scores.margins - cut
        return self.scores._replace(
            margins=np.where(self.is_sure, margins.clip(min=_BARELY), margins)
        )


def cited_excerpts(document: Document, citations: Citations) -> Iterator[Excerpt]:
    """One for each distinct set of evidence, with the first sentence of an entity that it lacks."""
    excerpts, sentences = Excerpts(document), dict[int, set[int]]()
    for (start, _), entity in excerpts.mentions:
        sentences.setdefault(entity, set()).add(excerpts.sentence_at(start))
    sets = (
        frozenset(cited).union(min(sentences[e]) for e in ends if sentences[e].isdisjoint(cited))
        for ends, cited in citations.items()
    )
    return map(excerpts.of_sentences, dict.fromkeys(sets))


def fuse(
    whole: Ranked, parts: Iterable[tuple[Excerpt, Ranked]], labels: int, shift: float
) -> Fused:
    size = int(whole.pairs.max()) + 1
    row_of = np.full((size, size), len(whole.pairs))  # a spare row, for pairs that it does not have
    row_of[tuple(whole.pairs.T)] = np.arange(len(whole.pairs))
    first, second = np.full((2, len(whole.pairs) + 1, labels), -np.inf, dtype=np.float32)
    np.put_along_axis(first[:-1], whole.labels, whole.margins - shift, axis=1)
    for excerpt, ranked in parts:
        pairs = np.asarray(excerpt.entities)[ranked.pairs]
        rows = np.where(pairs.max(axis=1) < size, row_of[tuple(pairs.clip(max=size - 1).T)], -1)
        np.maximum.at(second, (rows[:, None], ranked.labels), ranked.margins - shift)
    lower, higher = np.minimum(first, second)[:-1], np.maximum(first, second)[:-1]
    scores = higher + np.where(np.isfinite(lower), lower, np.float32(-_ALONE))
    best = np.argsort(-scores, axis=1, kind="stable")[:, : whole.labels.shape[1]]
    kept = Ranked(whole.pairs, best, np.take_along_axis(scores, best, axis=1))
    return Fused(kept, np.take_along_axis(lower > 0, best, axis=1))
