"""Joining mentions into entities: each chooses among a bounded number of earlier ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.parts.meetings import REACH
from docie_bench.zoo.parts.pooling import FLOOR
from docie_bench.zoo.parts.words import Floats, Integers
from docie_bench.zoo.spans.graph.likeness import PLACE_FEATURES, SPELLING_FEATURES, Names

_ALIKE = 8  # candidates from further back, which share its name, its initials or a word
_WIDTH = 64
_SAME_STRING = 4.0  # for or against, so that a few documents are enough to learn from


class Antecedents(NamedTuple):
    antecedents: Integers  # (mentions, candidates); 0 where there is none
    is_antecedent: NDArray[np.bool_]
    antecedent_features: Floats  # (mentions, candidates, features)


def antecedents_of(names: Names, types: Integers) -> Antecedents:
    mentions = np.arange(len(types))[:, None]
    candidates = np.pad(mentions - 1 - np.arange(REACH), ((0, 0), (0, _ALIKE)), constant_values=-1)
    latest: dict[int, int] = {}
    for mention in range(len(types)):
        handles = list(names.handles(mention))
        alike = dict.fromkeys(latest[handle] for handle in handles if handle in latest)
        far = [other for other in alike if other < mention - REACH][:_ALIKE]
        candidates[mention, REACH : REACH + len(far)] = far
        latest.update(dict.fromkeys(handles, mention))
    earlier = candidates.clip(min=0)
    features = [
        names.spelling(earlier, mentions),
        names.places(earlier, mentions),
        (types[earlier] == types[mentions])[..., None],
    ]
    return Antecedents(earlier, candidates >= 0, np.concatenate(features, 2, dtype=np.float32))


class AntecedentScorer(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.sides = nn.Linear(hidden, 3 * _WIDTH)
        self.features = nn.Linear(SPELLING_FEATURES + PLACE_FEATURES + 1, _WIDTH, bias=False)
        self.output = nn.Linear(_WIDTH, 1)

    def forward(
        self, mentions: Tensor, antecedents: Tensor, is_antecedent: Tensor, features: Tensor
    ) -> Tensor:
        """(mentions, 1 + candidates): the logarithm of each one's chance, after that of none."""
        sides = self.sides(mentions)
        as_later, _, shared = sides[:, None].chunk(3, dim=2)
        _, as_earlier, theirs = functional.embedding(antecedents, sides).chunk(3, dim=2)
        hidden = functional.gelu(as_later + as_earlier + shared * theirs + self.features(features))
        scores = self.output(hidden)[..., 0] + _SAME_STRING * (features[..., 0] - 1)
        return functional.pad(scores.masked_fill(~is_antecedent, FLOOR), (1, 0)).log_softmax(dim=1)


def entities_of(chances: Floats, antecedents: Integers) -> Integers:
    """Each mention joins the entity whose mentions together are likeliest, or starts one."""
    entities = np.zeros(len(chances), dtype=np.int64)
    count = 0
    for mention, (alone, *others) in enumerate(chances.tolist()):
        sums = {count: alone}
        for entity, chance in zip(entities[antecedents[mention]].tolist(), others, strict=True):
            sums[entity] = sums.get(entity, 0) + chance
        entities[mention] = best = max(sums, key=sums.__getitem__)
        count += best == count
    return entities
