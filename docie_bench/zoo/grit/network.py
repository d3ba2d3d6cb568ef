"""Source and target as one sequence, in which the source attends only to itself."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.grit.spec import GritOptions
from docie_bench.zoo.parts import bert_layers, kernels
from docie_bench.zoo.parts.encoder import EncoderNetwork

NO_POINTER = -100


class Source(NamedTuple):
    """It does not depend on the target, and so is read once."""

    input_ids: Tensor  # (windows, width)
    is_text: Tensor
    states: Tensor  # (windows, width, hidden)
    memories: list[tuple[Tensor, Tensor]]  # each layer's keys and values, in that shape


class GritConfig(ExtractorConfig):
    model_type = "docie-grit"


class GritNetwork(EncoderNetwork):
    config_class = GritConfig
    options_class = GritOptions

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        settings = self.encoder.config
        self.target_segment = (
            nn.Parameter(torch.zeros(settings.hidden_size))
            if settings.type_vocab_size < 2
            else None
        )
        if self.options.step_vectors:
            self.step_vectors = nn.Embedding(2 * len(config.labels), settings.hidden_size)
        self.post_init()

    def read_source(self, input_ids: Tensor, is_text: Tensor) -> Source:
        states, memories = bert_layers.embed(self.encoder, [input_ids]), []
        mask = kernels.additive_mask(is_text[:, None], kernels.compute_dtype(states))
        run = kernels.recomputing(_run_layer, self.options.gradient_checkpointing)
        for layer in self.encoder.encoder.layer:
            states, *memory = run(layer, states, mask)
            memories.append((memory[0], memory[1]))
        return Source(input_ids, is_text, states.unflatten(0, input_ids.shape), memories)

    def point(self, source: Source, pointers: Tensor) -> Tensor:
        """pointers: (windows, steps), from the opening 0. Gives (windows, steps, width)."""
        embeddings = self.encoder.embeddings
        tokens = embeddings.word_embeddings(source.input_ids.gather(1, pointers))
        if self.options.step_vectors:
            is_stop = pointers == source.is_text.sum(dim=1, keepdim=True) - 1
            tokens = tokens + self.step_vectors(next_steps(is_stop, len(self.config.labels)))
        states = embeddings(
            inputs_embeds=tokens if self.target_segment is None else tokens + self.target_segment,
            position_ids=pointers + bert_layers.first_position(self.encoder),
            token_type_ids=torch.full_like(pointers, self.target_segment is None),
        ).flatten(0, 1)
        windows, steps = pointers.shape
        earlier = source.is_text.new_ones(windows, steps, steps).tril()
        is_visible = torch.cat([source.is_text[:, None].expand(-1, steps, -1), earlier], dim=2)
        mask = kernels.additive_mask(is_visible, kernels.compute_dtype(states))
        for layer, memory in zip(self.encoder.encoder.layer, source.memories, strict=True):
            states, _, _ = _run_layer(layer, states, mask, memory)
        # Products of unscaled states are too large for half precision.
        with torch.autocast(self.device.type, enabled=False):
            logits = states.unflatten(0, pointers.shape).float() @ source.states.float().mT
        return logits.masked_fill(~source.is_text[:, None], -torch.inf)

    def forward(self, input_ids: Tensor, is_text: Tensor, targets: Tensor) -> dict[str, Tensor]:
        given = functional.pad(targets[:, :-1].clamp_min(0), (1, 0))
        logits = self.point(self.read_source(input_ids, is_text), given)
        return {"loss": functional.cross_entropy(logits.mT, targets, ignore_index=NO_POINTER)}


def next_steps(is_stop: Tensor, roles: int) -> Tensor:
    """What each target token is followed by: 2r for a start in role r, and 2r + 1 for an end."""
    places = torch.arange(is_stop.shape[1], device=is_stop.device)
    in_role = places - (places * is_stop).cummax(dim=1).values
    return 2 * is_stop.cumsum(dim=1).clamp_max(roles - 1) + in_role % 2


def _run_layer(
    layer: Any, states: Tensor, mask: Tensor, memory: tuple[Tensor, ...] = ()
) -> tuple[Tensor, ...]:
    """The new states, and the keys and values that they attended to."""
    query, *own = bert_layers.project(layer, states, "query", "key", "value")
    seen = [rows.unflatten(0, (len(mask), -1)) for rows in own]
    if memory:
        seen = [torch.cat(parts, dim=1) for parts in zip(memory, seen, strict=True)]
    key, value = (rows.flatten(0, 1) for rows in seen)
    attended = bert_layers.attend(layer, query, key, value, len(mask), mask)
    return bert_layers.finish(layer, attended, states), *seen


AutoConfig.register(GritConfig.model_type, GritConfig)
AutoModel.register(GritConfig, GritNetwork)
