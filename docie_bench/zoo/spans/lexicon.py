"""What the training split says of each string: in how many documents it was what."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from docie_bench.zoo.parts.words import NO_STRING, Floats, Integers
from docie_bench.zoo.spans.gold import Gold


class Lexicon(NamedTuple):
    """Holds every word, and every string that was a mention. It has their keys, not their text."""

    keys: Integers
    """Sorted. Every document has NO_STRING, whose count is thus the number of documents."""
    counts: Floats
    """(keys, 1 + 2 x roles): documents that have it; as a mention by role; as a filler by role."""

    @classmethod
    def of(cls, documents: Sequence[tuple[Integers, Gold]], roles: int) -> "Lexicon":
        """Each document is its grid of string keys, and its gold."""
        known = [np.array([NO_STRING])]
        for keys, gold in documents:
            known += [keys[:, :1].ravel(), _mention_keys(keys, gold), gold.fillers[:, 0]]
        distinct = np.unique(np.concatenate(known))
        lexicon = cls(distinct, np.zeros((len(distinct), 1 + 2 * roles), dtype=np.float32))
        for keys, gold in documents:
            strings = np.union1d(keys, [NO_STRING])
            rows, is_known = lexicon._find(strings)
            lexicon.counts[rows[is_known]] += _counts_in(strings, keys, gold, roles)[is_known]
        return lexicon

    def look_up(self, strings: Integers, keys: Integers, gold: Gold | None) -> Floats:
        """The counts of a document's sorted strings, as if that document were not among them.

        Otherwise a training document would be told its own labels, and a new one would not.
        """
        rows, is_known = self._find(strings)
        counts = self.counts[rows] * is_known[:, None]
        if gold is not None:
            counts -= _counts_in(strings, keys, gold, self.counts.shape[1] // 2)
        return counts.clip(min=0)

    def _find(self, strings: Integers) -> tuple[Integers, Integers]:
        rows = self.keys.searchsorted(strings).clip(max=len(self.keys) - 1)
        return rows, self.keys[rows] == strings


def _mention_keys(keys: Integers, gold: Gold) -> Integers:
    return keys[gold.mentions[:, 0], gold.mentions[:, 1]]


def _counts_in(strings: Integers, keys: Integers, gold: Gold, roles: int) -> Floats:
    counts = np.zeros((len(strings), 1 + 2 * roles), dtype=np.float32)
    counts[:, 0] = 1
    counts[strings.searchsorted(_mention_keys(keys, gold)), 1 + gold.mentions[:, 2]] = 1
    counts[strings.searchsorted(gold.fillers[:, 0]), 1 + roles + gold.fillers[:, 1]] = 1
    return counts
