"""Decoding for `spans`: candidate strings are grouped into entities, and those fill templates."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from docie_bench.documents import Document, Entity, Schema
from docie_bench.tasks import task_of
from docie_bench.zoo.parts.assembly import Proposal, assemble
from docie_bench.zoo.parts.batching import Floats, Integers
from docie_bench.zoo.parts.tokenization import TokenizedDocument, Words
from docie_bench.zoo.spans.network import CandidateScores, SpanScores
from docie_bench.zoo.system import Omissions

DEFAULT_THRESHOLDS = {
    "filler": 0.4,
    "type": 0.3,
    "tuple": 0.5,
    "same_entity": 0.3,
    "same_template": 0.6,
    "event": 0.5,
    "mention": 1.0,
}
_MIN_PROB = 0.03
CANDIDATE_THRESHOLDS = {"filler": _MIN_PROB, "tuple": _MIN_PROB}
_MAX_PER_ROLE = 6  # entities that tuples are made of


class CandidateProbs(NamedTuple):
    """The network's probabilities for one document."""

    spans: Integers  # (candidates, 2): the start and end of each one's best span
    roles: Floats  # (candidates, roles)
    types: Floats  # (candidates, template types)
    same_entity: Floats  # (candidates, candidates)
    same_template: Floats  # (candidates, candidates)
    document_types: Floats  # (template types,)
    mentions: Integers  # (probable mentions, 4): start, end, role, and candidate or -1


class EntityGroup(NamedTuple):
    """An entity in a role."""

    role: int
    prob: float
    candidates: list[int]
    """Its most probable string, then those that contain it."""
    repeats: list[int]
    """All the other strings that name it, from the most probable."""


def group_candidates(
    probs: CandidateProbs, words: Words, min_prob: float, coreference_threshold: float
) -> list[EntityGroup]:
    """Best first, each string starts an entity, unless it repeats one of its role."""
    spans = probs.spans.tolist()
    texts = [f" {words.text_of(span)} " for span in spans]

    def repeats(a: int, b: int) -> bool:
        overlaps = spans[a][0] < spans[b][1] and spans[b][0] < spans[a][1]
        is_nested = texts[a] in texts[b] or texts[b] in texts[a]
        return overlaps or is_nested or probs.same_entity[a, b] > coreference_threshold

    groups: list[EntityGroup] = []
    for index in np.argsort(-probs.roles, axis=None, kind="stable").tolist():
        candidate, role = divmod(index, probs.roles.shape[1])
        prob = float(probs.roles[candidate, role])
        earlier = [group for group in groups if group.role == role]
        if prob < min_prob and earlier:  # each role's best is kept, since a tuple needs them all
            continue
        repeated = next((g for g in earlier if repeats(candidate, g.candidates[0])), None)
        if repeated is None:
            groups.append(EntityGroup(role, prob, [candidate], []))
            continue
        repeated.repeats.append(candidate)
        # `same_entity` is learnt between true fillers, and would also take in unrelated strings.
        if texts[repeated.candidates[0]] in texts[candidate]:
            repeated.candidates.append(candidate)
    return groups


class FilledTemplate(NamedTuple):
    groups: Sequence[EntityGroup]
    prob: float | None = None
    type: int | None = None


def fill_roles(
    groups: Sequence[EntityGroup], probs: CandidateProbs, thresholds: Mapping[str, float]
) -> list[FilledTemplate]:
    return [FilledTemplate([group for group in groups if group.prob >= thresholds["filler"]])]


def fill_templates(
    groups: Sequence[EntityGroup], probs: CandidateProbs, thresholds: Mapping[str, float]
) -> list[FilledTemplate]:
    """A template for each likely type, split where its fillers are unlikely to be in one."""
    templates = []
    for template_type in np.flatnonzero(probs.document_types >= thresholds["type"]).tolist():
        events: list[list[EntityGroup]] = [[]]
        for group in groups:
            candidate = group.candidates[0]
            if group.prob * probs.types[candidate, template_type] < thresholds["filler"]:
                continue
            affinities = [
                np.mean([probs.same_template[candidate, g.candidates[0]] for g in event] or [1])
                for event in events
            ]
            if max(affinities) < thresholds["same_template"]:
                events.append([group])
            else:
                events[int(np.argmax(affinities))].append(group)
        templates += [
            FilledTemplate(event, float(probs.document_types[template_type]), template_type)
            for event in events
        ]
    return templates


