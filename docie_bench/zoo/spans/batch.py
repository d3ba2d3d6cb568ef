"""A document as an example, and examples as padded tensors."""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from docie_bench.zoo.parts.pieces import Pieces
from docie_bench.zoo.parts.worded import word_pieces
from docie_bench.zoo.parts.words import Integers, Words, by_width, word_key
from docie_bench.zoo.spans.features import describe
from docie_bench.zoo.spans.gold import Gold
from docie_bench.zoo.spans.lexicon import Lexicon

_STRETCH = 96  # words in a row, where training reads only part of a document
_SHARED_OPENING = 2  # stretches at its start, which are always read


class Example(NamedTuple):
    pieces: Pieces
    words: Words
    gold: Gold | None
    read: Integers
    """The words that the encoder reads, in order."""

    def in_part(self, most_words: int, random: Random) -> "Example":
        """Its opening and stretches drawn at random. The features still count the whole text."""
        stretches, wanted = -(-len(self.words) // _STRETCH), -(-most_words // _STRETCH)
        if stretches <= wanted:
            return self
        opening = min(_SHARED_OPENING, wanted - 1)
        chosen = [*range(opening), *random.sample(range(opening, stretches), wanted - opening)]
        return self._replace(read=self.read[np.isin(self.read // _STRETCH, chosen)])

    def piece_ids(self) -> tuple[Integers, Integers]:
        """The pieces that are read, and (words, 2): each word's first and last among them."""
        last_piece, ends = len(self.pieces.ids) - 1, word_pieces(self.words, self.pieces)[self.read]
        opened = np.bincount(ends[:, 0], minlength=last_piece + 2)
        is_read = (opened - np.bincount(ends[:, 1] + 1, minlength=last_piece + 2)).cumsum() > 0
        return np.array(self.pieces.ids)[is_read[:-1]], is_read.cumsum()[ends] - 1


class Batch(NamedTuple):
    """Words are those that are read. Strings count from 1; 0 is no span, and pads."""

    word_pieces: Tensor  # (documents, words, 2): first and last piece
    word_places: Tensor  # (documents, words): position in the whole text
    word_keys: Tensor  # (documents, words): 0 for punctuation
    initials: Tensor  # (documents, words, widths): as a number, of the span's first letters
    letters: Tensor  # (documents, words): likewise, of the word's own letters
    string_of: Tensor  # (documents, words, widths)
    features: Tensor  # (documents, words, widths, features)
    groups: Tensor  # (documents, words, widths, roles): the gold mention's group, or 0
    fills: Tensor  # (documents, words, widths, roles): the gold entity of its string, or 0
    members: Tensor  # (documents, entities + 1, templates)
    types: Tensor  # (documents, templates, template types)


def collate(examples: Sequence[Example], lexicon: Lexicon, widths: int, types: int) -> Batch:
    columns = zip(*(_arrays(example, lexicon, widths, types) for example in examples), strict=True)
    return Batch(*map(_stacked, columns))


def _arrays(example: Example, lexicon: Lexicon, widths: int, types: int) -> list[Any]:
    words, gold, read = example.words, example.gold, example.read
    strings, string_of, features = describe(words, widths, lexicon, gold)
    is_span = by_width(read + 1, widths) == (read + 1)[:, None] + np.arange(widths)
    numbers = np.unique(np.append(-1, np.where(is_span, string_of[read], -1)), return_inverse=True)

    roles = lexicon.counts.shape[1] // 2
    groups = np.zeros((len(words), widths, roles), dtype=np.int32)
    fills = np.zeros((len(strings), roles), dtype=np.int32)
    members, template_types = np.zeros((1, 0), dtype=bool), np.zeros((0, types), dtype=bool)
    if gold is not None:
        groups[tuple(gold.mentions[:, :3].T)] = gold.mentions[:, 3]
        fills[strings.searchsorted(gold.fillers[:, 0]), gold.fillers[:, 1]] = gold.fillers[:, 2]
        members, template_types = gold.members, gold.types
    spelled = [words.spelled[place] for place in read.tolist()]
    is_word = np.array([word[0].isalnum() for word in spelled])
    return [
        example.piece_ids()[1],
        read,
        words.keys[read] * is_word,
        *_abbreviations(spelled, is_word, widths),
        numbers[1][1:].reshape(is_span.shape),
        features[read],
        groups[read] * is_span[..., None],
        fills[string_of[read]] * is_span[..., None],
        members,
        template_types,
    ]


def _abbreviations(spelled: Sequence[str], is_word: Any, widths: int) -> tuple[Any, Any]:
    """Sums of letters' keys, which are equal where a word is made of a span's initials."""
    letters = {word: sum(word_key(letter) >> 32 for letter in word) for word in set(spelled)}
    initials = np.array([word_key(word[0]) >> 32 for word in spelled]) * is_word
    return by_width(initials, widths).cumsum(axis=1), np.array([letters[w] for w in spelled])


def _stacked(arrays: Sequence[Any]) -> Tensor:
    shape = np.max([array.shape for array in arrays], axis=0)
    stacked = np.zeros((len(arrays), *shape), dtype=arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)
