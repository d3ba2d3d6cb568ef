"""From the network's scores to a document's entities and templates."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from docie_bench.documents import Document, Entity, Mention, Schema
from docie_bench.tasks import task_of
from docie_bench.zoo.parts.assembly import Proposal, assemble
from docie_bench.zoo.spans.batch import Example
from docie_bench.zoo.spans.filling import Filled, fill_roles, fill_templates, fill_tuples
from docie_bench.zoo.spans.grouping import Chances, Group, group_candidates
from docie_bench.zoo.spans.scorers import Candidates, Spans

USUAL_THRESHOLDS = {
    "filler": 0.4,
    "type": 0.3,
    "tuple": 0.5,
    "same_entity": 0.3,
    "same_template": 0.6,
}
_UNLIKELY = 0.03
CANDIDATE_THRESHOLDS = {"filler": _UNLIKELY, "tuple": _UNLIKELY}


def threshold_choices(schema: Schema) -> dict[str, list[float]]:
    task, tenths = task_of(schema), [step / 10 for step in range(1, 10)]
    if task.has_tuples:
        return {"tuple": tenths}
    choices = {"filler": [step / 20 for step in range(2, 17)], "same_entity": tenths}
    return choices | ({"type": tenths, "same_template": tenths} if task.has_template_types else {})


def chances_of(spans: Spans, candidates: Candidates, string_of: Tensor) -> list[Chances]:
    widths, roles = spans.logits.shape[2:]
    found = []
    for row, strings in enumerate(candidates.strings):
        size = int(strings.count_nonzero())
        logits, best_roles = spans.logits[row].max(dim=2)
        first, extra_words = (logits > 0).nonzero(as_tuple=True)
        candidate_of = strings.new_full((int(string_of.max()) + 1,), -1)
        candidate_of[strings[:size]] = torch.arange(size, device=strings.device)
        about = (best_roles[first, extra_words], candidate_of[string_of[row, first, extra_words]])
        best = candidates.spans[row, :size]
        values = (
            torch.stack([best // widths, best % widths], dim=1),
            candidates.logits[row, :size].sigmoid(),
            candidates.type_logits[row, :size].sigmoid(),
            candidates.same_entity[row, :size, :size].sigmoid(),
            candidates.same_template[row, :size, :size].sigmoid(),
            spans.document_logits[row, roles:].sigmoid(),
            torch.stack([first, extra_words, *about], dim=1),
        )
        found.append(Chances(*(value.cpu().numpy() for value in values)))
    return found


def decode(
    document: Document,
    example: Example,
    chances: Chances,
    schema: Schema,
    thresholds: Mapping[str, float],
    omissions: Counter[str],
) -> Document:
    task, labels, words = task_of(schema), list(schema.labels), example.words
    groups = group_candidates(chances, words, _UNLIKELY, thresholds["same_entity"])
    filled: Sequence[Filled]
    if task.has_tuples:
        filled = fill_tuples(groups, chances, schema.arity, thresholds)
    elif task.has_template_types:
        filled = fill_templates(groups, chances, thresholds)
    else:
        filled = fill_roles(groups, thresholds)

    def mention(first: int, extra_words: int, role: int) -> Mention:
        start, end = int(words.starts[first]), int(words.ends[first + extra_words])
        found = example.pieces.mention_at(start, end, labels[role])
        assert found  # a word is never blank
        return found

    def entity(group: Group) -> Entity:
        """Metrics by text take one mention for an entity, and punish a wrong second one."""
        spans = [chances.spans[group.candidates[0]].tolist()]
        if task.wants_every_mention:
            others = chances.mentions[np.isin(chances.mentions[:, 3], group.candidates), :2]
            spans += [span for span in others.tolist() if span != spans[0]]
        mentions = tuple(mention(first, extra, group.role) for first, extra in spans)
        return Entity(mentions, confidence=round(group.chance, 4))

    proposals = [
        Proposal(
            list(map(entity, template.groups)),
            "" if template.type is None else schema.template_types[template.type],
            template.chance and round(template.chance, 4),
        )
        for template in filled
    ]
    if task.wants_every_mention:
        every = tuple(mention(*found) for found in chances.mentions[:, :3].tolist())
        document = replace(document, mentions=every)
    return assemble(document, proposals, schema, omissions)