def fill_tuples(
    groups: Sequence[EntityGroup],
    probs: CandidateProbs,
    thresholds: Mapping[str, float],
    arity: int,
) -> list[FilledTemplate]:
    """For each set of roles its most probable tuple, and those that are nearly as likely."""
    by_role = [
        [group for group in groups if group.role == role][:_MAX_PER_ROLE]
        for role in range(probs.roles.shape[1])
    ]

    def prob_of(members: Sequence[EntityGroup]) -> float:
        pairs = combinations((member.candidates[0] for member in members), 2)
        together = min(float(probs.same_template[pair]) for pair in pairs)
        return together * math.prod(member.prob for member in members)

    tuples = []
    for roles in combinations(by_role, arity):
        every = [FilledTemplate(members, prob_of(members)) for members in product(*roles)]
        min_prob = thresholds["tuple"] * max((found.prob or 0 for found in every), default=0)
        tuples += [found for found in every if (found.prob or 0) >= min_prob]
    return tuples


def template_filler(schema: Schema) -> tuple[Callable[..., list[FilledTemplate]], list[str]]:
    """How this task's templates are filled, and the thresholds to tune for that, in order."""
    if task_of(schema).has_tuples:
        return partial(fill_tuples, arity=schema.arity), ["tuple"]
    if task_of(schema).has_template_types:
        return fill_templates, ["filler", "same_entity", "type", "same_template", "mention"]
    return fill_roles, ["filler", "same_entity"]


def threshold_grid(name: str) -> list[float]:
    """From the nearest to the default, which wins a tie."""
    grid = [n / 20 for n in range(2, 17)] if name == "filler" else [n / 10 for n in range(1, 10)]
    grid += [1.0] * (name == "mention")  # at which an entity has one mention
    return sorted(grid, key=lambda value: abs(value - DEFAULT_THRESHOLDS[name]))


def candidate_probs(
    spans: SpanScores, candidates: CandidateScores, string_of: Tensor
) -> list[CandidateProbs]:
    """A batch's logits as probabilities on the CPU, without the padding."""
    widths, roles = spans.logits.shape[2:]
    by_document = []
    for row, strings in enumerate(candidates.strings):
        size = int(strings.count_nonzero())
        candidate_of = strings.new_full((int(string_of.max()) + 1,), -1)
        candidate_of[strings[:size]] = torch.arange(size, device=strings.device)
        logits, best_roles = spans.logits[row].max(dim=2)
        first, extra = at = (logits > 0).nonzero(as_tuple=True)
        mentions = [first, first + extra + 1, best_roles[at], candidate_of[string_of[row][at]]]
        best = candidates.spans[row, :size]
        values = (
            torch.stack([best // widths, best // widths + best % widths + 1], dim=1),
            candidates.logits[row, :size].sigmoid(),
            candidates.type_logits[row, :size].sigmoid(),
            candidates.same_entity[row, :size, :size].sigmoid(),
            candidates.same_template[row, :size, :size].sigmoid(),
            spans.document_logits[row, roles:].sigmoid(),
            torch.stack(mentions, dim=1),
        )
        by_document.append(CandidateProbs(*(value.cpu().numpy() for value in values)))
    return by_document


def decode_templates(
    document: Document,
    text: TokenizedDocument,
    probs: CandidateProbs,
    schema: Schema,
    thresholds: Mapping[str, float],
    omissions: Omissions,
) -> Document:
    labels = list(schema.labels)
    wants_every_mention = task_of(schema).wants_every_mention
    groups = group_candidates(probs, text.words, _MIN_PROB, thresholds["same_entity"])
    fill, _ = template_filler(schema)

    def entity(group: EntityGroup) -> Entity:
        """Most metrics by text punish a wrong second mention, and dev then tunes for none."""
        further = [c for c in group.repeats if probs.roles[c, group.role] > thresholds["mention"]]
        spans = probs.spans[[group.candidates[0], *further]].tolist()
        if wants_every_mention:
            others = probs.mentions[np.isin(probs.mentions[:, 3], group.candidates), :2]
            spans += [span for span in others.tolist() if span != spans[0]]
        mentions = tuple(text.mention(span, labels[group.role]) for span in spans)
        return Entity(mentions, confidence=round(group.prob, 4))

    proposals = [
        Proposal(
            list(map(entity, template.groups)),
            "" if template.type is None else schema.template_types[template.type],
            template.prob and round(template.prob, 4),
        )
        for template in fill(groups, probs, thresholds)
    ]
    if wants_every_mention:
        every = (text.mention((a, b), labels[role]) for a, b, role, _ in probs.mentions.tolist())
        document = replace(document, mentions=tuple(every))
    return assemble(document, proposals, schema, omissions)
