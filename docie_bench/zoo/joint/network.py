"""The network of `spans` for relations from the text alone. zoo/spans.md has its equations.

In: a batch's windows. Its words, mentions and entities are each concatenated over documents.
1. `MentionScorer` classifies every span: (words, widths, 1 + entity types).
2. `AntecedentScorer` links each mention to an earlier one: (mentions, 1 + candidates).
3. `RelationScorer` classifies pairs of the resulting entities: (pairs, 1 + relations).
Out: the sum of the three losses, each step being given the gold of the step before. To predict,
`JointExtractor.infer` calls the steps in turn.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization as init

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.joint.coreference import Antecedents, AntecedentScorer
from docie_bench.zoo.joint.mentions import NO_SPAN, MentionScorer
from docie_bench.zoo.joint.relations import RelationScorer
from docie_bench.zoo.joint.specs import JointOptions
from docie_bench.zoo.parts.batching import Tensors
from docie_bench.zoo.parts.layers import antecedent_loss
from docie_bench.zoo.parts.pair_classifier import PairClassifier, adaptive_threshold_loss
from docie_bench.zoo.parts.span_scorer import LexiconNetwork

_TYPE_SCALE = 0.3  # about that of the encoder's states


class JointConfig(ExtractorConfig):
    model_type = "docie-spans.graphs"
    model_name: str = "spans"
    """Its name in the catalogue, which `model_type` usually gives."""
    has_nested_mentions: bool = False


class JointNetwork(LexiconNetwork):
    config_class = JointConfig
    options_class = JointOptions
    options: JointOptions

    def __init__(self, config: Any) -> None:
        types = len(config.read_schema().entity_types)
        super().__init__(config, types)
        options, hidden = self.options, self.encoder.config.hidden_size
        self.spans = MentionScorer(hidden, options.span_width, options.max_words, types)
        self.ends = nn.Linear(2 * hidden, hidden)
        self.types = nn.Embedding(types, hidden)
        self.antecedents = AntecedentScorer(hidden)
        width = options.classifier_width
        classes = 1 + len(config.labels)
        self.relations = RelationScorer(hidden, width, options.block_size, classes)
        self.dropout = nn.Dropout(options.dropout)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, PairClassifier):
            module.reset_parameters()
        if module is self.types:
            init.normal_(module.weight, std=_TYPE_SCALE)

    def word_states(self, tensors: Tensors) -> Tensor:
        """(words, hidden): the mean of each word's first and last subword."""
        states = self.subword_states(tensors).flatten(0, 1)
        return self.dropout(functional.embedding(tensors["word_subwords"], states).mean(dim=1))

    def mention_states(self, words: Tensor, spans: Tensor, types: Tensor) -> Tensor:
        """(mentions, hidden): the mean of its words + W[first; last] + its type's embedding."""
        ends = torch.stack([spans[:, 0], spans[:, 1] - 1], dim=1)
        inner = spans[:, :1] + torch.arange(self.options.max_words, device=spans.device)
        is_inside = (inner < spans[:, 1:])[..., None]
        total = (functional.embedding(inner.minimum(ends[:, 1:]), words) * is_inside).sum(dim=1)
        of_ends = self.ends(functional.embedding(ends, words).flatten(1))
        return total / is_inside.sum(dim=1) + of_ends + self.types(types)

    def forward(self, **tensors: Tensor) -> dict[str, Tensor]:
        """The loss is summed in a document, and averaged over documents."""
        words = self.word_states(tensors)
        with torch.autocast(self.device.type, enabled=False):
            logits = self.spans(words, tensors["word_features"], tensors["span_features"])
            total = self.options.mention_weight * functional.cross_entropy(
                logits.flatten(0, 1),
                tensors["span_targets"].flatten(),
                ignore_index=NO_SPAN,
                reduction="sum",
            )
            mentions = self.mention_states(words, tensors["spans"], tensors["types"])
            entities = tensors["entities"]
            candidates = [tensors[k] for k in Antecedents._fields]
            is_true = (entities[candidates[0]] == entities[:, None]) & candidates[1]
            total += antecedent_loss(self.antecedents(mentions, *candidates), is_true)
            features = tensors["entity_features"]
            projected = self.relations.project(words, mentions, entities, features)
            logits = self.relations(projected, tensors)
            total += adaptive_threshold_loss(logits, tensors["labels"]) * len(logits)
        return {"loss": total / len(tensors["window_counts"])}
