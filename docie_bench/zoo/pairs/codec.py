"""The input of a pair model: subword ids with a marker around each mention, padded in batches."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from docie_bench.documents import Document, Schema, Span
from docie_bench.zoo.pairs.excerpts import Excerpt, Excerpts
from docie_bench.zoo.parts.batching import Integers, pad, round_up, unpack
from docie_bench.zoo.parts.encoder import Windows
from docie_bench.zoo.parts.entity_pairs import (
    MAX_ENTITIES,
    UNSCORED_PAIRS,
    PairFilter,
    RelationCodec,
    facts_among,
    unordered_pairs,
)
from docie_bench.zoo.parts.kernels import SHAPE_STEP, cpu_padded
from docie_bench.zoo.parts.tokenization import passage_ids, subword_ids
from docie_bench.zoo.system import Omissions

MARKER = "*"

_LARGEST_INPUT = 1_000_000  # words times entities, which the memory for one input grows with
_FEW_ENTITIES = 50  # below which the words alone count
_CLOSE, _SENTENCE, _OPEN, _CLOSE_EMPTY = range(4)  # in their order at one position


class PairExample(NamedTuple):
    subwords: list[int]
    """The whole text with its markers, without the encoder's first and last token."""
    markers: list[list[int]]
    """For each entity, the positions in `subwords` of its mentions' opening markers."""
    pairs: Integers
    """(pairs, 2): the ordered entity pairs to classify, sorted."""
    facts: Integers
    """(facts, 2): row of `pairs`, class."""
    source: Excerpt
    sentence_starts: list[int]
    """Positions in `subwords`, if the codec keeps sentences."""
    first_logits: NDArray[np.float16] | None = None
    """(pairs, classes): the logits of the first pass, if the model has one."""

    def labels(self, classes: int) -> NDArray[np.bool_]:
        """(pairs, classes)."""
        labels = np.zeros((len(self.pairs), classes), dtype=bool)
        labels[tuple(self.facts.T)] = True
        return labels

    def in_groups(self, max_pairs: int) -> list["PairExample"]:
        """The same text several times, each with a share of the unordered pairs."""
        entity_pairs, pair_ids = unordered_pairs(self.pairs)
        count = math.ceil(len(entity_pairs) / max_pairs)
        return [self.only(pair_ids * count // len(entity_pairs) == group) for group in range(count)]

    def only(self, is_kept: NDArray[np.bool_]) -> "PairExample":
        """With some of its pairs."""
        return self._replace(
            pairs=self.pairs[is_kept],
            facts=facts_among(self.facts, is_kept),
            first_logits=None if self.first_logits is None else self.first_logits[is_kept],
        )


class PairCodec(RelationCodec):
    keeps_sentences = False

    def __init__(
        self,
        tokenizer: Any,
        schema: Schema,
        max_labels: int,
        as_read: Callable[[str], str],
        has_novelty: bool = False,
    ) -> None:
        super().__init__(schema, max_labels, has_novelty)
        self.tokenizer = tokenizer
        self.as_read = as_read
        self.marker_id = subword_ids(MARKER, tokenizer)[-1]

    def encode(self, document: Document, omissions: Omissions) -> list[PairExample]:
        """The document as one input or, if it is too large for that, in excerpts."""
        pair_filter = self._pair_filter(document)
        entities = len(pair_filter.placed)
        if unplaced := len(document.entities) - entities:
            omissions["entity(ies) were left out of all pairs, for lack of a position"] += unplaced
        words = sum(not token.isspace() for token in document.tokens)
        if entities <= MAX_ENTITIES and words * max(_FEW_ENTITIES, entities) <= _LARGEST_INPUT:
            example = self.example(Excerpt.whole(document), None, omissions)
            return [example] if len(example.pairs) else []

        excerpts = Excerpts(document)
        scored = pair_filter.mention_pairs(np.array([entity for _, entity in excerpts.mentions]))
        omissions["document(s) were read in excerpts, being too large for one input"] += 1
        omissions[UNSCORED_PAIRS] += pair_filter.count_unscored(scored)
        # Only for its count of the relations that no excerpt holds.
        self.facts(document, pair_filter.ordered(scored.entity_pairs), pair_filter, omissions)
        return [self.example(*part, Counter()) for part in excerpts.of_mention_pairs(scored)]

    def count_facts(self, example: PairExample) -> int:
        """Without the class for novelty, and with an undirected relation counted once."""
        rows = int((example.facts[:, 1] <= len(self.labels)).sum())
        return rows if self.schema.directed else rows // 2

    def _pair_filter(self, document: Document) -> PairFilter:
        types = [e.type if any(m.span for m in e.mentions) else None for e in document.entities]
        return PairFilter(self.schema, types)

    def example(
        self, source: Excerpt, entity_pairs: Integers | None, omissions: Omissions
    ) -> PairExample:
        """For these unordered pairs, or for all."""
        document = source.document
        spans = [{m.span for m in entity.mentions if m.span} for entity in document.entities]
        subwords, opening, sentence_starts = self._mark(document, set().union(*spans))
        markers = [sorted(opening[span] for span in found) for found in spans]
        pair_filter = self._pair_filter(document)
        pairs = pair_filter.ordered(entity_pairs)
        facts = self.facts(document, pairs, pair_filter, omissions)
        return PairExample(subwords, markers, pairs, facts, source, sentence_starts)

    def _mark(
        self, document: Document, spans: set[Span]
    ) -> tuple[list[int], dict[Span, int], list[int]]:
        """Put a marker around each distinct span; the longer of two nested spans opens first."""
        tokens = document.tokens
        events = [(start, _OPEN, -end) for start, end in spans]
        events += [(end, _CLOSE if end > start else _CLOSE_EMPTY, 0) for start, end in spans]
        if self.keeps_sentences:
            starts = accumulate(map(len, document.sentences[:-1]), initial=0)
            events += [(start, _SENTENCE, 0) for start in starts]
        events.sort()
        cuts = [0, *(event[0] for event in events), len(tokens)]
        passages = (document.separator.join(tokens[start:end]) for start, end in pairwise(cuts))
        subwords, *segments = passage_ids(map(self.as_read, passages), self.tokenizer)
        opening = {}
        sentence_starts = []
        for (position, kind, negated_end), segment in zip(events, segments, strict=True):
            if kind == _OPEN:
                opening[position, -negated_end] = len(subwords)
            if kind == _SENTENCE:
                sentence_starts.append(len(subwords))
            else:
                subwords.append(self.marker_id)
            subwords += segment
        return subwords, opening, sentence_starts


class PairBatch(NamedTuple):
    """Padded examples. The first four fields are those of `Windows`.

    An "entity pair" is unordered, and has one context. A plain "pair" is a head and a tail.
    """

    input_ids: Tensor
    attention_mask: Tensor
    positions: Tensor
    window_counts: Tensor
    window_documents: Tensor  # (windows,): each window's document
    window_rows: Tensor  # (documents, windows): each document's windows; -1 for padding
    markers: Tensor  # (windows, markers): distinct positions in the window, real markers first
    marker_weights: Tensor  # (windows, entities, markers): sums to 1 for an entity
    mentions: Tensor  # (documents, entities, mentions): position in the document; 0 for padding
    entity_pairs: Tensor  # (documents, entity pairs, 2): entities; (0, 0) for padding
    heads: Tensor  # (pairs,): into documents x entities
    tails: Tensor  # (pairs,)
    pair_ids: Tensor  # (pairs,): into documents x entity pairs
    labels: Tensor  # (pairs, classes)

    @property
    def windows(self) -> Windows:
        return unpack(Windows, self._asdict())

    def unpadded(self, document: int) -> "PairBatch":
        """One document's windows, markers and entity pairs, without the padding for others."""
        rows = self.window_documents == document
        mentions, entity_pairs = self.mentions[document, None], self.entity_pairs[document, None]
        width, markers, entities, pairs = (
            cpu_padded(int(is_real.nonzero()[:, -1].max()) + 1)
            for is_real in (
                self.attention_mask[rows],
                self.marker_weights[rows].any(dim=1),
                mentions[..., 0] > 0,
                entity_pairs[..., 0] != entity_pairs[..., 1],
            )
        )
        return self._replace(
            input_ids=self.input_ids[rows, :width],
            attention_mask=self.attention_mask[rows, :width],
            window_documents=self.window_documents[rows] - document,
            window_rows=torch.arange(int(rows.sum()))[None],
            markers=self.markers[rows, :markers],
            marker_weights=self.marker_weights[rows, :entities, :markers],
            mentions=mentions[:, :entities],
            entity_pairs=entity_pairs[:, :pairs],
        )


def collate_pairs(examples: Sequence[PairExample], windows: Windows, classes: int) -> PairBatch:
    entities = round_up(max(len(example.markers) for example in examples), SHAPE_STEP)
    arrays = _collate_mentions(examples, windows, entities)
    arrays |= _collate_entity_pairs(examples, entities, classes)
    return PairBatch(*windows, **{name: torch.from_numpy(array) for name, array in arrays.items()})


def _collate_mentions(
    examples: Sequence[PairExample], windows: Windows, entities: int
) -> dict[str, NDArray[Any]]:
    window_counts = windows.window_counts.numpy()
    window_documents, positions = np.divmod(windows.positions.numpy(), window_counts.shape[1])
    window_documents = window_documents[:, 0].copy()
    max_mentions = max(len(markers) for example in examples for markers in example.markers)
    mentions = np.zeros((len(examples), entities, max_mentions), dtype=np.int64)
    for padded, example in zip(mentions, examples, strict=True):
        padded[: len(example.markers)] = pad(example.markers, max_mentions, value=-1) + 1

    documents, entity_of, _ = is_mention = mentions.nonzero()
    is_marker = np.zeros(window_counts.shape, dtype=bool)
    is_marker[documents, mentions[is_mention]] = True
    is_marker = is_marker[window_documents[:, None], positions]
    # Ordinary tokens fill the rows up: they belong to no entity, and keep positions distinct.
    slots = round_up(is_marker.sum(axis=1).max(), SHAPE_STEP)
    markers = np.argsort(~is_marker, axis=1, kind="stable")[:, :slots]

    # A marker's attention is a mean over its windows, and an entity's a mean over its markers.
    marker_weights = np.zeros((*window_counts.shape, entities), dtype=np.float32)
    mention_counts = (mentions > 0).sum(axis=2)[documents, entity_of]
    at = documents, mentions[is_mention]
    marker_weights[*at, entity_of] = 1 / (window_counts[at] * mention_counts)
    marked = np.take_along_axis(positions, markers, axis=1)
    rows = [np.flatnonzero(window_documents == document) for document in range(len(examples))]
    return {
        "window_documents": window_documents,
        "window_rows": pad(rows, max(map(len, rows)), value=-1),
        "markers": markers,
        "marker_weights": marker_weights[window_documents[:, None], marked].swapaxes(1, 2).copy(),
        "mentions": mentions,
    }


def _collate_entity_pairs(
    examples: Sequence[PairExample], entities: int, classes: int
) -> dict[str, NDArray[Any]]:
    entity_pairs, pair_ids = zip(*(unordered_pairs(e.pairs) for e in examples), strict=True)
    slots = round_up(max(map(len, entity_pairs)), SHAPE_STEP)
    pairs = np.concatenate([e.pairs + d * entities for d, e in enumerate(examples)])
    labels = np.concatenate([example.labels(classes) for example in examples])
    padded = [np.pad(ends, ((0, slots - len(ends)), (0, 0))) for ends in entity_pairs]
    return {
        "entity_pairs": np.stack(padded),
        "heads": pairs[:, 0].copy(),
        "tails": pairs[:, 1].copy(),
        "pair_ids": np.concatenate([rows + d * slots for d, rows in enumerate(pair_ids)]),
        "labels": labels,
    }
