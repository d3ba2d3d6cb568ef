"""The layers above the encoder: spans, then their likeliest strings, then pairs of those.

zoo/spans.md has the equations.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.parts.kernels import rows_at
from docie_bench.zoo.parts.pooling import FLOOR, grouped
from docie_bench.zoo.spans.batch import Batch

_PRIOR = -8.0  # nearly no span is a mention
_STRETCHES = 32  # of a document, in which two strings can meet
_PAIR_WIDTH = 64
_PAIR_FEATURES = 7


def by_width(values: Tensor, widths: int) -> Tensor:
    """(documents, words, size) to (documents, words, widths, size), of each span's last word."""
    return functional.pad(values, (0, 0, 0, widths - 1)).unfold(1, widths, 1).mT


def last_and_mean(as_last: Tensor, as_inner: Tensor, widths: int) -> Tensor:
    """For each span, its last word's row of the one plus the mean of its words' of the other."""
    sizes = torch.arange(1, widths + 1, device=as_last.device)[:, None]
    return by_width(as_last, widths) + by_width(as_inner, widths).cumsum(dim=2) / sizes


class Spans(NamedTuple):
    vectors: Tensor  # (documents, words, widths, width)
    logits: Tensor  # (documents, words, widths, roles)
    document_logits: Tensor  # (documents, roles + template types): whether it has any such


class SpanScorer(nn.Module):
    def __init__(
        self, hidden: int, width: int, widths: int, features: int, roles: int, types: int
    ) -> None:
        super().__init__()
        self.opening = nn.Linear(hidden, 2 * width + 1)
        self.closing = nn.Linear(hidden, width, bias=False)
        self.sizes = nn.Embedding(widths, width)
        self.features = nn.Linear(features, width, bias=False)
        self.document = nn.Linear(hidden, width + roles + types)
        self.roles = nn.Linear(width, roles)

    def forward(self, states: Tensor, batch: Batch) -> Spans:
        """states: (documents, pieces, hidden)."""
        widths, width = self.sizes.weight.shape
        firsts, lasts = rows_at(states, batch.word_pieces).unbind(dim=2)
        as_first, as_inner, attention = self.opening(firsts).float().split(width, dim=2)
        attention = attention.masked_fill(batch.string_of[..., :1] == 0, FLOOR).softmax(dim=1)
        of_document = self.document(attention.mT @ firsts).float()
        vectors = functional.gelu(
            (as_first + of_document[..., :width])[:, :, None]
            + last_and_mean(self.closing(lasts), as_inner, widths)
            + self.sizes.weight
            + self.features(batch.features)
        )
        logits = self.roles(vectors).float() + _PRIOR
        logits = logits.masked_fill(batch.string_of[..., None] == 0, FLOOR)
        return Spans(vectors.float(), logits, of_document[:, 0, width:])


class Candidates(NamedTuple):
    """The likeliest strings of each document. Where it has too few, the rest have string 0."""

    strings: Tensor  # (documents, candidates)
    spans: Tensor  # (documents, candidates): its likeliest span, into words x widths
    logits: Tensor  # (documents, candidates, roles): that it names a filler of the role
    type_logits: Tensor  # (documents, candidates, template types): that it is in such a template
    same_entity: Tensor  # (documents, candidates, candidates)
    same_template: Tensor  # (documents, candidates, candidates)


