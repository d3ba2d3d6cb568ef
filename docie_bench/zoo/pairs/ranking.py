"""Between relations and class scores for pairs of entities, however a model reads the text."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from docie_bench.documents import Entity, Mention, Relation, Schema, Span
from docie_bench.zoo.parts.words import Floats, Integers

THRESHOLD = 0
"""The class that a relation has to outscore. Relations are classes 1 and up."""
_LEAST_CONFIDENCE = 0.01  # of a candidate below the threshold


class Ranked(NamedTuple):
    """Each pair's best relations, and by how much they outscore the threshold class."""

    pairs: Integers  # (pairs, 2)
    labels: Integers  # (pairs, max_labels): positions among the labels
    margins: Floats  # (pairs, max_labels)


class Pairing:
    """Which entities the schema lets be related. A type of None is an entity with no position."""

    def __init__(self, schema: Schema, types: Sequence[str | None]) -> None:
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(types))}
        self._types = np.array([numbers[kind] for kind in types], dtype=np.int64)
        typed = [None if k is None else Entity((Mention("", None, 0, k),)) for k in numbers]
        allowed = [[bool(h and t and schema.allows(h, t)) for t in typed] for h in typed]
        self._allowed = np.array(allowed, dtype=bool).reshape(len(typed), len(typed))

    def allows(self, pairs: Integers) -> NDArray[np.bool_]:
        return self._allowed[tuple(self._types[pairs].T)]

    def allows_either_way(self, links: Integers) -> NDArray[np.bool_]:
        return self.allows(links) | self.allows(links[:, ::-1])

    def ordered(self, links: Integers | None = None) -> Integers:
        """(pairs, 2), sorted: each direction that is allowed of these links, or of all."""
        if links is None:
            links = np.stack(np.triu_indices(len(self._types), 1), axis=1)
        pairs = np.concatenate([links, links[:, ::-1]])
        pairs = pairs[self.allows(pairs)]
        return pairs[np.lexsort(pairs.T[::-1])]

    def count_links(self) -> int:
        either, sizes = self._allowed | self._allowed.T, np.bincount(self._types)
        return int(sizes @ either @ sizes - sizes @ either.diagonal()) // 2 if len(sizes) else 0


class RelationCodec:
    def __init__(self, schema: Schema, max_labels: int) -> None:
        self.schema = schema
        self.max_labels = max_labels
        self.labels = list(schema.labels)
        self._classes = {label: number for number, label in enumerate(self.labels, start=1)}

    def facts(
        self,
        relations: Iterable[Relation],
        pairs: Integers,
        pairing: Pairing,
        placed: Container[int],
        omissions: Counter[str],
    ) -> Integers:
        """(facts, 2): row of `pairs`, class. `placed` are the entities that have a position."""
        triples = {(r.head, r.tail, r.label) for r in relations}
        rows = {(h, t): row for row, (h, t) in enumerate(pairs.tolist() if triples else ())}
        classes: dict[Span, set[int]] = {}
        for head, tail, label in triples:
            if label not in self._classes:
                omissions["relations with a label that the model lacks"] += 1
            elif head == tail:
                omissions["relations of an entity with itself"] += 1
            elif head not in placed or tail not in placed:
                omissions["relations of an entity with no position in the text"] += 1
            elif (head, tail) in rows:
                ends = (head, tail) if self.schema.directed or head < tail else (tail, head)
                classes.setdefault(ends, set()).add(self._classes[label])
            elif pairing.allows(np.array([[head, tail]])).all():
                omissions["relations in pairs that were not scored"] += 1
            else:
                omissions["relations between types that the benchmark does not pair"] += 1
        if surplus := sum(max(0, len(found) - self.max_labels) for found in classes.values()):
            omissions["relations beyond max_labels for their pair"] += surplus
        if not self.schema.directed:
            classes |= {(tail, head): found for (head, tail), found in classes.items()}
        facts = sorted((rows[ends], number) for ends, found in classes.items() for number in found)
        return np.array(facts, dtype=np.int64).reshape(-1, 2)

    def rank(self, pairs: Integers, logits: Tensor) -> Ranked:
        """pairs: sorted. logits: (pairs, classes)."""
        if not self.schema.directed:
            mirrored = np.lexsort((pairs[:, 0], pairs[:, 1]))
            is_kept = pairs[:, 0] < pairs[:, 1]
            logits = (logits + logits[mirrored])[torch.from_numpy(is_kept)] / 2
            pairs = pairs[is_kept]
        margins = logits[:, 1:] - logits[:, THRESHOLD, None]
        margins, labels = margins.topk(min(self.max_labels, margins.shape[1]))
        return Ranked(pairs, labels.numpy(), margins.numpy())

    def decode(self, ranked: Ranked, shift: float = 0, candidates: bool = False) -> list[Relation]:
        """The relations whose margin is above `shift`, where confidence is a half."""
        margins = torch.from_numpy(ranked.margins) - shift
        confidences = margins.sigmoid()
        # Rounding must not lift a candidate to the threshold.
        confidences = confidences.where(margins > 0, confidences.clamp_max(0.4999))
        is_kept = confidences >= _LEAST_CONFIDENCE if candidates else margins > 0
        at = is_kept.numpy().nonzero()
        found = zip(
            ranked.pairs[at[0]].tolist(),
            ranked.labels[at].tolist(),
            confidences[is_kept].tolist(),
            strict=True,
        )
        return [
            Relation(head, tail, self.labels[label], confidence=round(confidence, 4))
            for (head, tail), label, confidence in sorted(found)
        ]
