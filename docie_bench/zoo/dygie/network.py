"""Span vectors, refined by coreference, and then classified alone and in pairs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel
from transformers import initialization as init

from docie_bench.tasks import task_of
from docie_bench.zoo.dygie.batch import DISTANCES
from docie_bench.zoo.dygie.spec import DygieOptions
from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.parts import kernels
from docie_bench.zoo.parts.encoder import EncoderNetwork, Windows
from docie_bench.zoo.parts.pooling import FLOOR, antecedent_loss, grouped

Tensors = Mapping[str, Tensor]

_UNITS, _FEATURE = 150, 20


class Spans(NamedTuple):
    """Every span's g = [first word; last word; width], which is built only for those kept."""

    words: Tensor  # (words, hidden)
    widths: Tensor  # (max_words, feature)
    ends: Tensor  # (spans, 2): the first word and the last
    changes: Tensor  # (changed spans + 1, g): what propagation adds, after a row of zeros
    change_of: Tensor  # (spans,): into `changes`

    def vectors(self, kept: Tensor) -> Tensor:
        ends = self.ends[kept]
        parts = [functional.embedding(ends, self.words).flatten(1), self.widths[ends.diff()[:, 0]]]
        return torch.cat(parts, dim=1) + self.changes.index_select(0, self.change_of[kept])


class Ffn(nn.Module):
    """Two ReLU layers and the scores. The first is applied to the parts of its input."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, _UNITS), nn.Linear(_UNITS, _UNITS)
        self.scores, self.dropout = nn.Linear(_UNITS, outputs), dropout

    def _rest(self, sums: Tensor) -> Tensor:
        rate = self.dropout * self.training
        hidden = kernels.dropout((sums + self.first.bias).relu(), rate)
        return self.scores(kernels.dropout(self.second(hidden).relu(), rate)).float()

    def of_spans(self, spans: Spans) -> Tensor:
        weights = self.first.weight.split([spans.words.shape[1]] * 2 + [_FEATURE], dim=1)
        tables = spans.words, spans.words, spans.widths
        rows = *spans.ends.unbind(dim=1), spans.ends.diff()[:, 0]
        parts = [
            (t @ w.T).index_select(0, r) for t, w, r in zip(tables, weights, rows, strict=True)
        ]
        if len(spans.changes) > 1:
            parts.append((spans.changes @ self.first.weight.T).index_select(0, spans.change_of))
        return self._rest(sum(parts[1:], parts[0]))

    def of_pairs(
        self, g: Tensor, firsts: Tensor, seconds: Tensor, extra: Tensor | None = None
    ) -> Tensor:
        """On [g_i; g_j; g_i * g_j; extra]."""
        as_first, as_second, as_product, *as_extra = self.first.weight.split(g.shape[1], dim=1)
        look_up = functional.embedding
        sums = look_up(firsts, g @ as_first.T) + look_up(seconds, g @ as_second.T)
        sums = sums + (look_up(firsts, g) * look_up(seconds, g)) @ as_product.T
        return self._rest(sums if extra is None else sums + extra @ as_extra[0].T)


def best_of_each(scores: Tensor, groups: Tensor, slots: Tensor) -> Tensor:
    """The spans at these `slots` once each group is sorted from its best, in text order."""
    order = scores.detach().argsort(descending=True, stable=True)
    return order[groups[order].argsort(stable=True)][slots].sort().values


class Coreference(nn.Module):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.mentions, self.pairs = Ffn(size, 1, dropout), Ffn(3 * size + _FEATURE, 1, dropout)
        self.distances = nn.Embedding(len(DISTANCES) + 1, _FEATURE)
        self.gate = nn.Linear(2 * size, size)

    def _chances(self, g: Tensor, m: Tensor, tensors: Tensors) -> Tensor:
        """As logarithms: (kept spans, 1 + antecedents), with none's first."""
        earlier, own = tensors["antecedents"], torch.arange(len(g), device=g.device)[:, None]
        steps = torch.arange(1, earlier.shape[1] + 1, device=g.device)
        distances = self.distances(torch.bucketize(steps, steps.new_tensor(DISTANCES), right=True))
        scores = m[own] + m[earlier] + self.pairs.of_pairs(g, own, earlier, distances)[..., 0]
        scores = scores.masked_fill(~tensors["is_antecedent"], FLOOR)
        return functional.pad(scores, (1, 0)).log_softmax(dim=1)

    def forward(self, spans: Spans, tensors: Tensors) -> tuple[Spans, Tensor, Tensor]:
        """The spans after one round of propagation, those that were kept, and their chances."""
        m = self.mentions.of_spans(spans)[:, 0]
        kept = best_of_each(m, tensors["segment_of"], tensors["mention_slots"])
        g = spans.vectors(kept)
        weights = self._chances(g, m[kept], tensors)[:, 1:].exp()
        u = functional.embedding_bag(
            tensors["antecedents"], g, mode="sum", per_sample_weights=weights
        )
        change = (1 - self.gate(torch.cat([g, u], dim=1)).sigmoid()) * (u - g)
        numbers = torch.arange(1, len(kept) + 1, device=kept.device)
        spans = spans._replace(
            changes=functional.pad(change, (0, 0, 1, 0)),
            change_of=spans.change_of.scatter(0, kept, numbers),
        )
        return spans, kept, self._chances(g + change, m[kept], tensors)


