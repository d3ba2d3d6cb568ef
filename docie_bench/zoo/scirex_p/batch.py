"""A chunk, which is some segments in a row, as positions of its words, mentions and tuples."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from docie_bench.documents import Span
from docie_bench.zoo.parts.batching import runs
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Integers

COUNTED_IN = {
    "ends": "tags",
    "inner_words": "tags",
    "inner_owners": "ends",
    "cell_mentions": "ends",
    "cell_owners": "cell_roles",
    "views": "cell_roles",
    "view_tuples": "tuple_labels",
}
_DATA = {"dataset", "corpus", "corpora"}
_CUES = ({"abstract"}, {"introduction"}, _DATA, _DATA | {"experiment", "evaluate", "evaluation"})


def feature_count(roles: int) -> int:
    return 2 + roles + len(_CUES)


class Chunk(NamedTuple):
    text: Worded
    segments: list[Span]

    @property
    def span(self) -> Span:
        return self.segments[0][0], self.segments[-1][1]

    def holds(self, mentions: Integers) -> Integers:
        """The positions of those that start in it, among all of a text's."""
        return np.arange(*mentions[:, 0].searchsorted(self.span))


def mention_arrays(chunk: Chunk, mentions: Integers, roles: int) -> dict[str, Any]:
    """mentions: (mentions, 3), of start, end and type."""
    text, (starts, ends, kinds) = chunk.text, mentions.T
    features = np.zeros((len(mentions), feature_count(roles)), dtype=np.float32)
    features[:, 0] = (starts + ends) / 2 / len(text)
    features[np.arange(len(mentions)), 1 + kinds] = 1
    sentences, sentence_of = np.unique(text.sentence_of(starts), return_inverse=True)
    flags = np.zeros((len(sentences), 1 + len(_CUES)))
    for row, number in zip(flags, sentences, strict=True):
        words = text.text_of((text.borders[number], text.borders[number + 1])).split()
        row[0] = words[1:2] == [":"]  # as SciREX opens a section: "subsection : Results"
        row[1:] = [not cue.isdisjoint(words) for cue in _CUES]
    features[:, 1 + roles :] = flags[sentence_of]
    inner_words, inner_owners = runs(starts, ends)
    return {
        "ends": np.stack([starts, ends - 1], axis=1) - chunk.span[0],
        "inner_words": inner_words - chunk.span[0],
        "inner_owners": inner_owners,
        "features": features,
    }


def tuple_arrays(
    chunk: Chunk, mentions: Integers, clusters: Sequence[Sequence[Integers]]
) -> dict[str, Any]:
    """clusters: for each role, its clusters as positions in `mentions`.

    A cell is a cluster in a segment, and a view a tuple in one. Tuples are in `product`'s order.
    """
    count, every = len(chunk.segments), [members for role in clusters for members in role]
    segment_of = (
        np.searchsorted([start for start, _ in chunk.segments], mentions[:, 0], "right") - 1
    )
    cell_mentions = np.concatenate([*every, np.zeros(0, dtype=np.int64)])
    owners = np.repeat(np.arange(len(every)), list(map(len, every)))
    sizes = np.array(list(map(len, clusters)))
    tuples = np.array([*product(*map(range, sizes))], dtype=np.int64).reshape(-1, len(sizes))
    views = (tuples + sizes.cumsum() - sizes)[:, None] * count + np.arange(count)[:, None]
    return {
        "cell_mentions": cell_mentions,
        "cell_owners": owners * count + segment_of[cell_mentions],
        "cell_roles": np.repeat(np.arange(len(sizes)), sizes * count),
        "views": views.reshape(-1, len(sizes)),
        "view_tuples": np.repeat(np.arange(len(tuples)), count),
        "tuple_labels": np.zeros(len(tuples), dtype=np.float32),
    }
