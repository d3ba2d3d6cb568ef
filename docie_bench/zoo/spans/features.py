"""What a window cannot see of a span: its string in the whole text and in the training split."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docie_bench.zoo.parts.words import NO_STRING, Floats, Integers, Words, by_width
from docie_bench.zoo.spans.gold import Gold
from docie_bench.zoo.spans.lexicon import Lexicon

_OPENINGS = (24, 256, 1024)  # words: about a title, an abstract and an introduction


def feature_count(roles: int) -> int:
    return 22 + 3 * roles


def local_feature_count(roles: int) -> int:
    return 8 + roles


class Described(NamedTuple):
    strings: Integers
    """The document's distinct keys, sorted."""
    string_of: Integers
    """(words, widths): into `strings`."""
    features: Floats
    """(words, widths, features), each of the order of 1."""


def describe(words: Words, widths: int, lexicon: Lexicon, gold: Gold | None) -> Described:
    strings, string_of, counts, spelling = _looked_up(words, widths, lexicon, gold)
    columns = [*_in_document(string_of, len(strings)), *spelling]
    features = np.stack(np.broadcast_arrays(*columns), axis=2, dtype=np.float32)
    return Described(strings, string_of, np.dstack([features, _in_training(counts)[string_of]]))


def describe_locally(words: Words, widths: int, lexicon: Lexicon, gold: Gold | None) -> Floats:
    """Without what depends on the rest of the text, and without fillers."""
    _, string_of, counts, spelling = _looked_up(words, widths, lexicon, gold)
    as_mention = _in_training(counts)[:, : 2 + counts.shape[1] // 2]
    return np.dstack([np.stack(spelling, axis=2, dtype=np.float32), as_mention[string_of]])


def _looked_up(
    words: Words, widths: int, lexicon: Lexicon, gold: Gold | None
) -> tuple[Integers, Integers, Floats, list[Any]]:
    keys = words.string_keys(widths)
    strings = np.union1d(keys, [NO_STRING])
    string_of = strings.searchsorted(keys)
    counts = lexicon.look_up(strings, keys, gold)
    documents = counts[strings == NO_STRING, 0]
    rarity = np.log((documents + 1) / (counts[string_of[:, 0], 0] + 1)) / 5
    return strings, string_of, counts, _spelling(words, rarity, widths)


def _in_document(string_of: Integers, strings: int) -> list[Any]:
    length, flat = len(string_of), string_of.ravel()
    place = np.broadcast_to(np.arange(length)[:, None], string_of.shape)

    def total(values: Any) -> Any:
        return np.bincount(flat, np.ravel(values), strings)[string_of]

    count = total(np.ones(place.shape))
    first, last = np.full(strings, length), np.zeros(strings, dtype=np.int64)
    np.minimum.at(first, flat, place.ravel())
    np.maximum.at(last, flat, place.ravel())
    # A string that always comes with the same next word is probably only part of a name.
    with_next = np.pad(count[:, 1:], ((0, 0), (0, 1)))
    with_previous = np.pad(count[:-1, 1:], ((1, 0), (0, 1)))
    return [
        np.log(count) / 2,
        count == 1,
        np.log(length) / 8,
        place / length,
        place == first[string_of],
        np.log1p(first[string_of]) / 4,
        last[string_of] / length,
        total(place) / count / length,
        *(np.log1p(total(place < opening)) for opening in _OPENINGS),
        np.log1p(total(place > 0.6 * length)) / 2,
        (with_next - 1).clip(min=0) / count,
        (with_previous - 1).clip(min=0) / count,
    ]


def word_shapes(words: Words) -> NDArray[np.bool_]:
    shapes = {
        word: (word[0].isupper(), word[1:] != word[1:].lower(), word[-1].isdigit(), word.isalnum())
        for word in set(words.spelled)
    }
    return np.array([shapes[word] for word in words.spelled])


def _spelling(words: Words, rarity: Floats, widths: int) -> list[Any]:
    of_last: Any = by_width(np.column_stack([word_shapes(words), rarity]), widths)
    means = of_last.cumsum(axis=1) / np.arange(1, widths + 1)[:, None]
    return [*np.moveaxis(means, 2, 0), np.maximum.accumulate(of_last[..., -1], axis=1)]


def _in_training(counts: Floats) -> Floats:
    as_mention, as_filler = np.split(counts[:, 1:], 2, axis=1)
    # Only mentions are kept, so any other string's count would show that this document marks it.
    is_known = as_mention.any(axis=1, keepdims=True)
    seen = counts[:, :1] * is_known
    rates = np.sqrt(counts[:, 1:] / (seen + 1)) * 2
    return np.hstack([is_known, np.log1p(seen) / 3, rates, np.log1p(as_filler) / 2])
