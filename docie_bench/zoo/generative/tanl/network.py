"""TANL's network: the pretrained model, which may choose among the source's tokens alone."""

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel

from docie_bench.zoo.generative.network import (
    Decoded,
    Encoded,
    GenerativeConfig,
    GenerativeNetwork,
    Reading,
)
from docie_bench.zoo.generative.specs import TanlOptions


class TanlConfig(GenerativeConfig):
    model_type = "docie-tanl"


class TanlNetwork(GenerativeNetwork):
    config_class = TanlConfig
    options_class = TanlOptions
    options: TanlOptions

    def extras(self, reading: Reading, last_keys: Tensor, **rest: Tensor) -> dict[str, Tensor]:
        """`choices`: (documents, choices), the distinct ids that may be written; -1 pads."""
        if not self.options.source_vocabulary:
            return {}
        choices = rest["choices"]
        head = self.vocabulary.rows(choices.clamp(min=0), head=True) * self.config.output_scale
        return {"choices": choices, "head": head.to(last_keys.dtype)}

    def _among_choices(self, decoded: Decoded, encoded: Encoded) -> Tensor:
        logits = (decoded.states @ encoded.extras["head"].mT).float()
        is_padding = encoded.extras["choices"][:, None] < 0
        return logits.masked_fill(is_padding, -torch.inf).log_softmax(dim=2)

    def log_probabilities(self, decoded: Decoded, encoded: Encoded) -> Tensor:
        if not self.options.source_vocabulary:
            return super().log_probabilities(decoded, encoded)
        among = self._among_choices(decoded, encoded)
        size = len(self.vocabulary.words) + len(self.vocabulary.markers)
        places = encoded.extras["choices"][:, None].expand_as(among) % (size + 1)  # padding last
        scores = among.new_full((*among.shape[:2], size + 1), -torch.inf)
        return scores.scatter_(2, places, among)[..., :size]

    def best_tokens(self, decoded: Decoded, encoded: Encoded) -> tuple[Tensor, Tensor]:
        if not self.options.source_vocabulary:
            return super().best_tokens(decoded, encoded)
        scores, places = self._among_choices(decoded, encoded).max(dim=2)
        return scores, encoded.extras["choices"].gather(1, places)

    def token_losses(self, decoded: Decoded, encoded: Encoded, labels: Tensor) -> Tensor:
        if self.options.source_vocabulary:
            places = (encoded.extras["choices"][:, None] == labels[..., None]).byte().argmax(dim=2)
            losses = -self._among_choices(decoded, encoded).gather(2, places[..., None]).squeeze(2)
        else:
            losses = super().token_losses(decoded, encoded, labels)
        is_opening = labels == len(self.vocabulary.words)  # the first marker
        return torch.where(is_opening, losses * self.options.opening_weight, losses)


AutoConfig.register(TanlConfig.model_type, TanlConfig)
AutoModel.register(TanlConfig, TanlNetwork)
