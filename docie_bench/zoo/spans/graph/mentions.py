"""Finding a text's mentions and their types among all its spans."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Floats, Integers, by_width
from docie_bench.zoo.spans import scorers
from docie_bench.zoo.spans.features import describe_locally, local_feature_count, word_shapes
from docie_bench.zoo.spans.gold import Gold
from docie_bench.zoo.spans.lexicon import Lexicon

NO_SPAN = -100
"""The target of a span that runs past its text's end. 0 is no mention, and types count from 1."""

_PRIOR = -6.0  # nearly no span is a mention
_EDGE_FEATURES = 13
_LEAST_CHANCE = 0.4
_WORDS_AT_ONCE = 4096


class Mentions(NamedTuple):
    """In text order."""

    spans: Integers  # (mentions, 2): in words, end excluded
    types: Integers
    entities: Integers

    def as_gold(self, widths: int) -> Gold:
        """What the lexicon counts."""
        extra_words = self.spans[:, 1] - self.spans[:, 0] - 1
        rows = np.column_stack([self.spans[:, 0], extra_words, self.types, self.entities])
        nothing = np.zeros((0, 0), dtype=bool)
        return Gold(np.zeros((0, 3), np.int64), rows[extra_words < widths], nothing, nothing)


class Grid(NamedTuple):
    """Every span, by its first word and its width."""

    word_features: Floats  # (words, features)
    span_features: Floats  # (words, widths, features)
    span_targets: Integers  # (words, widths)


def grid_of(text: Worded, widths: int, lexicon: Lexicon, mentions: Mentions | None) -> Grid:
    gold = mentions.as_gold(widths) if mentions else None
    shapes = np.pad(word_shapes(text.words), ((1, 1), (0, 0)))
    opens_sentence = np.isin(np.arange(len(text)), text.borders)
    edges = np.column_stack([shapes[:-2], shapes[1:-1], shapes[2:], opens_sentence])
    targets = np.where(by_width(np.ones(len(text), dtype=bool), widths), 0, NO_SPAN)
    if gold:
        targets[gold.mentions[:, 0], gold.mentions[:, 1]] = gold.mentions[:, 2] + 1
    features = describe_locally(text.words, widths, lexicon, gold)
    return Grid(edges.astype(np.float32), features, targets)


class MentionScorer(nn.Module):
    def __init__(self, hidden: int, width: int, widths: int, types: int) -> None:
        super().__init__()
        self.words = nn.Linear(hidden, 3 * width)
        self.edges = nn.Linear(_EDGE_FEATURES, 3 * width, bias=False)
        self.sizes = nn.Embedding(widths, width)
        self.features = nn.Linear(local_feature_count(types), width, bias=False)
        self.types = nn.Linear(width, types)

    def forward(self, words: Tensor, word_features: Tensor, span_features: Tensor) -> Tensor:
        """words: (words, hidden). Gives (words, widths, 1 + types), where "none" scores 0."""
        widths, chunks = len(self.sizes.weight), []
        as_first, as_last, as_inner = (self.words(words) + self.edges(word_features)).chunk(3, 1)
        for start in range(0, len(words), _WORDS_AT_ONCE):
            own, reached = slice(start, start + _WORDS_AT_ONCE), start + _WORDS_AT_ONCE + widths
            ends = scorers.last_and_mean(
                as_last[None, start:reached], as_inner[None, start:reached], widths
            )
            vectors = as_first[own, None] + ends[0, :_WORDS_AT_ONCE] + self.sizes.weight
            chunks.append(self.types(functional.gelu(vectors + self.features(span_features[own]))))
        return functional.pad(torch.cat(chunks) + _PRIOR, (1, 0))


def choose_mentions(chances: Floats, may_nest: bool) -> tuple[Integers, Floats]:
    """From (words, widths, 1 + types), the likeliest spans that do not clash, in text order.

    Gives the spans, and each one's chances by type.
    """
    is_mention = 1 - chances[..., 0]
    firsts, extra_words = np.nonzero(is_mention >= _LEAST_CHANCE)
    order = np.argsort(-is_mention[firsts, extra_words], kind="stable")
    kept: list[tuple[int, int]] = []
    covering: dict[int, list[tuple[int, int]]] = {}
    for start, extra in zip(firsts[order].tolist(), extra_words[order].tolist(), strict=True):
        end = start + extra + 1
        others = (other for word in range(start, end) for other in covering.get(word, ()))
        are_nested = ((a - start) * (b - end) <= 0 for a, b in others)
        if end <= len(chances) and all(may_nest and is_nested for is_nested in are_nested):
            kept.append((start, end))
            for word in range(start, end):
                covering.setdefault(word, []).append((start, end))
    spans = np.array(sorted(kept), dtype=np.int64).reshape(-1, 2)
    return spans, chances[spans[:, 0], spans[:, 1] - spans[:, 0] - 1, 1:]
