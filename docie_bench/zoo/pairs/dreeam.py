"""DREEAM (Ma et al. 2023): ATLOP whose pairs' attention is taught where the evidence is."""

from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.pairs import atlop
from docie_bench.zoo.pairs.batch import Batch
from docie_bench.zoo.pairs.specs import DreeamOptions

_LEAST_SHARE = 1e-30


def context_weights(attention: Tensor, links: Tensor) -> Tensor:
    """q: (documents, links, length), summing to 1 over the text."""
    return _shares(torch.cat([weights for _, weights in atlop.link_weights(attention, links)], 2))


def sentence_shares(attention: Tensor, links: Tensor, sentence_of: Tensor, count: int) -> Tensor:
    """p: (documents, links, sentences). sentence_of counts from 1: what 0 has is lost."""
    sums = attention.new_zeros(*links.shape[:2], count + 1)
    for stretch, weights in atlop.link_weights(attention, links):
        sums = sums.scatter_add(2, sentence_of[:, None, stretch].expand_as(weights), weights)
    return _shares(sums)[..., 1:]


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(dim=2, keepdim=True).clamp_min(atlop.LEAST_MASS)


def _divergence(targets: Tensor, shares: Tensor) -> Tensor:
    return (targets.xlogy(targets) - targets * shares.clamp_min(_LEAST_SHARE).log()).sum()


class DreeamConfig(ExtractorConfig):
    model_type = "docie-dreeam"


class DreeamNetwork(atlop.AtlopNetwork):
    config_class = DreeamConfig
    options_class = DreeamOptions
    options: DreeamOptions

    def layer_mix(self) -> Tensor:
        return self.mean_of_last(self.options.layers)

    def attention_of(self, batch: Batch) -> Tensor:
        return atlop.entity_attention(list(self.read(batch.windows, batch.markers)), batch)

    def forward(self, **tensors: Tensor) -> dict[str, Any]:
        """Beside a `Batch`, and `sentence_of` for each position:

        evidence: (cited pairs, sentences), v. cited_links: each one's row among the links.
        related_pairs: the number that the evidence loss is a mean over.
        taught: a teacher's q, which takes the place of the evidence.
        """
        batch = Batch(*(tensors[name] for name in Batch._fields))
        readings = list(self.read(batch.windows, batch.markers))
        tokens = batch.windows.mean_states(readings)
        attention = atlop.entity_attention(readings, batch)
        entities = atlop.pool_mentions(tokens, batch.mentions)
        outputs = self.classify(
            batch, entities, atlop.pool_contexts(tokens, attention, batch.links)
        )
        if "taught" in tensors:
            both = tensors["taught"], context_weights(attention, batch.links)
            guidance = _divergence(*(q.flatten(0, 1)[batch.pair_links] for q in both))
            outputs["loss"] += self.options.evidence_weight * guidance / len(batch.pair_links)
            return outputs
        evidence = tensors["evidence"]
        shares = sentence_shares(attention, batch.links, tensors["sentence_of"], evidence.shape[1])
        if self.training:
            guidance = _divergence(evidence, shares.flatten(0, 1)[tensors["cited_links"]])
            outputs["loss"] += self.options.evidence_weight * guidance / tensors["related_pairs"]
        return outputs | {"shares": shares}


AutoConfig.register(DreeamConfig.model_type, DreeamConfig)
AutoModel.register(DreeamConfig, DreeamNetwork)
