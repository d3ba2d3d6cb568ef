"""The loss of `spans`, summed within a document and averaged over documents."""

import torch
from torch import Tensor
from torch.nn import functional

from docie_bench.zoo.parts.kernels import rows_at
from docie_bench.zoo.parts.pooling import grouped
from docie_bench.zoo.spans.batch import Batch
from docie_bench.zoo.spans.scorers import Candidates, Spans

_EVERY_MENTION = 0.5


def one_of_each_loss(logits: Tensor, groups: Tensor) -> Tensor:
    """One logit of each group should be high, since one mention finds an entity; group 0 low.

    Both are (documents, ...). A group's number is below the size of the remaining axes.
    """
    logits, groups = logits.flatten(1)[..., None], groups.flatten(1).long()
    size = groups.shape[1] + 1
    highest = grouped(logits.detach(), groups, size, "amax")
    sums = grouped((logits - rows_at(highest, groups)).exp(), groups, size)
    any_of = functional.softplus(-(highest + sums.clamp_min(1).log())) * (sums > 0)
    each_of = grouped(functional.softplus(-logits), groups, size, "mean")
    negatives = functional.softplus(logits[..., 0]) * (groups == 0)
    return (any_of + _EVERY_MENTION * each_of)[:, 1:].sum() + negatives.sum()


def _binary_loss(logits: Tensor, labels: Tensor, counts: Tensor | float = 1.0) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")
    return (losses * counts).sum()


def spans_loss(spans: Spans, candidates: Candidates, batch: Batch, mention_weight: float) -> Tensor:
    is_real = candidates.strings > 0
    entities = rows_at(batch.fills.flatten(1, 2), candidates.spans).long() * is_real[..., None]
    is_filler = (entities > 0).any(dim=2)
    templates = rows_at(batch.members, entities).any(dim=2).float()  # of each candidate
    has_any = torch.cat([(batch.fills > 0).flatten(1, 2).any(dim=1), batch.types.any(dim=1)], dim=1)

    # Pairs of true fillers, weighted so that each filler counts once.
    is_other = ~torch.eye(is_real.shape[1], dtype=torch.bool, device=is_real.device)
    is_pair = is_filler[:, :, None] & is_filler[:, None] & is_other
    pair_weights = is_pair / is_pair.sum(dim=2, keepdim=True).clamp_min(1)
    is_same = ((entities[:, :, None] == entities[:, None]) & (entities > 0)[:, None]).any(dim=3)
    total = (
        mention_weight * one_of_each_loss(spans.logits, batch.groups)
        + _binary_loss(candidates.logits, entities > 0)
        + _binary_loss(spans.document_logits, has_any)
        + _binary_loss(
            candidates.type_logits, templates @ batch.types.float() > 0, is_filler[..., None]
        )
        + _binary_loss(candidates.same_entity, is_same, pair_weights)
        + _binary_loss(candidates.same_template, templates @ templates.mT > 0, pair_weights)
    )
    return total / len(is_real)
