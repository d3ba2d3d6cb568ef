"""What all pair models share. A new one overrides `PairNetwork.pool`: see docs/extending.md."""

import copy
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from transformers import PreTrainedConfig

from docie_bench.documents import Document, Relation
from docie_bench.errors import DocieError
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.pairs.codec import PairBatch, PairCodec, PairExample, collate_pairs
from docie_bench.zoo.pairs.first_pass import MIN_DOCUMENTS, FirstPass, FirstPassNetwork
from docie_bench.zoo.pairs.specs import PAIR_RECALL, PairOptions
from docie_bench.zoo.parts.encoder import EncoderExtractor, EncoderNetwork
from docie_bench.zoo.parts.entity_pairs import PairScores, sample_pairs
from docie_bench.zoo.parts.pair_classifier import (
    PairClassifier,
    adaptive_threshold_loss,
    global_threshold_loss,
    novelty_loss,
)
from docie_bench.zoo.parts.passages import distinct_relations
from docie_bench.zoo.parts.thresholds import tune, tune_shift
from docie_bench.zoo.system import Omissions

_FIRST_PASS_WEIGHTS = (0.3, 0.15, 0.45, 0.0, 0.6, 0.75, 0.9)  # the first holds until one is tuned
_NOT_PRUNED = (
    "document(s) kept all pairs despite pair_recall, since pruning needs a model that was trained "
    f"on {MIN_DOCUMENTS} documents with a fact"
)


class PairNetwork(EncoderNetwork):
    """An encoder, a pooling into entity and context vectors, and the pair classifier.

    In: the fields of a `PairBatch`. Out: "logits", (pairs, classes), and in training the "loss".
    """

    options_class = PairOptions

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        classes = 1 + len(config.labels) + self.options.novelty
        self.classifier = PairClassifier(
            self.encoder.config.hidden_size,
            self.options.classifier_width,
            self.options.block_size,
            classes,
            context=self.options.pair_context,
        )
        if self.options.first_pass:
            self.first_pass = FirstPassNetwork(classes, config.lexicon_size).requires_grad_(False)
        self.add_pooling(self.encoder.config)
        self.post_init()

    def add_pooling(self, encoder_config: PreTrainedConfig) -> None:
        """Create whatever parameters `pool` needs, given the config of the encoder."""

    def pool(self, batch: PairBatch) -> tuple[Tensor, Tensor | None]:
        """Encode the batch, and pool its tokens.

        Returns:
            The entities, (documents, entities, hidden), and the contexts, (documents, entity pairs,
            hidden). The latter are None if the option `pair_context` is false.
        """
        raise NotImplementedError

    def pooling_tokens(self, entities: int, pairs: int) -> int:
        """How many tokens pooling adds to a document."""
        return 0

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, PairClassifier):
            module.reset_parameters()

    def forward(self, **tensors: Tensor) -> dict[str, Tensor]:
        batch = PairBatch(**tensors)
        return self.classify(batch, *self.pool(batch))

    def classify(
        self, batch: PairBatch, entities: Tensor, contexts: Tensor | None
    ) -> dict[str, Tensor]:
        logits = self.classifier(entities, contexts, batch.heads, batch.tails, batch.pair_ids)
        if not self.training:
            return {"logits": logits}
        classes = slice(1 + len(self.config.labels))
        scores, labels = logits[:, classes], batch.labels[:, classes]
        if self.options.loss == "atgl":
            loss = global_threshold_loss(scores, labels, self.options.atgl_alpha)
        else:
            loss = adaptive_threshold_loss(scores, labels)
        if self.options.novelty:
            loss = loss + novelty_loss(logits[:, -1], batch.labels[:, -1], labels.any(dim=1))
        return {"logits": logits, "loss": loss}


