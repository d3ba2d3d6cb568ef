"""Losses that rank classes against a threshold class, averaged over pairs; 0 for no pair.

logits, labels: (pairs, classes).
"""

import torch
from torch import Tensor

from docie_bench.zoo.pairs.ranking import THRESHOLD


def adaptive_threshold_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 15 of the GADePo paper, in log form."""
    is_threshold = torch.arange(logits.shape[1], device=logits.device) == THRESHOLD
    above = logits.masked_fill(~(labels | is_threshold), -torch.inf).logsumexp(dim=1, keepdim=True)
    below = logits.masked_fill(labels, -torch.inf).logsumexp(dim=1)
    total = ((above - logits) * labels).sum() + (below - logits[:, THRESHOLD]).sum()
    return total / max(1, len(logits))


def global_threshold_loss(logits: Tensor, labels: Tensor, alpha: float) -> Tensor:
    """ATGL (Xu et al. 2026): one softmax over all classes, where a true relation weighs `alpha`."""
    surprise = -logits.log_softmax(dim=1)
    total = surprise[:, THRESHOLD].sum() + alpha * (surprise * labels).sum()
    return total / max(1, len(logits))
