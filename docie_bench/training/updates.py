"""Which examples each optimiser step sees. It depends on the seed and the step alone."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

from docie_bench.documents import Document
from docie_bench.training.recipe import Recipe
from docie_bench.zoo.extractor import Extractor

_BATCHES_SORTED_TOGETHER = 32  # enough to find equal lengths, few enough to vary the batches


class Updates:
    def __init__(
        self, extractor: Extractor[Any], documents: Sequence[Document], recipe: Recipe, seed: int
    ) -> None:
        self.extractor, self.recipe, self.seed = extractor, recipe, seed
        self.omissions: Counter[str] = Counter()
        extractor.study(documents, self.omissions)
        encoded = [(d.id, e) for d in documents for e in extractor.encode(d, self.omissions)]
        sample = extractor.sample([example for _, example in encoded], Random(f"{seed}/sample"))
        encoded = [encoded[position] for position in sample]
        self.owners = [owner for owner, _ in encoded]
        self.examples = [example for _, example in encoded]
        extractor.begin_training(self.examples)
        self.sizes = [extractor.size(example) for example in self.examples]
        self._empty = [i for i, example in enumerate(self.examples) if extractor.is_empty(example)]
        left_out = round((1 - recipe.empty_share) * len(self._empty))
        self._left_out = min(left_out, max(0, len(self.examples) - 1))  # an epoch needs a step
        self.per_epoch = math.ceil((len(self.examples) - self._left_out) / recipe.batch_size)
        weights = [extractor.weight(example) for example in self.examples]
        left_out_weight = (1 - recipe.empty_share) * sum(weights[i] for i in self._empty)
        self._usual_weight = max(1, sum(weights) - left_out_weight) / max(1, self.per_epoch)
        self._epoch: tuple[int, list[list[int]]] = -1, []

    def batches(self, epoch: int) -> list[list[int]]:
        random = Random(f"{self.seed}/{epoch}")
        order = random.sample(range(len(self.examples)), len(self.examples))
        left_out = set(random.sample(self._empty, self._left_out))
        order = [index for index in order if index not in left_out]
        size = self.recipe.batch_size
        if self.recipe.batch_by_length:
            pool = size * _BATCHES_SORTED_TOGETHER
            pools = (order[first : first + pool] for first in range(0, len(order), pool))
            order = [index for part in pools for index in sorted(part, key=self.sizes.__getitem__)]
        batches = [order[first : first + size] for first in range(0, len(order), size)]
        random.shuffle(batches)
        return batches

    def shares(self, examples: Mapping[int, Any]) -> dict[int, float]:
        """What each example's mean loss counts for in its update.

        Batching by length puts empty targets together, and a mean over such a batch would weigh
        their few tokens far above the rest, and teach a generator to write nothing.
        """
        weights = {index: self.extractor.weight(example) for index, example in examples.items()}
        total = self._usual_weight if self.recipe.loss_mean == "epoch" else sum(weights.values())
        return {index: weight / total for index, weight in weights.items()}

    def at(self, step: int) -> dict[int, Any]:
        """The step's examples, by position."""
        epoch, number = divmod(step, self.per_epoch)
        if self._epoch[0] != epoch:
            self._epoch = epoch, self.batches(epoch)
        return {
            index: self.extractor.vary(self.examples[index], Random(f"{self.seed}/{epoch}/{index}"))
            for index in self._epoch[1][number]
        }