class PairExtractor(EncoderExtractor[PairExample]):
    """Relations between given entities. A subclass need only name its `network_class`."""

    fills_windows = True  # as in ATLOP's code

    def __init__(self, network: Any, tokenizer: Any) -> None:
        super().__init__(network, tokenizer)
        options = network.options
        self.codec = PairCodec(
            tokenizer, self.schema, options.max_labels, self.as_read, options.novelty
        )
        self.tunes_threshold = options.threshold == "dev"
        self.first_pass: FirstPass | None = None
        if options.first_pass:  # a copy, since it stays on the CPU wherever the network goes
            self.first_pass = FirstPass(copy.deepcopy(network.first_pass).cpu(), network.config)

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        are_placed = [
            all(any(m.span for m in d.entities[end].mentions) for end in (r.head, r.tail))
            for d in documents
            for r in d.relations or ()
        ]
        if are_placed and not any(are_placed):
            raise DocieError(
                "No relation of the training data joins two entities that have a position in the "
                "text, so the model cannot read any. Give the mentions their positions."
            )
        if self.first_pass:
            self._fit_first_pass(self.first_pass, documents)

    def _fit_first_pass(self, first_pass: FirstPass, documents: Sequence[Document]) -> None:
        encoded = ((d, self.codec.encode(d, Omissions())) for d in documents)
        if with_pairs := [(document, examples) for document, examples in encoded if examples]:
            first_pass.fit(with_pairs, self.options.lexicon, self.options.negative_share)
            self.network.first_pass = copy.deepcopy(first_pass.network).to(self.network.device)

    def encode(self, document: Document, omissions: Omissions) -> list[PairExample]:
        examples = self.codec.encode(document, omissions)
        if not (self.first_pass and self.first_pass.is_fitted and examples):
            return examples
        reason = "entity(ies) had a type that the model has not learnt, and were read without one"
        omissions[reason] += self.first_pass.count_unknown_types(document)
        if self.options.pair_recall not in (PAIR_RECALL, 1) and not self.first_pass.can_prune:
            omissions[_NOT_PRUNED] += 1
        kept = self.first_pass.apply((document, examples), self.options.pair_recall)
        before, after = (sum(map(self.codec.count_facts, own)) for own in (examples, kept))
        omissions["relation(s) were not learnt, as pair_recall prunes them"] += before - after
        return kept

    def relabel(self, config: Any) -> Any:
        """Only the classifier's last layer and the first pass are new."""
        config.entity_types = None
        network = self.network_class(config)
        fresh = dict(network.classifier.named_parameters("classifier", recurse=False))
        if self.first_pass:
            fresh |= network.first_pass.state_dict(prefix="first_pass.")
        network.load_state_dict(self.network.state_dict() | fresh)
        return network

    def begin_training(self, examples: Sequence[PairExample]) -> None:
        if self.options.prior_bias and examples:
            sampled = [self.vary(example, Random(0)) for example in examples]
            pairs = sum(len(example.pairs) for example in sampled)
            self.network.classifier.start_at_prior([example.facts for example in sampled], pairs)

    def is_empty(self, example: PairExample) -> bool:
        return not len(example.facts)

    def vary(self, example: PairExample, random: Random) -> PairExample:
        share = self.options.negative_share
        if share == 1:
            return example
        return example.only(sample_pairs(example.pairs, example.facts, share, random))

    def size(self, example: PairExample) -> int:
        pooling: int = self.network.pooling_tokens(len(example.markers), len(example.pairs))
        return self.tokens_read(len(example.subwords)) + pooling

    def weight(self, example: PairExample) -> int:
        return len(example.pairs)

    def collate(self, examples: Sequence[PairExample]) -> dict[str, Tensor]:
        windows = self.windows([example.subwords for example in examples])
        return collate_pairs(examples, windows, self.codec.classes)._asdict()

    def infer(self, examples: Sequence[PairExample]) -> list[Any]:
        return self.by_example(examples, self.network(**self.tensors(examples))["logits"])

    def by_example(self, examples: Sequence[PairExample], logits: Tensor) -> list[Tensor]:
        return list(finite(logits).split([len(example.pairs) for example in examples]))

    def top_relations(self, example: PairExample, logits: Tensor) -> PairScores:
        """By the weighted mean of the network's logits and those of the first pass."""
        if example.first_logits is not None:
            weight = self.thresholds.get("first_pass", _FIRST_PASS_WEIGHTS[0])
            logits = logits.lerp(torch.from_numpy(example.first_logits).float(), weight)
        return self.codec.rank(example.pairs, logits)

    @property
    def shift(self) -> float:
        return self.thresholds.get("shift", 0.0) if self.options.threshold == "dev" else 0.0

    def relations_in(self, example: PairExample, output: Any) -> list[Relation]:
        return self.codec.decode(
            self.top_relations(example, output), self.shift, self.gives_candidates
        )

    def decode(
        self, document: Document, examples: list[Any], outputs: list[Any], omissions: Omissions
    ) -> Document:
        """A relation that several excerpts hold takes its highest confidence."""
        found = [
            example.source.in_document(relation)
            for example, output in zip(examples, outputs, strict=True)
            for relation in self.relations_in(example, output)
        ]
        return replace(document, relations=distinct_relations(found, self.schema))

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        """The weight of the first pass, and with threshold=dev, the decision threshold."""
        if self.tunes_threshold:
            tune_shift(self.thresholds, "shift", dev_score)
        if self.first_pass:
            tune(self.thresholds, "first_pass", _FIRST_PASS_WEIGHTS, dev_score, smooth=True)
            if self.tunes_threshold:
                tune_shift(self.thresholds, "shift", dev_score)
