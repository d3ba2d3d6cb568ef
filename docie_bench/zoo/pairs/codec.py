"""Documents to token ids with a marker around each mention, for models that classify pairs."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Schema, Span
from docie_bench.zoo.pairs.excerpts import Excerpt, Excerpts
from docie_bench.zoo.pairs.ranking import Pairing, RelationCodec
from docie_bench.zoo.parts.meetings import LEFT_OUT, MOST_ENTITIES, meetings_of
from docie_bench.zoo.parts.pieces import ids_of, ids_of_passages
from docie_bench.zoo.parts.words import Integers

_LARGEST_INPUT = 1_000_000  # words times entities, which the memory for one input grows with
_FEW_ENTITIES = 50  # below which the words alone count
_CLOSE, _SENTENCE, _OPEN, _CLOSE_EMPTY = range(4)  # in their order at one place


class Example(NamedTuple):
    pieces: list[int]
    """The whole text with its markers, without the encoder's first and last token."""
    markers: list[list[int]]
    """For each entity, the positions in `pieces` of its mentions' opening markers."""
    pairs: Integers
    """(pairs, 2): the ordered entity pairs to classify, sorted."""
    facts: Integers
    """(facts, 2): row of `pairs`, class."""
    source: Excerpt
    sentence_starts: list[int]
    """Positions in `pieces`, if the codec keeps sentences."""

    def links(self) -> tuple[Integers, Integers]:
        """The unordered pairs, (links, 2), and for each ordered pair its row among them."""
        codes = self.pairs.min(axis=1) * len(self.markers) + self.pairs.max(axis=1)
        links, link_of = np.unique(codes, return_inverse=True)
        return np.stack(np.divmod(links, len(self.markers)), axis=1), link_of

    def in_groups(self, most_links: int) -> list["Example"]:
        """The same text several times, each with a share of the unordered pairs."""
        links, link_of = self.links()
        count = math.ceil(len(links) / most_links)
        groups = []
        for is_in in (link_of * count // len(links) == group for group in range(count)):
            facts = self.facts[is_in[self.facts[:, 0]]]
            facts[:, 0] = is_in.cumsum()[facts[:, 0]] - 1
            groups.append(self._replace(pairs=self.pairs[is_in], facts=facts))
        return groups


class PairCodec(RelationCodec):
    keeps_sentences = False

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        schema: Schema,
        max_labels: int,
        as_read: Callable[[str], str],
    ) -> None:
        super().__init__(schema, max_labels)
        self.tokenizer, self.as_read = tokenizer, as_read
        self.marker_id = ids_of("*", tokenizer)[-1]

    def encode(self, document: Document, omissions: Counter[str]) -> list[Example]:
        """The document as one input or, if it is too large for that, in excerpts."""
        placed, pairing = self._pairing(document)
        if unplaced := len(document.entities) - len(placed):
            omissions["entities with no position in the text, which are in no pair"] += unplaced
        words = sum(not token.isspace() for token in document.tokens)
        if (
            len(placed) <= MOST_ENTITIES
            and words * max(_FEW_ENTITIES, len(placed)) <= _LARGEST_INPUT
        ):
            example = self.example(Excerpt.whole(document), None, omissions)
            return [example] if len(example.pairs) else []

        excerpts = Excerpts(document)
        meetings = meetings_of(np.array([entity for _, entity in excerpts.mentions]))
        meetings = meetings.only(pairing.allows_either_way(meetings.links)[meetings.link_of])
        omissions["documents too large for one input, whose pairs were scored in excerpts"] += 1
        omissions[LEFT_OUT] += pairing.count_links() - len(meetings.links)
        # Only for its count of the facts that are out of reach.
        self.facts(
            document.relations or (), pairing.ordered(meetings.links), pairing, placed, omissions
        )
        return [self.example(*found, Counter()) for found in excerpts.of_meetings(meetings)]

    def _pairing(self, document: Document) -> tuple[set[int], Pairing]:
        entities = list(enumerate(document.entities))
        placed = {n for n, entity in entities if any(m.span for m in entity.mentions)}
        return placed, Pairing(self.schema, [e.type if n in placed else None for n, e in entities])

    def example(self, source: Excerpt, links: Integers | None, omissions: Counter[str]) -> Example:
        """For these unordered pairs, or for all."""
        document = source.document
        spans = [{m.span for m in entity.mentions if m.span} for entity in document.entities]
        pieces, opening, sentence_starts = self._mark(document, set().union(*spans))
        markers = [sorted(opening[span] for span in found) for found in spans]
        placed, pairing = self._pairing(document)
        pairs = pairing.ordered(links)
        facts = self.facts(document.relations or (), pairs, pairing, placed, omissions)
        return Example(pieces, markers, pairs, facts, source, sentence_starts)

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
        pieces, *segments = ids_of_passages(map(self.as_read, passages), self.tokenizer)
        opening, sentence_starts = {}, []
        for (position, kind, negated_end), segment in zip(events, segments, strict=True):
            if kind == _OPEN:
                opening[position, -negated_end] = len(pieces)
            if kind == _SENTENCE:
                sentence_starts.append(len(pieces))
            else:
                pieces.append(self.marker_id)
            pieces += segment
        return pieces, opening, sentence_starts
