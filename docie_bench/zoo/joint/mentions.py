"""Mention detection: every span is classified as one of the entity types, or as none."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.parts.batching import Floats, Integers
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.span_scorer import (
    SHAPE_FEATURES,
    SpanScorer,
    string_features,
    word_shapes,
)
from docie_bench.zoo.parts.tokenization import TokenizedDocument, by_width

NO_SPAN = -100
"""The target of a span that runs past its text's end. 0 is no mention, and types count from 1."""

_PRIOR = -6.0  # nearly no span is a mention
_EDGE_FEATURES = 13
_MIN_PROB = 0.4
_WORDS_AT_ONCE = 4096


class Mentions(NamedTuple):
    """In text order."""

    spans: Integers  # (mentions, 2): in words, end excluded
    types: Integers
    entities: Integers

    def in_grid(self, widths: int) -> Integers:
        """Those that are short enough, as (3, mentions): first word, width less 1, and 1 + type."""
        starts, ends = self.spans.T
        return np.stack([starts, ends - starts - 1, 1 + self.types])[:, ends - starts <= widths]

    def lexicon_labels(self, keys: Integers) -> Integers:
        first, extra, labels = self.in_grid(keys.shape[1])
        return np.column_stack([keys[first, extra], labels])


class SpanGrid(NamedTuple):
    """Every span, by its first word and its width."""

    word_features: Floats  # (words, features)
    span_features: Floats  # (words, widths, features)
    span_targets: Integers  # (words, widths)


def span_grid(
    text: TokenizedDocument, widths: int, lexicon: Lexicon, gold: Mentions | None
) -> SpanGrid:
    """No feature depends on the rest of the text, so a long one reads like the training texts."""
    shapes = np.pad(word_shapes(text.words), ((1, 1), (0, 0)))
    opens_sentence = np.isin(np.arange(len(text)), text.boundaries)
    edges = np.column_stack([shapes[:-2], shapes[1:-1], shapes[2:], opens_sentence])
    targets = np.where(by_width(np.ones(len(text), dtype=bool), widths), 0, NO_SPAN)
    labels = None
    if gold:
        first, extra, types = gold.in_grid(widths)
        targets[first, extra] = types
        labels = gold.lexicon_labels(text.words.string_keys(widths))
    found = string_features(text.words, widths, lexicon, labels)
    as_mention = found.frequencies[:, : 2 + lexicon.counts.shape[1] // 2]
    features = np.dstack([found.shapes, as_mention[found.string_of]])
    return SpanGrid(edges.astype(np.float32), features, targets)


class MentionScorer(SpanScorer):
    """A word's projections also take the shapes of that word and of its two neighbours."""

    def __init__(self, hidden: int, size: int, widths: int, types: int) -> None:
        super().__init__(hidden, size, widths, SHAPE_FEATURES + 2 + types)
        self.types = nn.Linear(size, types)

    def add_word_projections(self, hidden: int, size: int) -> None:
        self.words = nn.Linear(hidden, 3 * size)
        self.edges = nn.Linear(_EDGE_FEATURES, 3 * size, bias=False)  # projects word shapes

    def forward(self, words: Tensor, word_features: Tensor, span_features: Tensor) -> Tensor:
        """words: (words, hidden). Gives (words, widths, 1 + types), where "none" scores 0."""
        first, last, inner = (self.words(words) + self.edges(word_features))[None].chunk(3, dim=2)
        chunks = []
        for start in range(0, len(words), _WORDS_AT_ONCE):
            starts = slice(start, start + _WORDS_AT_ONCE)
            ends = slice(start, starts.stop + len(self.sizes.weight))
            parts = first[:, starts], last[:, ends], inner[:, ends], span_features[starts]
            chunks.append(self.types(self.span_vectors(*parts)[0]))
        return functional.pad(torch.cat(chunks) + _PRIOR, (1, 0))


def decode_mentions(probs: Floats, may_nest: bool) -> tuple[Integers, Floats]:
    """From (words, widths, 1 + types), the most probable spans that do not clash, in text order.

    Gives the spans, and each one's probabilities by type.
    """
    is_mention = 1 - probs[..., 0]
    firsts, extra_words = np.nonzero(is_mention >= _MIN_PROB)
    order = np.argsort(-is_mention[firsts, extra_words], kind="stable")
    kept: list[tuple[int, int]] = []
    covering: dict[int, list[tuple[int, int]]] = {}
    for start, extra in zip(firsts[order].tolist(), extra_words[order].tolist(), strict=True):
        end = start + extra + 1
        others = (other for word in range(start, end) for other in covering.get(word, ()))
        are_nested = ((a - start) * (b - end) <= 0 for a, b in others)
        if end <= len(probs) and all(may_nest and is_nested for is_nested in are_nested):
            kept.append((start, end))
            for word in range(start, end):
                covering.setdefault(word, []).append((start, end))
    spans = np.array(sorted(kept), dtype=np.int64).reshape(-1, 2)
    return spans, probs[spans[:, 0], spans[:, 1] - spans[:, 0] - 1, 1:]
