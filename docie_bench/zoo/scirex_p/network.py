"""The main network with its three heads, and the second encoder that compares two strings."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.parts import kernels
from docie_bench.zoo.parts.encoder import EncoderNetwork, Windows
from docie_bench.zoo.parts.pooling import attended, grouped
from docie_bench.zoo.parts.sequences import BiLstm, Crf
from docie_bench.zoo.scirex_p.batch import feature_count
from docie_bench.zoo.scirex_p.spec import ScirexPOptions
from docie_bench.zoo.scirex_p.tags import legal_transitions

Tensors = Mapping[str, Tensor]

_LSTM_UNITS, _UNITS, _PAIR_UNITS = 200, 150, 200


class Ffn(nn.Module):
    def __init__(self, inputs: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, _UNITS), nn.Linear(_UNITS, _UNITS)
        self.dropout = dropout

    def forward(self, inputs: Tensor) -> Tensor:
        return self.after_first(self.first(inputs))

    def after_first(self, sums: Tensor) -> Tensor:
        rate = self.dropout * self.training
        hidden = kernels.dropout(functional.gelu(sums), rate)
        return kernels.dropout(functional.gelu(self.second(hidden)), rate)


class ScirexPConfig(ExtractorConfig):
    model_type = "docie-scirex-p"


class ScirexPNetwork(EncoderNetwork):
    config_class = ScirexPConfig
    options_class = ScirexPOptions
    options: ScirexPOptions

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        options, roles, layers = self.options, len(config.labels), self.encoder.encoder.layer
        self.encoder.embeddings.requires_grad_(options.train_embeddings)
        layers[: -options.trained_layers].requires_grad_(False)
        hidden, words, rate = self.encoder.config.hidden_size, 2 * _LSTM_UNITS, options.head_dropout
        self.mix = nn.Parameter(torch.zeros(len(layers)))
        self.lstm = BiLstm(hidden, _LSTM_UNITS)
        self.tagging, self.tags = Ffn(words, rate), nn.Linear(_UNITS, 1 + 4 * roles)
        self.crf = Crf(1 + 4 * roles, legal_transitions(roles))
        self.attention = nn.Linear(words, 1, bias=False)
        size = 3 * words + feature_count(roles)
        self.salience, self.salient = Ffn(size, rate), nn.Linear(_UNITS + feature_count(roles), 1)
        self.absent = nn.Parameter(torch.zeros(roles, size))
        self.relations, self.related = Ffn(roles * size, rate), nn.Linear(_UNITS, 1)
        if options.coreference:
            self.pair_encoder = copy.deepcopy(self.encoder)
            self.same = nn.Sequential(
                nn.Linear(hidden, _PAIR_UNITS), nn.ReLU(), nn.Linear(_PAIR_UNITS, 1)
            )
        self.post_init()

    def start_from_encoder(self) -> None:
        if self.options.coreference:
            self.pair_encoder.load_state_dict(self.encoder.state_dict())

    def layer_mix(self) -> Tensor:
        return self.mix.softmax(dim=0)

    def word_states(self, tensors: Tensors) -> Tensor:
        """(words, size), chunk after chunk. `chunks` has each one's words, -1 for padding."""
        words = self.piece_states(Windows.among(tensors)).flatten(0, 1)[tensors["first_pieces"]]
        words = kernels.dropout(words, self.options.head_dropout * self.training)
        with torch.autocast(self.device.type, enabled=False):
            rows = functional.embedding(tensors["chunks"].clamp_min(0), words)
            states = self.lstm(rows, tensors["chunks"] >= 0)
        return states.flatten(0, 1).index_select(0, tensors["chunk_places"])

    def emissions(self, words: Tensor, segments: Tensor) -> Tensor:
        return functional.embedding(segments.clamp_min(0), self.tags(self.tagging(words))).float()

    def mention_vectors(self, words: Tensor, tensors: Tensors) -> Tensor:
        inner, ends = words.index_select(0, tensors["inner_words"]), tensors["ends"]
        means = attended(inner, self.attention(inner).float(), tensors["inner_owners"], len(ends))
        return torch.cat(
            [functional.embedding(ends, words).flatten(1), means, tensors["features"]], 1
        )

    def salience_logits(self, mentions: Tensor, features: Tensor) -> Tensor:
        return self.salient(torch.cat([self.salience(mentions), features], dim=1))[:, 0].float()

    def tuple_logits(self, mentions: Tensor, tensors: Tensors) -> Tensor:
        """The first layer is applied to each cell, and a view adds up its cells."""
        roles, owners = tensors["cell_roles"], tensors["cell_owners"]
        members = mentions.index_select(0, tensors["cell_mentions"])
        counts = grouped(members.new_ones(len(members), 1), owners, len(roles))
        means = grouped(members, owners, len(roles)) / counts.clamp_min(1)
        cells = means.where(counts > 0, self.absent.index_select(0, roles))
        by_role = self.relations.first.weight.unflatten(1, self.absent.shape)
        projected = torch.einsum("cs,urs->cru", cells, by_role).float()
        projected = projected[torch.arange(len(roles), device=roles.device), roles]
        sums = (
            functional.embedding(tensors["views"], projected).sum(dim=1) + self.relations.first.bias
        )
        hidden, tuples = self.relations.after_first(sums), len(tensors["tuple_labels"])
        return self.related(grouped(hidden, tensors["view_tuples"], tuples, "amax"))[:, 0].float()

    def same_logits(self, tensors: Tensors) -> Tensor:
        inputs = {k.removeprefix("pair_"): v for k, v in tensors.items() if k.startswith("pair_")}
        return self.same(self.pair_encoder(**inputs).last_hidden_state[:, 0])[:, 0].float()

    def forward(self, **tensors: Tensor) -> dict[str, Tensor]:
        """On gold mentions and entities. The weights make each term a mean within its chunk."""
        words, segments = self.word_states(tensors), tensors["segments"]
        tags, mentions = tensors["tags"][segments], self.mention_vectors(words, tensors)
        losses = self.crf.loss(self.emissions(words, segments), tags, segments >= 0)
        total = (losses * tensors["segment_weights"]).sum()
        logits = {
            "salience": self.salience_logits(mentions, tensors["features"]),
            "tuple": self.tuple_logits(mentions, tensors),
        } | ({"same": self.same_logits(tensors)} if self.options.coreference else {})
        for name, found in logits.items():
            labels, weights = tensors[f"{name}_labels"], tensors[f"{name}_weights"]
            total += functional.binary_cross_entropy_with_logits(
                found, labels, weights, reduction="sum"
            )
        return {"loss": total / len(tensors["chunks"])}


AutoConfig.register(ScirexPConfig.model_type, ScirexPConfig)
AutoModel.register(ScirexPConfig, ScirexPNetwork)
