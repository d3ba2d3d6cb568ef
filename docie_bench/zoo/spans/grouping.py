"""From a document's candidate strings to entities."""

from typing import NamedTuple

import numpy as np

from docie_bench.zoo.parts.words import Floats, Integers, Words


class Chances(NamedTuple):
    """The network's probabilities for one document."""

    spans: Integers
    """(candidates, 2): the first word and the width less 1 of each one's likeliest span."""
    roles: Floats
    """(candidates, roles)"""
    types: Floats
    """(candidates, template types)"""
    same_entity: Floats
    same_template: Floats
    document_types: Floats
    mentions: Integers
    """(mentions, 4): first word, width less 1, role, and candidate or -1, of likely mentions."""


class Group(NamedTuple):
    """An entity in a role."""

    role: int
    chance: float
    candidates: list[int]
    """Its likeliest string, then those that contain it."""


def group_candidates(chances: Chances, words: Words, least: float, joining: float) -> list[Group]:
    """Likeliest first, each string starts an entity, unless it repeats one of its role."""
    places = [range(first, first + width + 1) for first, width in chances.spans.tolist()]
    texts = [f" {' '.join(words.spelled[p.start : p.stop]).casefold()} " for p in places]

    def repeats(a: int, b: int) -> bool:
        overlaps = places[a].start < places[b].stop and places[b].start < places[a].stop
        is_nested = texts[a] in texts[b] or texts[b] in texts[a]
        return overlaps or is_nested or chances.same_entity[a, b] > joining

    groups: list[Group] = []
    for place in np.argsort(-chances.roles, axis=None, kind="stable").tolist():
        candidate, role = divmod(place, chances.roles.shape[1])
        chance = float(chances.roles[candidate, role])
        rivals = [group for group in groups if group.role == role]
        if chance < least and rivals:  # each role's best is kept, since a tuple needs them all
            continue
        repeated = next((g for g in rivals if repeats(candidate, g.candidates[0])), None)
        if repeated is None:
            groups.append(Group(role, chance, [candidate]))
        # `same_entity` is learnt between true fillers, and would also take in unrelated strings.
        elif texts[repeated.candidates[0]] in texts[candidate]:
            repeated.candidates.append(candidate)
    return groups
