"""ATLOP (Zhou et al. 2021): log-sum-exp over mentions, and context pooled by attention."""

from collections.abc import Iterator

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.pairs.batch import Batch
from docie_bench.zoo.pairs.extractor import PairExtractor
from docie_bench.zoo.pairs.network import PairNetwork
from docie_bench.zoo.parts.kernels import rows_at
from docie_bench.zoo.parts.reading import Reading

_PRODUCTS_AT_ONCE = 2**22
LEAST_MASS = 1e-12  # two entities may attend to nothing in common


def pool_mentions(tokens: Tensor, mentions: Tensor) -> Tensor:
    """Eq. 2. tokens: (documents, length, hidden). mentions: (documents, entities, mentions)."""
    states = rows_at(tokens, mentions.flatten(1)).unflatten(1, mentions.shape[1:])
    is_padding = mentions == 0
    is_padding[..., 0] = False  # a padding entity pools the first token, and so stays finite
    return states.masked_fill(is_padding[..., None], -torch.inf).logsumexp(dim=2)


def entity_attention(readings: list[Reading], batch: Batch) -> Tensor:
    """The markers' attention, averaged for each entity: (documents, length, entities, heads)."""
    with torch.autocast(batch.shares.device.type, enabled=False):
        return batch.windows.summed(
            (rows, torch.einsum("wem,whmk->wkeh", batch.shares[rows], attention))
            for rows, _, attention in readings
        )


def link_weights(attention: Tensor, links: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Eq. 3 before normalising, multiplied per head: (documents, links, stretch).

    A stretch of text at a time, since the products for all of it grow with length x entities^2.
    """
    entities = attention.shape[2]
    places = links[..., 0] * entities + links[..., 1]
    step = max(128, _PRODUCTS_AT_ONCE // (len(attention) * entities**2))
    for number, attended in enumerate(attention.split(step, 1)):
        # Products of two attention weights underflow in half precision.
        with torch.autocast(attention.device.type, enabled=False):
            products = (attended @ attended.mT).flatten(2)
        weights = products.gather(2, places[:, None].expand(-1, products.shape[1], -1)).mT
        yield slice(number * step, (number + 1) * step), weights


def pool_contexts(tokens: Tensor, attention: Tensor, links: Tensor) -> Tensor:
    """Eq. 4. Gives (documents, links, hidden)."""
    summed, total = tokens.new_zeros(()), tokens.new_zeros(())
    for stretch, weights in link_weights(attention, links):
        mass = weights.sum(dim=2, keepdim=True)
        scale = mass.detach().clamp_min(LEAST_MASS)
        summed, total = summed + (weights / scale) @ tokens[:, stretch] * scale, total + mass
    return summed / total.clamp_min(LEAST_MASS)


class AtlopConfig(ExtractorConfig):
    model_type = "docie-atlop"


class AtlopNetwork(PairNetwork):
    config_class: type[ExtractorConfig] = AtlopConfig

    def pool(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        queries = batch.markers if self.options.pair_context else None
        readings = list(self.read(batch.windows, queries))
        tokens = batch.windows.mean_states(readings)
        entities = pool_mentions(tokens, batch.mentions)
        if not self.options.pair_context:
            return entities, None
        return entities, pool_contexts(tokens, entity_attention(readings, batch), batch.links)


class Atlop(PairExtractor):
    network_class = AtlopNetwork


AutoConfig.register(AtlopConfig.model_type, AtlopConfig)
AutoModel.register(AtlopConfig, AtlopNetwork)
