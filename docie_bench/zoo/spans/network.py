"""The encoder and the scorers above it, for role fillers, templates and tuples."""

from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel

from docie_bench.zoo.parts.encoder import Windows
from docie_bench.zoo.spans.batch import Batch
from docie_bench.zoo.spans.counting import CountingConfig, CountingNetwork
from docie_bench.zoo.spans.features import feature_count
from docie_bench.zoo.spans.loss import spans_loss
from docie_bench.zoo.spans.scorers import CandidateScorer, SpanScorer
from docie_bench.zoo.spans.specs import SpansOptions


class SpansConfig(CountingConfig):
    model_type = "docie-spans"


class SpansNetwork(CountingNetwork):
    config_class = SpansConfig
    options_class = SpansOptions
    options: SpansOptions

    def __init__(self, config: Any) -> None:
        super().__init__(config, len(config.labels))
        options, hidden = self.options, self.encoder.config.hidden_size
        roles, types = len(config.labels), len(config.read_schema().template_types)
        width, features = options.span_width, feature_count(roles)
        self.spans = SpanScorer(hidden, width, options.max_words, features, roles, types)
        self.candidates = CandidateScorer(width, features, roles, types, 2 * options.dropout)
        self.post_init()

    def forward(self, **tensors: Tensor) -> dict[str, Any]:
        batch = Batch(*(tensors[name] for name in Batch._fields))
        states = self.piece_states(Windows.among(tensors))
        # Probabilities near 0 are summed and divided here, which half precision cannot do.
        # And a CPU would compile half-precision kernels for each number of words.
        with torch.autocast(self.device.type, enabled=False):
            spans = self.spans(states.float(), batch)
            candidates = self.candidates(spans, batch, self.options.candidates)
            if self.training:
                return {"loss": spans_loss(spans, candidates, batch, self.options.mention_weight)}
        return {"spans": spans, "candidates": candidates}


AutoConfig.register(SpansConfig.model_type, SpansConfig)
AutoModel.register(SpansConfig, SpansNetwork)