class DygieConfig(ExtractorConfig):
    model_type = "docie-dygie"


class DygieNetwork(EncoderNetwork):
    config_class = DygieConfig
    options_class = DygieOptions
    options: DygieOptions

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        size, rate = 2 * self.encoder.config.hidden_size + _FEATURE, self.options.head_dropout
        self.widths = nn.Embedding(self.options.max_words, _FEATURE)
        self.coreference = Coreference(size, rate) if self.options.coreference else None
        self.types = Ffn(size, len(config.labels), rate)
        self.has_relations = task_of(config.read_schema()).has_tuples
        if self.has_relations:
            self.arguments, self.relations = Ffn(size, 1, rate), Ffn(3 * size, 1, rate)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, nn.Linear | nn.Embedding):
            init.xavier_normal_(module.weight)

    def spans_of(self, tensors: Tensors) -> Spans:
        pieces = self.piece_states(Windows.among(tensors)).flatten(0, 1)[tensors["pieces"]]
        sizes, ends = tensors["word_sizes"], tensors["ends"]
        words = grouped(pieces, tensors["piece_words"], len(sizes)) / sizes[:, None]
        unchanged = words.new_zeros(1, 2 * words.shape[1] + _FEATURE), torch.zeros_like(ends[:, 0])
        return Spans(words, self.widths.weight, ends, *unchanged)

    def forward(self, **tensors: Tensor) -> dict[str, Tensor]:
        """Each softmax has "none" first, with the score 0. The loss is a sum in each segment."""
        spans, found = self.spans_of(tensors), {}
        if self.coreference:
            spans, found["mentions"], found["antecedents"] = self.coreference(spans, tensors)
        found["types"] = functional.pad(self.types.of_spans(spans), (1, 0))
        if self.has_relations:
            m = self.arguments.of_spans(spans)[:, 0]
            kept = best_of_each(m, tensors["sentence_of"], tensors["argument_slots"])
            scores = self.relations.of_pairs(spans.vectors(kept), *tensors["pairs"].unbind(dim=1))
            found["pairs"] = kept[tensors["pairs"]]
            found["relations"] = scores[:, 0] + m[found["pairs"]].sum(dim=1)
        return {"loss": self._loss(found, tensors)} if self.training else found

    def _loss(self, found: Tensors, tensors: Tensors) -> Tensor:
        total = functional.cross_entropy(found["types"], tensors["types"], reduction="sum")
        total = self.options.type_weight * total
        if self.coreference:
            entities = tensors["entities"][found["mentions"]]
            is_same = (entities[tensors["antecedents"]] == entities[:, None]) & (entities > 0)[
                :, None
            ]
            total += antecedent_loss(found["antecedents"], is_same & tensors["is_antecedent"])
        if self.has_relations:
            heads, tails = found["pairs"].unbind(dim=1)
            labels = tensors["related"][tensors["related_rows"][heads] + tensors["entities"][tails]]
            total += functional.binary_cross_entropy_with_logits(
                found["relations"], labels.float(), reduction="sum"
            )
        return total / len(tensors["segment_sizes"])


AutoConfig.register(DygieConfig.model_type, DygieConfig)
AutoModel.register(DygieConfig, DygieNetwork)