class CandidateScorer(nn.Module):
    def __init__(self, width: int, features: int, roles: int, types: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.reading = nn.Linear(width, width)
        self.evidence = nn.Linear(features + 6 * roles + types, width)
        self.output = nn.Linear(width, roles + types)
        self.pair_sides = nn.Linear(width, 2 * _PAIR_WIDTH)
        self.pair_features = nn.Linear(_PAIR_FEATURES, _PAIR_WIDTH)
        self.pair_output = nn.Linear(_PAIR_WIDTH, 2)

    def forward(self, spans: Spans, batch: Batch, most: int) -> Candidates:
        string_of, logits = batch.string_of.flatten(1), spans.logits.flatten(1, 2)
        chances = logits.detach().sigmoid()
        weights = chances.amax(dim=2, keepdim=True) + 1e-12
        strings, slot_of = _likeliest(weights, string_of, most)
        slots = strings.shape[1] + 1

        def pooled(values: Tensor, reduce: str = "sum") -> Tensor:
            return grouped(values, slot_of, slots, reduce)[:, 1:]

        mass = pooled(weights).clamp_min(1e-12)
        vectors = pooled(spans.vectors.flatten(1, 2) * weights) / mass
        features = pooled(batch.features.flatten(1, 2) * weights) / mass
        is_best = weights == rows_at(grouped(weights, slot_of, slots, "amax"), slot_of)
        numbers = torch.arange(logits.shape[1], device=logits.device)[:, None]
        best = pooled(torch.where(is_best, numbers, len(numbers)), "amin").squeeze(2)

        is_real = (strings > 0)[..., None]
        highest = pooled(logits.detach(), "amax").clamp_min(_PRIOR)
        mean = pooled(chances, "mean") * is_real
        # Its expected mentions in the whole text. The first feature is half its count's logarithm.
        expected = (mean * (2 * features[..., :1]).exp()).log1p()
        evidence = [
            features,
            highest / 4,
            mean,
            expected,
            expected - expected.amax(dim=1, keepdim=True),
            mean - mean.amax(dim=1, keepdim=True),
            spans.document_logits.detach()[:, None].expand(-1, slots - 1, -1) / 4,
        ]
        hidden = functional.gelu(
            self.reading(self.dropout(vectors)) + self.evidence(torch.cat(evidence, dim=2))
        )
        outputs, roles = self.output(hidden).float(), logits.shape[2]
        role_logits = outputs[..., :roles] + highest.clamp_max(0)

        added, multiplied = self.pair_sides(hidden).chunk(2, dim=2)
        pairs = functional.gelu(
            added[:, :, None]
            + added[:, None]
            + multiplied[:, :, None] * multiplied[:, None]
            + self.pair_features(_pair_features(batch, slot_of, best, weights))
        )
        return Candidates(
            strings,
            best,
            role_logits.masked_fill(~is_real, FLOOR),
            outputs[..., roles:] + spans.document_logits[:, None, roles:],
            *self.pair_output(pairs).float().unbind(dim=3),
        )


def _likeliest(weights: Tensor, string_of: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The strings with the most expected mentions, and each span's place among them, from 1."""
    mass = grouped(weights, string_of, string_of.shape[1] + 1)[:, 1:, 0]
    values, strings = mass.topk(min(most, mass.shape[1]), dim=1)
    strings = (strings + 1) * (values > 0)
    places = torch.arange(1, strings.shape[1] + 1, device=strings.device) * (strings > 0)
    slots = strings.new_zeros(len(strings), mass.shape[1] + 1).scatter(1, strings, places)
    return strings, slots.gather(1, string_of)


def _pair_features(batch: Batch, slot_of: Tensor, best: Tensor, weights: Tensor) -> Tensor:
    """How alike and how near two strings are: (documents, candidates, candidates, features)."""
    widths, slots = batch.string_of.shape[2], best.shape[1] + 1
    first, extra_words = best // widths, best % widths
    is_inside = torch.arange(widths, device=best.device) <= extra_words[..., None]
    keys = rows_at(by_width(batch.word_keys[..., None], widths)[..., 0], first) * is_inside
    is_in_other = (keys[:, :, None, :, None] == keys[:, None, :, None]).any(dim=4)
    is_word = (keys != 0)[:, :, None]
    shared = (is_in_other & is_word).sum(dim=3) / is_word.sum(dim=3).clamp_min(1)
    initials = rows_at(batch.initials.flatten(1), best)
    letters = rows_at(batch.letters, first).masked_fill(extra_words > 0, 1)
    abbreviates = initials[:, :, None] == letters[:, None]

    places = batch.word_places.repeat_interleave(widths, dim=1)
    starts = grouped(places[..., None], slot_of, slots, "amin")[:, 1:]
    gaps = starts.mT - (starts + extra_words[..., None])  # between their first mentions
    gaps = torch.maximum(gaps, gaps.mT).clamp_min(0)
    length = (places * (slot_of > 0)).amax(dim=1, keepdim=True) + 1
    stretches = slot_of * _STRETCHES + (places * _STRETCHES // length).clamp_max(_STRETCHES - 1)
    spread = grouped(weights, stretches, slots * _STRETCHES).view(-1, slots, _STRETCHES)[:, 1:]
    spread = functional.normalize(spread, dim=2)
    features = [
        torch.maximum(shared, shared.mT),
        torch.minimum(shared, shared.mT),
        abbreviates | abbreviates.mT,
        gaps == 0,
        (gaps > 0) & (gaps <= 2),
        gaps.log1p() / 4,
        spread @ spread.mT,
    ]
    return 2 * torch.stack([feature.float() for feature in features], dim=3)
