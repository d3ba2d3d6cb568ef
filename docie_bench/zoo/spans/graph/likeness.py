"""What two mentions' spelling and places say of them. No feature grows with a text's length."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Floats, Integers, word_key

SPELLING_FEATURES, PLACE_FEATURES = 10, 8

_WORDS = 8  # of a mention, that are compared
_TRIGRAM_BITS = 128


class Names:
    def __init__(self, text: Worded, spans: Integers) -> None:
        self._spans, self._sentences = spans, text.sentence_of(spans[:, 0])
        spelled = [text.words.spelled[start:end] for start, end in spans.tolist()]
        words = [[word for word in name if word[0].isalnum()] or name for name in spelled]
        self._words = np.zeros((len(spans), _WORDS), dtype=np.int64)
        self._trigrams = np.zeros((len(spans), _TRIGRAM_BITS), dtype=bool)
        keys = []
        for row, name in enumerate(words):
            self._words[row, : len(name[:_WORDS])] = list(map(word_key, name[:_WORDS]))
            letters = "".join(name).casefold()
            trigrams = (f" {letters} "[first : first + 3] for first in range(len(letters)))
            self._trigrams[row, [_code(trigram) % _TRIGRAM_BITS for trigram in trigrams]] = True
            capitals = "".join(word[0] for word in name if not word[0].islower())
            initials = capitals if len(capitals) > 1 else "".join(word[0] for word in name)
            forms = letters, initials, letters[0], name[-1]
            keys.append([*map(word_key, forms), _code(" ".join(name))])
        columns = np.array(keys, dtype=np.int64).reshape(-1, 5).T
        self._letters, self._initials, self._first_letter, self._last_word, self._exact = columns

    def handles(self, mention: int) -> Iterator[int]:
        """Keys that another mention of its entity is likely to share."""
        yield from (int(self._letters[mention]), int(self._initials[mention]))
        yield from filter(None, self._words[mention].tolist())

    def spelling(self, first: Integers, second: Integers) -> Floats:
        """(..., features), of which the first says that they are the same string."""
        ours, theirs = self._words[first], self._words[second]
        is_same = (ours[..., None] == theirs[..., None, :]) & (ours != 0)[..., None]
        trigrams = self._trigrams[first], self._trigrams[second]
        shared = (trigrams[0] & trigrams[1]).sum(axis=-1)
        same = (self._letters, self._exact, self._first_letter, self._last_word, self._words[:, 0])
        return _stacked(
            *(keys[first] == keys[second] for keys in same),
            is_same.any(axis=-1).sum(axis=-1) / (ours != 0).sum(axis=-1),
            is_same.any(axis=-2).sum(axis=-1) / (theirs != 0).sum(axis=-1),
            (self._initials[first] == self._letters[second])
            | (self._initials[second] == self._letters[first]),
            *(shared / found.sum(axis=-1) for found in trigrams),
        )

    def places(self, earlier: Integers, later: Integers) -> Floats:
        words = (self._spans[later, 0] - self._spans[earlier, 1]).clip(min=0)
        mentions = (later - earlier - 1).clip(min=0)
        sentences = self._sentences[later] - self._sentences[earlier]
        return _stacked(
            *(np.exp(-words / scale) for scale in (2, 8, 32, 128)),
            *(np.exp(-mentions / scale) for scale in (1, 4)),
            sentences == 0,
            sentences == 1,
        )


def _code(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _stacked(*columns: Any) -> Floats:
    return 2 * np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)
