"""What both networks of `spans` share: the training split's counts, saved with the weights."""

from typing import Any

import torch
from torch import nn
from transformers import initialization as init

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.parts.encoder import EncoderNetwork
from docie_bench.zoo.spans.lexicon import Lexicon


class CountingConfig(ExtractorConfig):
    lexicon_size: int = 1


class CountingNetwork(EncoderNetwork):
    def __init__(self, config: Any, roles: int) -> None:
        super().__init__(config)
        self.lexicon_keys = nn.Buffer(torch.zeros(config.lexicon_size, dtype=torch.int64))
        self.lexicon_counts = nn.Buffer(torch.zeros(config.lexicon_size, 1 + 2 * roles))

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, nn.Linear):  # an encoder's 0.02 is too little for so few inputs
            bound = module.in_features**-0.5
            init.uniform_(module.weight, -bound, bound)

    def lexicon(self) -> Lexicon:
        return Lexicon(self.lexicon_keys.cpu().numpy(), self.lexicon_counts.cpu().numpy())

    def keep(self, lexicon: Lexicon) -> None:
        self.lexicon_keys, self.lexicon_counts = (
            nn.Buffer(torch.from_numpy(table).to(self.device)) for table in lexicon
        )
        self.config.lexicon_size = len(lexicon.keys)
        self.config.keeps_training_strings = len(lexicon.keys) > 1
