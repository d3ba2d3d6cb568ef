"""What is known of a pair without reading the text. Each feature is of the order of 1.

`Layout` says how often and where its entities are named, and `Names` what training knew of them.
"""

from typing import NamedTuple

import numpy as np

from docie_bench.documents import Document
from docie_bench.zoo.pairs.codec import PairExample
from docie_bench.zoo.parts.batching import Floats, Integers
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.tokenization import HASH_MULTIPLIER, word_key

LAYOUT_FEATURES, NAME_FEATURES = 40, 6
_AS_HEAD, _AS_TAIL = 1, 2  # columns of the lexicon. A related pair of names counts in the first.

# The distances over which closeness fades, in subwords, sentences and mentions.
_SCALES = (4, 16, 64), (0.5, 2), (1, 4)


class Layout(NamedTuple):
    """A document's mentions in text order, and its entities' types."""

    entities: Integers  # (mentions,)
    positions: Integers  # (mentions,): in subwords
    sentences: Integers  # (mentions,)
    types: Integers  # (entities,): numbered by the model, from 1. One that it does not know is 0.

    @classmethod
    def of(cls, example: PairExample, types: Integers) -> "Layout":
        document = example.source.document
        starts = [
            start
            for entity in document.entities
            for start, _ in sorted({mention.span for mention in entity.mentions if mention.span})
        ]
        sentence_ends = np.cumsum([len(sentence) for sentence in document.sentences])
        sentences = sentence_ends.searchsorted(starts, "right")
        entities = np.repeat(np.arange(len(types)), [len(own) for own in example.markers])
        positions = np.array([marker for own in example.markers for marker in own])
        order = np.argsort(positions, kind="stable")
        return cls(entities[order], positions[order], sentences[order], types)

    def features(self, pairs: Integers) -> Floats:
        """(pairs, LAYOUT_FEATURES), for (pairs, 2) of heads and tails."""
        heads, tails = pairs.T
        is_in = self._is_in_sentence()
        entities = self._entity_features(is_in)
        shared = (is_in @ is_in.T)[heads, tails]
        sentence_counts = is_in.sum(axis=1).clip(min=1)
        closeness = self._closeness()
        columns = [
            entities[heads],
            entities[tails],
            closeness[heads, tails],
            closeness[tails, heads],
            shared > 0,
            np.log1p(shared),
            shared / sentence_counts[heads],
            shared / sentence_counts[tails],
            is_in[heads, 0] * is_in[tails, 0],
            is_in[heads, -1] * is_in[tails, -1],
        ]
        return np.column_stack(columns).astype(np.float32)

    def _is_in_sentence(self) -> Floats:
        """(entities, sentences that have a mention)."""
        distinct, columns = np.unique(self.sentences, return_inverse=True)
        is_in = np.zeros((len(self.types), len(distinct)), dtype=np.float32)
        is_in[self.entities, columns] = 1
        return is_in

    def _entity_features(self, is_in: Floats) -> Floats:
        """(entities, 10). An entity is compared with the others of its type."""
        counts = np.bincount(self.entities, minlength=len(self.types))
        firsts = np.full(len(self.types), len(self.entities))
        np.minimum.at(firsts, self.entities, np.arange(len(self.entities)))
        is_rival = (self.types[:, None] == self.types) & (counts > 0)
        highest = (is_rival * counts).max(axis=1).clip(min=1)
        columns = [
            np.log1p(counts),
            counts / highest,
            counts == highest,
            np.log1p(is_rival.sum(axis=1)) / 2,
            1 / (1 + (is_rival & (firsts < firsts[:, None])).sum(axis=1)),
            1 / (1 + firsts),
            firsts / len(self.entities),
            is_in.mean(axis=1),
            is_in[:, 0],
            is_in[:, -1],
        ]
        return np.column_stack(columns)

    def _closeness(self) -> Floats:
        """(entities, entities, 7): how soon the second follows the first, from 1 to 0 for never."""
        mentions, entities = len(self.entities), len(self.types)
        numbers = np.arange(mentions)
        own = np.full((mentions + 1, entities), mentions)
        own[numbers, self.entities] = numbers
        following = np.minimum.accumulate(own[::-1])[::-1][1:]  # each entity's next mention
        columns = []
        for places, scales in zip((self.positions, self.sentences, numbers), _SCALES, strict=True):
            gaps = np.full((entities, entities), np.inf)
            np.minimum.at(gaps, self.entities, np.r_[places, np.inf][following] - places[:, None])
            columns += [np.exp(-gaps / scale) for scale in scales]
        return np.stack(columns, axis=2)


class Names:
    """The hashed names of a document's entities, to count in a lexicon or to look up in one."""

    def __init__(self, document: Document, directed: bool) -> None:
        names = ("".join(entity.name.split()) for entity in document.entities)
        self._keys = np.array([word_key(name) for name in names], dtype=np.int64)
        self._is_labelled = document.is_labelled
        ends = [(relation.head, relation.tail) for relation in document.relations or ()]
        ends += [] if directed else [(tail, head) for head, tail in ends]
        self._related = np.array(ends, dtype=np.int64).reshape(-1, 2)

    def counted(self, pairs: Integers) -> tuple[Integers, Integers]:
        """The document for `Lexicon.fit`, which keeps each name, and each related pair of names."""
        heads, tails, both = self._keys_of(np.concatenate([pairs, self._related]))
        return np.column_stack([np.r_[heads, tails], np.r_[both, both]]), self._labels()

    def features(self, pairs: Integers, lexicon: Lexicon) -> Floats:
        """(pairs, NAME_FEATURES): in how many other training documents the head, the tail and the
        pair occur, and how often they are related there.
        """
        keys, labels = self._keys_of(pairs), self._labels()
        strings = np.union1d(keys, labels[:, 0])
        counts = lexicon.look_up(strings, labels if self._is_labelled else None)
        heads, tails, both = counts[strings.searchsorted(keys)]
        related = np.column_stack([heads[:, _AS_HEAD], tails[:, _AS_TAIL], both[:, _AS_HEAD]])
        # Only related pairs are kept, so any other's count would show that this document has it.
        seen = np.column_stack([heads[:, 0], tails[:, 0], both[:, 0] * (both[:, _AS_HEAD] > 0)])
        return np.hstack([np.log1p(seen) / 2, 2 * related / (seen + 1)])

    def _keys_of(self, pairs: Integers) -> Integers:
        """(3, pairs): of the head, the tail and the two together."""
        heads, tails = self._keys[pairs].T
        return np.stack([heads, tails, heads * HASH_MULTIPLIER + tails])

    def _labels(self) -> Integers:
        columns = np.repeat([_AS_HEAD, _AS_TAIL, _AS_HEAD], len(self._related))
        return np.column_stack([self._keys_of(self._related).ravel(), columns])
