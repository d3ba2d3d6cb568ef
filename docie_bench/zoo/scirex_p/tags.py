"""BIOUL tags. 0 is outside, and type t has 4t + 1 to 4t + 4: begin, inside, last and unit."""

from collections.abc import Iterable

import numpy as np

from docie_bench.zoo.parts.words import Integers

_BEGIN, _INSIDE, _LAST, _UNIT = range(4)


def legal_transitions(types: int) -> list[list[bool]]:
    """From each tag to each, and last of all from the start and to the stop."""
    outside = -1, _UNIT
    states = [outside, *((kind, part) for kind in range(types) for part in range(4)), outside]
    return [
        [
            kind == next_kind and next_part in (_INSIDE, _LAST)
            if part in (_BEGIN, _INSIDE)
            else next_part in (_BEGIN, _UNIT)
            for next_kind, next_part in states
        ]
        for kind, part in states
    ]


def tags_of(mentions: Iterable[Iterable[int]], words: int) -> Integers:
    """From mentions that do not overlap: start, end, type."""
    tags = np.zeros(words, dtype=np.int64)
    for start, end, kind in mentions:
        parts = [_BEGIN, *[_INSIDE] * (end - start - 2), _LAST] if end - start > 1 else [_UNIT]
        tags[start:end] = np.add(parts, 4 * kind + 1)
    return tags


def mentions_in(tags: Integers) -> Integers:
    """The reverse, for legal tags."""
    kinds, parts = np.divmod(tags - 1, 4)
    starts, lasts = (
        np.flatnonzero((tags > 0) & np.isin(parts, (p, _UNIT))) for p in (_BEGIN, _LAST)
    )
    return np.stack([starts, lasts + 1, kinds[starts]], axis=1)
