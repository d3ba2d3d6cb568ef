"""The input of `spans` for role fillers, templates and tuples: features and targets of every span.

A span's "string" is its words in any letter case, and goes by a hash key.
"""

import math
from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from docie_bench.documents import Document, Schema
from docie_bench.zoo.parts.batching import Floats, Integers
from docie_bench.zoo.parts.gold_spans import gold_mentions
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.span_scorer import (
    SHAPE_FEATURES,
    StringFeatures,
    string_features,
)
from docie_bench.zoo.parts.tokenization import (
    NO_STRING,
    TokenizedDocument,
    Words,
    by_width,
    string_key,
    word_key,
)
from docie_bench.zoo.system import Omissions

_CHUNK_WORDS = 96  # where training reads only part of a document, it reads chunks of this size
_OPENING_CHUNKS = 2  # which are always read
_OPENINGS = (24, 256, 1024)  # words: about a title, an abstract and an introduction
_DOCUMENT_FEATURES = 14


class SpansGold(NamedTuple):
    """Entities count from 1, which leaves 0 for none."""

    fillers: Integers  # (strings, 3): a string's key, a role, and the entity that it names there
    mentions: Integers  # (mentions, 4): first word, width less 1, role, and bag
    """Of each bag, one mention is enough to find: see `multi_instance_loss`."""
    members: NDArray[np.bool_]  # (entities + 1, templates)
    types: NDArray[np.bool_]  # (templates, template types)
    lexicon_labels: Integers | None
    """None for a document that the lexicon has not counted."""


def spans_gold(
    document: Document, words: Words, widths: int, schema: Schema, omissions: Omissions
) -> SpansGold:
    """Fillers of a role that share a string are one entity, whatever templates they are in."""
    templates = document.templates or ()
    keys = words.string_keys(widths)
    present = set(keys.ravel().tolist()) - {NO_STRING}
    entity_of: dict[tuple[int, int], int] = {}
    memberships = []
    entities = 0
    unreachable = set()
    for number, template in enumerate(templates):
        for role, label in enumerate(schema.labels):
            for index in template.slots.get(label, ()):
                names = dict.fromkeys(m.name for m in document.entities[index].mentions)
                forms = [(key, role) for key in map(string_key, names) if key in present]
                if not forms:
                    unreachable |= {index} if names else set()
                    continue
                entity = next((entity_of[f] for f in forms if f in entity_of), entities + 1)
                entities = max(entities, entity)
                entity_of |= {form: entity for form in forms if form not in entity_of}
                memberships.append((entity, number))
    reason = f"no mention is a span of at most max_words ({widths}) whole words"
    omissions[f"entity(ies) could not be learnt: {reason}"] += len(unreachable)

    members = np.zeros((entities + 1, len(templates)), dtype=bool)
    members[tuple(_table(memberships, 2).T)] = True
    types = np.zeros((len(templates), len(schema.template_types)), dtype=bool)
    for row, template in zip(types, templates, strict=True):
        row[:] = [name in schema.types_of(template) for name in schema.template_types]
    fillers = _table([(key, role, entity) for (key, role), entity in entity_of.items()], 3)
    occurrences = (
        (first, width, role, entity)
        for key, role, entity in fillers.tolist()
        for first, width in np.argwhere(keys == key).tolist()
    )
    mentions = _table(_marked_mentions(document, words, widths, schema) or list(occurrences), 4)
    as_mention = np.column_stack([keys[mentions[:, 0], mentions[:, 1]], 1 + mentions[:, 2]])
    as_filler = fillers[:, :2] + [0, 1 + len(schema.labels)]
    return SpansGold(fillers, mentions, members, types, np.vstack([as_mention, as_filler]))


def _marked_mentions(document: Document, words: Words, widths: int, schema: Schema) -> list[Any]:
    """Where the data marks every mention of each type, each is a bag of its own."""
    roles = {label: role for role, label in enumerate(schema.labels)}
    rows: list[tuple[int, ...]] = []
    for (start, end), label, entity in gold_mentions(document, words):
        if entity is None and end - start <= widths and label in roles:
            rows.append((start, end - start - 1, roles[label], len(rows) + 1))
    return rows


def _table(rows: object, columns: int) -> Integers:
    return np.array(rows, dtype=np.int64).reshape(-1, columns)


