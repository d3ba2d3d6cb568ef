"""The encoder, and the scorers of mentions, antecedents and pairs above it.

A batch's words, mentions and entities are each in one row, document after document.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel
from transformers import initialization as init

from docie_bench.zoo.pairs.classifier import PairClassifier
from docie_bench.zoo.pairs.losses import adaptive_threshold_loss
from docie_bench.zoo.parts.encoder import Windows
from docie_bench.zoo.parts.pooling import antecedent_loss
from docie_bench.zoo.spans.counting import CountingConfig, CountingNetwork
from docie_bench.zoo.spans.graph.coreference import Antecedents, AntecedentScorer
from docie_bench.zoo.spans.graph.mentions import NO_SPAN, MentionScorer
from docie_bench.zoo.spans.graph.relations import RelationScorer
from docie_bench.zoo.spans.specs import GraphOptions

_TYPE_SCALE = 0.3  # about that of the encoder's states


class GraphConfig(CountingConfig):
    model_type = "docie-spans.graphs"
    has_nested_mentions: bool = False


class GraphNetwork(CountingNetwork):
    config_class = GraphConfig
    options_class = GraphOptions
    options: GraphOptions

    def __init__(self, config: Any) -> None:
        types = len(config.read_schema().entity_types)
        super().__init__(config, types)
        options, hidden = self.options, self.encoder.config.hidden_size
        self.spans = MentionScorer(hidden, options.span_width, options.max_words, types)
        self.ends = nn.Linear(2 * hidden, hidden)
        self.types = nn.Embedding(types, hidden)
        self.antecedents = AntecedentScorer(hidden)
        self.relations = RelationScorer(
            hidden, options.classifier_width, options.block_size, len(config.labels) + 1
        )
        self.dropout = nn.Dropout(options.dropout)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, PairClassifier):
            module.reset()
        if module is self.types:
            init.normal_(module.weight, std=_TYPE_SCALE)

    def word_states(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """(words, hidden): the mean of each word's first and last piece."""
        states = self.piece_states(Windows.among(tensors)).flatten(0, 1)
        return self.dropout(functional.embedding(tensors["word_pieces"], states).mean(dim=1))

    def mention_states(self, words: Tensor, spans: Tensor, types: Tensor) -> Tensor:
        ends = torch.stack([spans[:, 0], spans[:, 1] - 1], dim=1)
        inner = spans[:, :1] + torch.arange(self.options.max_words, device=spans.device)
        is_inside = (inner < spans[:, 1:])[..., None]
        total = (functional.embedding(inner.minimum(ends[:, 1:]), words) * is_inside).sum(dim=1)
        of_ends = self.ends(functional.embedding(ends, words).flatten(1))
        return total / is_inside.sum(dim=1) + of_ends + self.types(types)

    def forward(self, **tensors: Tensor) -> dict[str, Tensor]:
        """The loss, on gold mentions and entities: a sum in each document, and then a mean."""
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
            owners, candidates = tensors["entities"], [tensors[k] for k in Antecedents._fields]
            is_true = (owners[candidates[0]] == owners[:, None]) & candidates[1]
            total += antecedent_loss(self.antecedents(mentions, *candidates), is_true)
            tables = self.relations.tables(words, mentions, owners, tensors["entity_features"])
            logits = self.relations(tables, tensors)
            total += adaptive_threshold_loss(logits, tensors["labels"]) * len(logits)
        return {"loss": total / len(tensors["copies"])}


AutoConfig.register(GraphConfig.model_type, GraphConfig)
AutoModel.register(GraphConfig, GraphNetwork)
