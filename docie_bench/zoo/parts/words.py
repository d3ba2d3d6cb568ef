"""A text's spans as a grid of (first word, width), each with a key for its string."""

import hashlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from docie_bench.text import word_spans

Integers = NDArray[np.int64]
Floats = NDArray[np.float32]

NO_STRING = 0
"""The key of a span that would run past the end of the text."""

_MULTIPLIER = 1_000_000_007


@lru_cache(maxsize=2**16)
def word_key(word: str) -> int:
    """The same in any letter case. Saved models hold these keys, so the rule can never change."""
    digest = hashlib.blake2b(word.casefold().encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def by_width(values: NDArray[np.generic], widths: int) -> NDArray[np.generic]:
    """(words, ...) to (words, widths, ...): the value of each span's last word; 0 past the end."""
    padded = np.concatenate([values, np.zeros((widths, *values.shape[1:]), values.dtype)])
    return padded[np.arange(len(values))[:, None] + np.arange(widths)]


class Words:
    def __init__(self, text: str) -> None:
        spans = word_spans(text)
        self.spelled = [text[start:end] for start, end in spans]
        self.starts, self.ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        self.keys = np.array([word_key(word) for word in self.spelled], dtype=np.int64)

    def __len__(self) -> int:
        return len(self.keys)

    def string_keys(self, widths: int) -> Integers:
        """(words, widths). Spans with the same words have the same key."""
        keys = by_width(self.keys, widths).astype(np.int64)
        for width in range(1, widths):
            keys[:, width] += keys[:, width - 1] * _MULTIPLIER  # wraps around, as a hash may
        keys[np.arange(len(self))[:, None] + np.arange(widths) >= len(self)] = NO_STRING
        return keys

    def covering(self, start: int, end: int) -> tuple[int, int]:
        """The first word that these characters touch, and how many they touch."""
        first = int(self.ends.searchsorted(start, "right"))
        return first, int(self.starts.searchsorted(end)) - first


def string_key(name: str) -> int:
    words = Words(name)
    return int(words.string_keys(len(words))[0, -1]) if len(words) else NO_STRING