class SpansExample(NamedTuple):
    text: TokenizedDocument
    gold: SpansGold | None
    kept: Integers
    """The words that the encoder reads, in order."""
    arguments: Integers | None = None
    """For events with anchors: see `events.gold.argument_table`."""

    def subsample(self, max_words: int, random: Random) -> "SpansExample":
        """Keep its opening and random chunks. The features still count the whole text."""
        chunks, wanted = (math.ceil(size / _CHUNK_WORDS) for size in (len(self.text), max_words))
        if chunks <= wanted:
            return self
        opening = min(_OPENING_CHUNKS, wanted - 1)
        chosen = [*range(opening), *random.sample(range(opening, chunks), wanted - opening)]
        return self._replace(kept=self.kept[np.isin(self.kept // _CHUNK_WORDS, chosen)])

    def kept_subwords(self) -> tuple[Integers, Integers]:
        """Their ids, and (kept words, 2): each word's first and last subword among them."""
        ids = np.array(self.text.subwords.ids)
        ends = self.text.word_subwords[self.kept]
        opened = np.bincount(ends[:, 0], minlength=len(ids) + 1)
        is_kept = (opened - np.bincount(ends[:, 1] + 1, minlength=len(ids) + 1)).cumsum() > 0
        return ids[is_kept[:-1]], is_kept.cumsum()[ends] - 1


class SpansBatch(NamedTuple):
    """Only the kept words. Strings count from 1; 0 is no span, and pads."""

    word_subwords: Tensor  # (documents, words, 2): first and last subword
    word_positions: Tensor  # (documents, words): in the whole text
    word_keys: Tensor  # (documents, words): 0 for punctuation
    initials: Tensor  # (documents, words, widths): a hash of the span's first letters
    letters: Tensor  # (documents, words): the same hash of the word's own letters
    string_of: Tensor  # (documents, words, widths)
    features: Tensor  # (documents, words, widths, features)
    bags: Tensor  # (documents, words, widths, roles): the gold mention's bag, or 0
    fills: Tensor  # (documents, words, widths, roles): the gold entity of its string, or 0
    members: Tensor  # (documents, entities + 1, templates)
    types: Tensor  # (documents, templates, template types)


def collate_spans(
    examples: Sequence[SpansExample], lexicon: Lexicon, widths: int, schema: Schema
) -> SpansBatch:
    by_example = (_arrays(example, lexicon, widths, schema) for example in examples)
    return SpansBatch(*map(pad_and_stack, zip(*by_example, strict=True)))


def _arrays(example: SpansExample, lexicon: Lexicon, widths: int, schema: Schema) -> list[Any]:
    words, gold, kept = example.text.words, example.gold, example.kept
    found = string_features(words, widths, lexicon, gold.lexicon_labels if gold else None)
    is_span = by_width(kept + 1, widths) == (kept + 1)[:, None] + np.arange(widths)
    kept_strings = np.append(-1, np.where(is_span, found.string_of[kept], -1))
    string_ids = np.unique(kept_strings, return_inverse=True)[1][1:].reshape(is_span.shape)

    bags = np.zeros((len(words), widths, len(schema.labels)), dtype=np.int32)
    fills = np.zeros((len(found.strings), len(schema.labels)), dtype=np.int32)
    if gold is not None:
        bags[tuple(gold.mentions[:, :3].T)] = gold.mentions[:, 3]
        keys, roles, entities = gold.fillers.T
        fills[found.strings.searchsorted(keys), roles] = entities
    strings = [words.strings[word] for word in kept.tolist()]
    is_word = np.array([word[0].isalnum() for word in strings])
    return [
        example.kept_subwords()[1],
        kept,
        words.keys[kept] * is_word,
        *_acronym_hashes(strings, is_word, widths),
        string_ids,
        span_features(found)[kept],
        bags[kept] * is_span[..., None],
        fills[found.string_of[kept]] * is_span[..., None],
        gold.members if gold else np.zeros((1, 0), dtype=bool),
        gold.types if gold else np.zeros((0, len(schema.template_types)), dtype=bool),
    ]


def _acronym_hashes(words: Sequence[str], is_word: Any, widths: int) -> tuple[Any, Any]:
    """Sums of letters' keys, which are equal where a word is made of a span's initials."""
    letters = {word: sum(word_key(letter) >> 32 for letter in word) for word in set(words)}
    initials = np.array([word_key(word[0]) >> 32 for word in words]) * is_word
    return by_width(initials, widths).cumsum(axis=1), np.array([letters[word] for word in words])


def pad_and_stack(arrays: Sequence[Any]) -> Tensor:
    shape = np.max([array.shape for array in arrays], axis=0)
    stacked = np.zeros((len(arrays), *shape), dtype=arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)


def feature_count(roles: int) -> int:
    return _DOCUMENT_FEATURES + SHAPE_FEATURES + 2 + 3 * roles


def span_features(found: StringFeatures) -> Floats:
    """(words, widths, features): what a window cannot see of a span."""
    columns = np.broadcast_arrays(*_document_features(found.string_of, len(found.strings)))
    in_document = np.stack(columns, axis=2, dtype=np.float32)
    return np.dstack([in_document, found.shapes, found.frequencies[found.string_of]])


def _document_features(string_of: Integers, strings: int) -> list[Any]:
    """How often and where each span's string occurs in the whole text."""
    length = len(string_of)
    flat = string_of.ravel()
    position = np.broadcast_to(np.arange(length)[:, None], string_of.shape)

    def total(values: Any) -> Any:
        return np.bincount(flat, np.ravel(values), strings)[string_of]

    count = total(np.ones(position.shape))
    first, last = np.full(strings, length), np.zeros(strings, dtype=np.int64)
    np.minimum.at(first, flat, position.ravel())
    np.maximum.at(last, flat, position.ravel())
    # A string that always comes with the same next word is probably only part of a name.
    with_next = np.pad(count[:, 1:], ((0, 0), (0, 1)))
    with_previous = np.pad(count[:-1, 1:], ((1, 0), (0, 1)))
    return [
        np.log(count) / 2,
        count == 1,
        np.log(length) / 8,
        position / length,
        position == first[string_of],
        np.log1p(first[string_of]) / 4,
        last[string_of] / length,
        total(position) / count / length,
        *(np.log1p(total(position < opening)) for opening in _OPENINGS),
        np.log1p(total(position > 0.6 * length)) / 2,
        (with_next - 1).clip(min=0) / count,
        (with_previous - 1).clip(min=0) / count,
    ]
