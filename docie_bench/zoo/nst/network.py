"""Two readings of each piece, mixed by a gate, and a CRF over the tags."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel
from transformers import initialization as init

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.nst.spec import NstOptions
from docie_bench.zoo.parts import kernels
from docie_bench.zoo.parts.encoder import EncoderNetwork
from docie_bench.zoo.parts.sequences import BiLstm, Crf

_WORD_WIDTH, _UNITS = 100, 100
_SENTENCE_DROPOUT = 0.75  # of the other rate: 0.3 to 0.4


class NstConfig(ExtractorConfig):
    model_type = "docie-nst"


class NstNetwork(EncoderNetwork):
    config_class = NstConfig
    options_class = NstOptions

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.encoder.requires_grad_(False)
        inputs, tags = _WORD_WIDTH + self.encoder.config.hidden_size, 1 + 2 * len(config.labels)
        self.words = nn.Embedding(self.encoder.config.vocab_size, _WORD_WIDTH)
        self.words.requires_grad_(self.options.train_embeddings)
        self.in_window, self.in_sentence = BiLstm(inputs, _UNITS), BiLstm(inputs, _UNITS)
        self.gate = nn.Linear(4 * _UNITS, 2 * _UNITS)
        self.tags, self.crf = nn.Linear(2 * _UNITS, tags), Crf(tags)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if module is self.words:
            bound = (3 / _WORD_WIDTH) ** 0.5
            init.uniform_(self.words.weight, -bound, bound)

    def train(self, mode: bool = True) -> Self:
        """The encoder has no dropout, so that its features can be kept."""
        super().train(mode)
        self.encoder.eval()
        return self

    def layer_mix(self) -> Tensor:
        return self.mean_of_last(self.encoder.config.num_hidden_layers)

    def emissions(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """From each piece's `ids` and its two `features`, (pieces, 2, hidden).

        `windows` and `sentences` are rows of pieces, -1 for padding. Gives (windows, length, tags).
        """
        rate, words = self.options.dropout * self.training, self.words(tensors["ids"])
        readings = []
        for number, (name, lstm) in enumerate(
            {"windows": self.in_window, "sentences": self.in_sentence}.items()
        ):
            pieces = torch.cat([words, tensors["features"][:, number]], dim=1)
            rows = functional.embedding(tensors[name].clamp_min(0), kernels.dropout(pieces, rate))
            readings.append(lstm(rows, tensors[name] >= 0))
        in_window = kernels.dropout(readings[0], rate)
        in_sentence = functional.embedding(tensors["sentence_places"], readings[1].flatten(0, 1))
        in_sentence = kernels.dropout(in_sentence, _SENTENCE_DROPOUT * rate)
        gate = self.gate(torch.cat([in_window, in_sentence], dim=2)).sigmoid()
        return self.tags(torch.lerp(in_sentence, in_window, gate))

    def forward(self, **tensors: Tensor) -> dict[str, Any]:
        with torch.autocast(self.device.type, enabled=False):
            emissions, is_real = self.emissions(tensors), tensors["windows"] >= 0
            if self.training:
                return {"loss": self.crf.loss(emissions, tensors["tags"], is_real).mean()}
            return {"paths": self.crf.best(emissions, is_real)}


AutoConfig.register(NstConfig.model_type, NstConfig)
AutoModel.register(NstConfig, NstNetwork)
