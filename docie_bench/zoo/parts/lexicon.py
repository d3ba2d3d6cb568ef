"""How often each string occurs in the training documents, and how often it is labelled there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from docie_bench.zoo.parts.batching import Floats, Integers
from docie_bench.zoo.parts.tokenization import NO_STRING


class Lexicon(NamedTuple):
    """Document frequencies in the training split.

    A document's `labels` are (n, 2): a string's key, and a column of `counts` from 1. Each role has
    two columns, 1 + r and 1 + roles + r. In `spans` they are for a mention and for a role filler.
    """

    keys: Integers
    """Sorted hashes, not text. Every document has NO_STRING, which thus counts the documents."""
    counts: Floats
    """(keys, 1 + 2 x roles). Column 0 counts the documents that have the string at all."""

    @classmethod
    def fit(cls, documents: Sequence[tuple[Integers, Integers]], roles: int) -> "Lexicon":
        """Each document is its grid of string keys, and its labels.

        The strings in a grid's first column are always kept, and the others if they are labelled.
        """
        known = [np.r_[grid[:, 0], labels[:, 0]] for grid, labels in documents]
        keys = np.unique(np.concatenate([[NO_STRING], *known]))
        lexicon = cls(keys, np.zeros((len(keys), 1 + 2 * roles), dtype=np.float32))
        for grid, labels in documents:
            strings = np.union1d(grid, [NO_STRING])
            rows, is_known = lexicon._find(strings)
            lexicon.counts[rows[is_known]] += lexicon._own_counts(strings, labels)[is_known]
        return lexicon

    def look_up(self, strings: Integers, labels: Integers | None) -> Floats:
        """The counts of a document's sorted strings. A training document's own are left out.

        Otherwise it would be told its own labels, and a new document would not.
        """
        rows, is_known = self._find(strings)
        counts = self.counts[rows] * is_known[:, None]
        if labels is not None:
            counts -= self._own_counts(strings, labels)
        return counts.clip(min=0)

    def _find(self, strings: Integers) -> tuple[Integers, Integers]:
        rows = self.keys.searchsorted(strings).clip(max=len(self.keys) - 1)
        return rows, self.keys[rows] == strings

    def _own_counts(self, strings: Integers, labels: Integers) -> Floats:
        counts = np.zeros((len(strings), self.counts.shape[1]), dtype=np.float32)
        counts[:, 0] = 1
        counts[strings.searchsorted(labels[:, 0]), labels[:, 1]] = 1
        return counts
