"""From mentions, clusters and their chances to a document's entities and tuples."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from docie_bench.documents import Document, Entity, Mention, Schema
from docie_bench.tasks import task_of
from docie_bench.zoo.parts.assembly import Proposal, assemble
from docie_bench.zoo.parts.words import Floats, Integers


class Cluster(NamedTuple):
    members: Integers
    """Positions among the mentions, from the most salient."""
    salience: float


class Found(NamedTuple):
    mentions: list[Mention]
    clusters: list[list[Cluster]]
    """For each role, from the most salient."""
    tuples: Floats
    """Chances, with an axis for each role's first clusters."""


def by_role(
    clusters: Integers, kinds: Integers, salience: Floats, roles: int
) -> list[list[Cluster]]:
    """A cluster has its mentions' commonest type, and their highest salience."""
    found: list[list[Cluster]] = [[] for _ in range(roles)]
    order = np.argsort(-salience, kind="stable")
    for number in dict.fromkeys(clusters[order].tolist()):
        members = order[clusters[order] == number]
        role = np.bincount(kinds[members]).argmax()
        found[role].append(Cluster(members, float(salience[members[0]])))
    return found


def decode(
    document: Document,
    found: Found,
    schema: Schema,
    thresholds: Mapping[str, float],
    omissions: Counter[str],
) -> Document:
    """Tuples of a smaller arity are the projections of the whole ones."""
    every_mention = task_of(schema).wants_every_mention

    def entity(cluster: Cluster, role: str) -> Entity:
        """Metrics by text take one mention for an entity."""
        members = np.sort(cluster.members) if every_mention else cluster.members[:1]
        mentions = tuple(replace(found.mentions[member], type=role) for member in members)
        return Entity(mentions, confidence=round(cluster.salience, 4))

    salient = [
        [entity(c, role) for c in clusters if c.salience >= thresholds.get("salience", 0.5)]
        for role, clusters in zip(schema.labels, found.clusters, strict=True)
    ]
    chances = found.tuples[tuple(slice(len(entities)) for entities in salient)]
    surplus = sum(map(len, salient)) - sum(chances.shape)
    omissions["salient clusters beyond max_clusters, which are in no tuple"] += surplus
    proposals = []
    for roles in combinations(range(len(salient)), schema.arity):
        best = chances.max(axis=tuple(set(range(len(salient))).difference(roles)), initial=0)
        candidates = product(*(salient[role][: chances.shape[role]] for role in roles))
        proposals += [
            Proposal(members, confidence=round(chance, 4))
            for members, chance in zip(candidates, best.ravel().tolist(), strict=True)
            if chance >= thresholds.get("relation", 0.5)
        ]
    if not every_mention:
        return assemble(document, proposals, schema, omissions)
    clusters = [entity for entities in salient for entity in entities]
    document = replace(document, mentions=tuple(found.mentions))
    return assemble(document, proposals, schema, omissions, clusters)
