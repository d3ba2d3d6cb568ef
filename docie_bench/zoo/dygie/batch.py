"""A segment's words, spans and pairs as rows of positions, with no padding.

How many spans are kept depends on the text alone, so the pairs among them are known beforehand.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docie_bench.documents import Span
from docie_bench.zoo.parts.batching import runs
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Integers

COUNTED_IN = {
    "piece_words": "word_sizes",
    "ends": "word_sizes",
    "sentence_of": "sentence_sizes",
    "segment_of": "segment_sizes",
    "mention_slots": "ends",
    "antecedents": "mention_slots",
    "argument_slots": "ends",
    "pairs": "argument_slots",
    "related_rows": "related",
}
DISTANCES = (2, 3, 4, 5, 8, 16, 32, 64)  # where each bucket after the first begins
_MENTIONS_A_WORD, _ARGUMENTS_A_WORD = 0.3, 0.5
_ANTECEDENTS = 100


class Gold(NamedTuple):
    """Types and entities count from 1, which leaves 0 for none."""

    labels: dict[Span, tuple[int, int]]
    """Each mention's type and entity."""
    related: NDArray[np.bool_]
    """(entities + 1, entities + 1)"""


class Example(NamedTuple):
    text: Worded
    sentences: list[Span]
    gold: Gold

    def spans(self, widths: int) -> tuple[Integers, Integers]:
        """Every span within a sentence, in text order, and its sentence."""
        starts, ends = np.array(self.sentences).T
        firsts, sentence_of = runs(starts, ends)
        stops, owners = runs(firsts + 1, np.minimum(firsts + widths, ends[sentence_of]) + 1)
        return np.stack([firsts[owners], stops], axis=1), sentence_of[owners]


def arrays_of(example: Example, widths: int, first_row: int, longest: int) -> dict[str, Any]:
    """Its sentences are read in the rows from `first_row` on, which have `longest` pieces."""
    text, (starts, ends) = example.text, np.array(example.sentences).T
    words, rows = runs(starts, ends)
    firsts, lasts = text.word_pieces[words].T
    pieces, piece_words = runs(firsts, lasts + 1)
    row_starts = (first_row + rows) * longest - text.word_pieces[starts[rows], 0]

    spans, sentence_of = example.spans(widths)
    labels = np.zeros((len(words), widths + 1, 2), dtype=np.int64)
    for (start, end), label in example.gold.labels.items():
        labels[start - starts[0], end - start] = label
    types, entities = labels[spans[:, 0] - starts[0], spans[:, 1] - spans[:, 0]].T
    return {
        "pieces": pieces + row_starts[piece_words],
        "piece_words": piece_words,
        "word_sizes": lasts + 1 - firsts,
        "sentence_sizes": ends - starts,
        "segment_sizes": np.array([len(words)]),
        "ends": spans - [starts[0], starts[0] + 1],
        "sentence_of": sentence_of,
        "segment_of": np.zeros_like(sentence_of),
        "types": types,
        "entities": entities,
        "related": example.gold.related.ravel(),
        "related_rows": entities * len(example.gold.related),
    }


def antecedent_arrays(example: Example) -> dict[str, Any]:
    kept = np.arange(
        math.ceil(_MENTIONS_A_WORD * (example.sentences[-1][1] - example.sentences[0][0]))
    )
    antecedents = kept[:, None] - 1 - np.arange(_ANTECEDENTS)
    return {
        "mention_slots": kept,
        "antecedents": antecedents.clip(min=0),
        "is_antecedent": antecedents >= 0,
    }


def pair_arrays(example: Example, sentence_of: Integers) -> dict[str, Any]:
    counts = np.ceil(_ARGUMENTS_A_WORD * (np.array(example.sentences) @ [-1, 1])).astype(np.int64)
    first_spans = sentence_of.searchsorted(np.arange(len(counts)))
    slots, sentences = runs(first_spans, first_spans + counts)
    ends = counts.cumsum()[sentences]
    tails, heads = runs(ends - counts[sentences], ends)
    return {"argument_slots": slots, "pairs": np.stack([heads, tails], axis=1)[heads != tails]}
