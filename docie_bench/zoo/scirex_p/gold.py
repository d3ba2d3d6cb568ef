"""What SciREX-P learns from: mentions, salient entities, tuples, and pairs of strings."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from random import Random
from typing import NamedTuple

import numpy as np

from docie_bench.documents import Document, Schema, Span
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Integers

String = tuple[int, str]
"""A type, and a mention's text."""

_PAIRS_OF_EACH_KIND = 50


class Gold(NamedTuple):
    mentions: Integers
    """(mentions, 3): start, end and type. They are sorted, and do not overlap."""
    entities: list[frozenset[int]]
    """For each mention, the entities that it names or names a part of."""
    clusters: list[list[int]]
    """For each role, the entities that fill it."""
    tuples: set[tuple[int, ...]]

    def string_pairs(self, text: Worded, random: Random) -> list[tuple[String, String, bool]]:
        """Of one type, and as many that corefer as do not."""
        strings: dict[String, frozenset[int]] = {}
        for (start, end, kind), entities in zip(self.mentions.tolist(), self.entities, strict=True):
            string = kind, text.text_of((start, end))
            strings[string] = strings.get(string, frozenset()) | entities
        pairs: dict[bool, list[tuple[String, String, bool]]] = {True: [], False: []}
        for a, b in combinations_with_replacement(strings, 2):
            if a[0] == b[0] and (strings[a] or strings[b]):
                is_same = not strings[a].isdisjoint(strings[b])
                pairs[is_same].append((a, b, is_same))
        count = min(_PAIRS_OF_EACH_KIND, *map(len, pairs.values()))
        return [pair for kind in pairs.values() for pair in random.sample(kind, count)]


def read_gold(
    document: Document,
    text: Worded,
    segments: Sequence[Span],
    schema: Schema,
    omissions: Counter[str],
) -> Gold:
    roles = {label: role for role, label in enumerate(schema.labels)}
    marked = [*document.mentions, *(m for entity in document.entities for m in entity.mentions)]
    spans = dict(zip(marked, text.spans_of(document, marked), strict=True))
    types = {span: roles[m.type] for m, span in spans.items() if span and m.type in roles}
    borders, kept = {end for _, end in segments}, list[Span]()
    for start, end in sorted(types):
        if (not kept or kept[-1][1] <= start) and borders.isdisjoint(range(start + 1, end)):
            kept.append((start, end))
    omissions["mentions that overlap another, or lie across segments"] += len(types) - len(kept)

    templates = [t for t in document.templates or () if all(map(t.slots.get, roles))]
    tuples = {tuple(template.slots[role][0] for role in roles) for template in templates}
    owners: dict[Span | None, set[int]] = {}
    for position in {position for members in tuples for position in members}:
        for part in (position, *document.entities[position].parts):
            for mention in document.entities[part].mentions:
                owners.setdefault(spans[mention], set()).add(position)
    entities = [frozenset(owners.get(span, ())) for span in kept]
    named = frozenset[int]().union(*entities)
    clusters = [sorted({members[role] for members in tuples} & named) for role in roles.values()]
    mentions = np.array([(*span, types[span]) for span in kept], dtype=np.int64).reshape(-1, 3)
    return Gold(mentions, entities, clusters, tuples)
