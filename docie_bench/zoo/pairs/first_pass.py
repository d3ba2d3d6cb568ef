"""The first pass of a pair model: a small classifier on features, which never reads the text.

It is fitted before the network trains, and then stays fixed. The pairs that it finds least likely
to be related are pruned, and never reach the network. For the others, its logits are averaged with
the network's. Only prediction does that: a network that is trained on top of them learns nothing.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.documents import Document
from docie_bench.names import same_type
from docie_bench.zoo.pairs.codec import PairExample
from docie_bench.zoo.pairs.features import LAYOUT_FEATURES, NAME_FEATURES, Layout, Names
from docie_bench.zoo.parts.batching import Integers
from docie_bench.zoo.parts.entity_pairs import THRESHOLD_CLASS, unordered_pairs
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.pair_classifier import adaptive_threshold_loss

MIN_DOCUMENTS = 200
"""With fewer that have a fact, the training recall overstates that on new text: none is pruned."""
_MAX_TYPES = 63  # the most frequent ones, and a rarer one counts as unknown
_WIDTH = 64
_PERCENTILES = np.linspace(0, 1, 101)
_MAX_PAIRS = 500_000  # to fit on
_MAX_EPOCHS, _MAX_STEPS, _BATCH_SIZE, _LEARNING_RATE = 100, 600, 1024, 0.01
_PENALTY = 15.0  # on the squared weights, against the loss summed over all pairs
_UNTYPED_EVERY = 10  # one document in so many is fitted without its types, as users may give none

Encoded = tuple[Document, Sequence[PairExample]]


class FirstPassNetwork(nn.Module):
    """Its weights, the lexicon, and the percentiles of the related training pairs' scores."""

    def __init__(self, classes: int, lexicon_size: int) -> None:
        super().__init__()
        self.features = nn.Linear(LAYOUT_FEATURES + NAME_FEATURES, _WIDTH)
        self.head_type = nn.Embedding(1 + _MAX_TYPES, _WIDTH)
        self.tail_type = nn.Embedding(1 + _MAX_TYPES, _WIDTH)
        self.hidden = nn.Linear(_WIDTH, _WIDTH)
        self.output = nn.Linear(_WIDTH, classes)
        self.lexicon_keys = nn.Buffer(torch.zeros(lexicon_size, dtype=torch.int64))
        self.lexicon_counts = nn.Buffer(torch.zeros(lexicon_size, 3))
        self.percentiles = nn.Buffer(torch.zeros(len(_PERCENTILES)))

    def forward(self, features: Tensor, types: Tensor) -> Tensor:
        """(pairs, features) and (pairs, 2) to (pairs, classes), less the threshold class's."""
        states = self.features(features) + self.head_type(types[:, 0]) + self.tail_type(types[:, 1])
        states = functional.gelu(states)
        logits: Tensor = self.output(states + functional.gelu(self.hidden(states)))
        return logits - logits[:, THRESHOLD_CLASS, None]


class _Inputs(NamedTuple):
    features: Tensor  # (pairs, features)
    types: Tensor  # (pairs, 2)


class FirstPass:
    """Applies and fits a `FirstPassNetwork` on the CPU, for the model that has this config."""

    def __init__(self, network: FirstPassNetwork, config: Any) -> None:
        self.network = network
        self.config = config
        self.schema = config.read_schema()

    @property
    def is_fitted(self) -> bool:
        return self.config.entity_types is not None

    @property
    def can_prune(self) -> bool:
        return bool(self.network.percentiles.any())

    def apply(self, encoded: Encoded, recall: float) -> list[PairExample]:
        """The examples with `first_logits`, and with enough pairs for that recall in training."""
        cut = -np.inf
        if recall < 1 and self.can_prune:
            cut = np.interp(1 - recall, _PERCENTILES, self.network.percentiles)
        pruned = []
        for example, inputs in zip(encoded[1], self._inputs(encoded), strict=True):
            with torch.no_grad():
                logits = self.network(*inputs)
            scores = self._entity_pair_scores(example, logits)
            is_kept = scores >= min(cut, scores.max())  # so that no example is left empty
            pruned.append(example._replace(first_logits=logits.half().numpy()).only(is_kept))
        return pruned

    def count_unknown_types(self, document: Document) -> int:
        """Its entities whose type training did not have, if that had several."""
        return int((self._types(document) == 0).sum()) if len(self.config.entity_types) > 1 else 0

    def fit(self, documents: Sequence[Encoded], has_lexicon: bool, negative_share: float) -> None:
        """Learn from labelled documents. A fitted network goes on from its weights."""
        is_new = not self.is_fitted
        types = Counter(entity.type for document, _ in documents for entity in document.entities)
        known = [*(self.config.entity_types or ()), *(name for name, _ in types.most_common())]
        self.config.entity_types = list(dict.fromkeys(known))[:_MAX_TYPES]
        self._fit_lexicon(documents if has_lexicon else ())

        pairs = sum(len(example.pairs) for _, own in documents for example in own)
        documents = documents[:: math.ceil(pairs / _MAX_PAIRS)]
        examples = [example for _, own in documents for example in own]
        inputs = [
            of_example
            for number, encoded in enumerate(documents, start=1)
            for of_example in self._inputs(encoded, hides_types=number % _UNTYPED_EVERY == 0)
        ]
        classes = self.network.output.out_features
        labels = torch.from_numpy(np.concatenate([example.labels(classes) for example in examples]))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            if is_new:
                self._initialize(labels)
            self._optimize(_Inputs(*map(torch.cat, zip(*inputs, strict=True))), labels, is_new)
        with torch.no_grad():
            # To match the network, which meets only this share of the unrelated pairs.
            self.network.output.bias[self._relations] -= math.log(negative_share)
            self._fit_percentiles(examples, inputs)

    @property
    def _relations(self) -> slice:
        """The classes that are relations. The one for novelty is left to the text."""
        return slice(1, 1 + len(self.schema.labels))

    def _types(self, document: Document) -> Integers:
        """Each entity's type as a number, under any of its usual names. An unknown one is 0."""
        numbers = {name: number for number, name in enumerate(self.config.entity_types, start=1)}
        return np.array([numbers.get(same_type(e.type, numbers), 0) for e in document.entities])

    def _inputs(self, encoded: Encoded, hides_types: bool = False) -> list[_Inputs]:
        document, examples = encoded
        names = Names(document, self.schema.directed)
        lexicon = Lexicon(self.network.lexicon_keys.numpy(), self.network.lexicon_counts.numpy())
        all_types = self._types(document) * (not hides_types)
        inputs = []
        for example in examples:
            types = all_types[example.source.entities]
            of_layout = Layout.of(example, types).features(example.pairs)
            features = np.hstack([of_layout, names.features(_pairs_in_document(example), lexicon)])
            inputs.append(_Inputs(*map(torch.from_numpy, (features, types[example.pairs]))))
        return inputs

    def _entity_pair_scores(self, example: PairExample, logits: Tensor) -> Any:
        """(pairs,): the odds of any relation in either direction, as a logarithm."""
        entity_pairs, pair_ids = unordered_pairs(example.pairs)
        scores = np.full(len(entity_pairs), -np.inf, dtype=np.float32)
        np.logaddexp.at(scores, pair_ids, logits[:, self._relations].logsumexp(dim=1).numpy())
        return scores[pair_ids]

    def _fit_lexicon(self, documents: Sequence[Encoded]) -> None:
        counted = [
            Names(document, self.schema.directed).counted(
                np.concatenate([_pairs_in_document(example) for example in examples])
            )
            for document, examples in documents
        ]
        lexicon = Lexicon.fit(counted, roles=1)
        self.network.lexicon_keys = nn.Buffer(torch.from_numpy(lexicon.keys))
        self.network.lexicon_counts = nn.Buffer(torch.from_numpy(lexicon.counts))
        self.config.lexicon_size = len(lexicon.keys)
        self.config.keeps_training_strings = len(lexicon.keys) > 1

    @torch.no_grad()
    def _initialize(self, labels: Tensor) -> None:
        network = self.network
        for layer in (network.features, network.hidden):
            layer.reset_parameters()
        for weight in (network.head_type.weight, network.tail_type.weight, network.output.weight):
            weight.zero_()
        log_odds = ((labels.sum(dim=0) + 1) / (len(labels) + 2)).logit()
        network.output.bias.zero_()[self._relations] = log_odds[self._relations]

    def _optimize(self, inputs: _Inputs, labels: Tensor, is_new: bool) -> None:
        """Adam, with an L2 penalty that draws the weights to 0, or to those that it had before."""
        network = self.network.requires_grad_(True)
        weights = [parameter for parameter in network.parameters() if parameter.dim() > 1]
        centres = [weight.detach() * (not is_new) for weight in weights]
        scored = slice(self._relations.stop)
        optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
        steps = min(_MAX_STEPS, _MAX_EPOCHS * math.ceil(len(labels) / _BATCH_SIZE))
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        for rows in torch.randint(len(labels), (steps, min(_BATCH_SIZE, len(labels)))):
            logits = network(inputs.features[rows], inputs.types[rows])
            loss = adaptive_threshold_loss(logits[:, scored], labels[rows, scored])
            penalty = sum((w - c).square().sum() for w, c in zip(weights, centres, strict=True))
            (loss + _PENALTY / len(labels) * penalty).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        network.requires_grad_(False)

    def _fit_percentiles(self, examples: Sequence[PairExample], inputs: Sequence[_Inputs]) -> None:
        scores = np.concatenate(
            [
                self._entity_pair_scores(example, self.network(*own))[example.facts[:, 0]]
                for example, own in zip(examples, inputs, strict=True)
            ]
        )
        is_enough = sum(len(example.facts) > 0 for example in examples) >= MIN_DOCUMENTS
        percentiles = np.quantile(scores, _PERCENTILES) if is_enough else 0 * _PERCENTILES
        self.network.percentiles.copy_(torch.from_numpy(percentiles))


def _pairs_in_document(example: PairExample) -> Integers:
    return np.asarray(example.source.entities)[example.pairs]
