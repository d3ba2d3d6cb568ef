"""The network of `spans` for role fillers, templates and tuples. zoo/spans.md has its equations.

In: a document's windows and a `SpansBatch`.
1. `RoleScorer` scores every span as a mention of each role: (documents, words, widths, roles).
2. `CandidateScorer` pools the spans of each string, keeps the most probable strings, and scores
   each as a filler: (documents, candidates, roles).
3. It also scores each pair of those as one entity, and as in one template.
Out: those scores or, in training, `spans_loss`: summed in a document and averaged over documents.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.parts.batching import unpack
from docie_bench.zoo.parts.kernels import gather_rows
from docie_bench.zoo.parts.layers import MASKED_LOGIT, scatter_reduce
from docie_bench.zoo.parts.span_scorer import LexiconNetwork, SpanScorer, last_words
from docie_bench.zoo.spans.batch import SpansBatch, feature_count
from docie_bench.zoo.spans.specs import SpansOptions

PRIOR = -8.0  # nearly no span is a mention
_MEAN_LOSS_WEIGHT = 0.5
_BINS = 32  # of positions in a document, to compare where two strings occur
_PAIR_WIDTH = 64
_PAIR_FEATURES = 7


class SpanScores(NamedTuple):
    vectors: Tensor  # (documents, words, widths, size)
    logits: Tensor  # (documents, words, widths, roles)
    document_logits: Tensor  # (documents, roles + template types): whether it has any such


class RoleScorer(SpanScorer):
    """Step 1. A span's vector also has W d, where d is an attention-pooled document vector."""

    def __init__(self, hidden: int, size: int, widths: int, roles: int, types: int) -> None:
        super().__init__(hidden, size, widths, feature_count(roles))
        self.document = nn.Linear(hidden, size + roles + types)
        self.roles = nn.Linear(size, roles)

    def add_word_projections(self, hidden: int, size: int) -> None:
        # A word as a span's first and inner word, and its attention logit; then as the last word.
        self.opening = nn.Linear(hidden, 2 * size + 1)
        self.closing = nn.Linear(hidden, size, bias=False)

    def forward(self, states: Tensor, batch: SpansBatch) -> SpanScores:
        """states: (documents, subwords, hidden)."""
        size = self.closing.out_features
        is_padding = batch.string_of[..., None] == 0
        firsts, lasts = gather_rows(states, batch.word_subwords).unbind(dim=2)
        as_first, as_inner, attention = self.opening(firsts).float().split(size, dim=2)
        attention = attention.masked_fill(is_padding[:, :, 0], MASKED_LOGIT).softmax(dim=1)
        document = self.document(attention.mT @ firsts).float()
        as_first = as_first + document[..., :size]
        vectors = self.span_vectors(as_first, self.closing(lasts), as_inner, batch.features)
        logits = (self.roles(vectors).float() + PRIOR).masked_fill(is_padding, MASKED_LOGIT)
        return SpanScores(vectors.float(), logits, document[:, 0, size:])


class CandidateScores(NamedTuple):
    """The top strings of each document. Where it has too few, the rest have string 0."""

    strings: Tensor  # (documents, candidates)
    spans: Tensor  # (documents, candidates): its most probable span, into words x widths
    logits: Tensor  # (documents, candidates, roles): that it names a filler of the role
    type_logits: Tensor  # (documents, candidates, template types): that it is in such a template
    same_entity: Tensor  # (documents, candidates, candidates)
    same_template: Tensor  # (documents, candidates, candidates)


class CandidateScorer(nn.Module):
    """Steps 2 and 3."""

    def __init__(self, size: int, roles: int, types: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        # The projections of the mean span vector and of the features. Stored weights name them.
        self.reading = nn.Linear(size, size)
        self.evidence = nn.Linear(feature_count(roles) + 6 * roles + types, size)
        self.output = nn.Linear(size, roles + types)
        self.pair_sides = nn.Linear(size, 2 * _PAIR_WIDTH)
        self.pair_features = nn.Linear(_PAIR_FEATURES, _PAIR_WIDTH)
        self.pair_output = nn.Linear(_PAIR_WIDTH, 2)

    def forward(self, spans: SpanScores, batch: SpansBatch, count: int) -> CandidateScores:
        string_of = batch.string_of.flatten(1)
        logits = spans.logits.flatten(1, 2)
        probs = logits.detach().sigmoid()
        weights = probs.amax(dim=2, keepdim=True) + 1e-12
        strings, slot_of = _top_strings(weights, string_of, count)
        slots = strings.shape[1] + 1

        def pooled(values: Tensor, reduce: str = "sum") -> Tensor:
            return scatter_reduce(values, slot_of, slots, reduce)[:, 1:]

        mass = pooled(weights).clamp_min(1e-12)
        vectors = pooled(spans.vectors.flatten(1, 2) * weights) / mass
        features = pooled(batch.features.flatten(1, 2) * weights) / mass
        is_best = weights == gather_rows(scatter_reduce(weights, slot_of, slots, "amax"), slot_of)
        numbers = torch.arange(logits.shape[1], device=logits.device)[:, None]
        best = pooled(torch.where(is_best, numbers, len(numbers)), "amin").squeeze(2)

        is_real = (strings > 0)[..., None]
        highest = pooled(logits.detach(), "amax").clamp_min(PRIOR)
        mean = pooled(probs, "mean") * is_real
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
        outputs = self.output(hidden).float()
        roles = logits.shape[2]
        role_logits = outputs[..., :roles] + highest.clamp_max(0)

        added, multiplied = self.pair_sides(hidden).chunk(2, dim=2)
        pairs = functional.gelu(
            added[:, :, None]
            + added[:, None]
            + multiplied[:, :, None] * multiplied[:, None]
            + self.pair_features(_pair_features(batch, slot_of, best, weights))
        )
        return CandidateScores(
            strings,
            best,
            role_logits.masked_fill(~is_real, MASKED_LOGIT),
            outputs[..., roles:] + spans.document_logits[:, None, roles:],
            *self.pair_output(pairs).float().unbind(dim=3),
        )


def _top_strings(weights: Tensor, string_of: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The strings with the most expected mentions, and each span's rank among them, from 1."""
    mass = scatter_reduce(weights, string_of, string_of.shape[1] + 1)[:, 1:, 0]
    values, strings = mass.topk(min(count, mass.shape[1]), dim=1)
    strings = (strings + 1) * (values > 0)
    positions = torch.arange(1, strings.shape[1] + 1, device=strings.device) * (strings > 0)
    slots = strings.new_zeros(len(strings), mass.shape[1] + 1).scatter(1, strings, positions)
    return strings, slots.gather(1, string_of)


def _pair_features(batch: SpansBatch, slot_of: Tensor, best: Tensor, weights: Tensor) -> Tensor:
    """How alike and how near two strings are: (documents, candidates, candidates, features)."""
    widths = batch.string_of.shape[2]
    slots = best.shape[1] + 1
    first, extra_words = best // widths, best % widths
    is_inside = torch.arange(widths, device=best.device) <= extra_words[..., None]
    keys = gather_rows(last_words(batch.word_keys[..., None], widths)[..., 0], first) * is_inside
    is_in_other = (keys[:, :, None, :, None] == keys[:, None, :, None]).any(dim=4)
    is_word = (keys != 0)[:, :, None]
    shared = (is_in_other & is_word).sum(dim=3) / is_word.sum(dim=3).clamp_min(1)
    initials = gather_rows(batch.initials.flatten(1), best)
    letters = gather_rows(batch.letters, first).masked_fill(extra_words > 0, 1)
    abbreviates = initials[:, :, None] == letters[:, None]

    positions = batch.word_positions.repeat_interleave(widths, dim=1)
    starts = scatter_reduce(positions[..., None], slot_of, slots, "amin")[:, 1:]
    gaps = starts.mT - (starts + extra_words[..., None])  # between their first mentions
    gaps = torch.maximum(gaps, gaps.mT).clamp_min(0)
    length = (positions * (slot_of > 0)).amax(dim=1, keepdim=True) + 1
    bins = (positions * _BINS // length).clamp_max(_BINS - 1)
    spread = scatter_reduce(weights, slot_of * _BINS + bins, slots * _BINS)
    spread = functional.normalize(spread.view(-1, slots, _BINS)[:, 1:], dim=2)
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


def multi_instance_loss(logits: Tensor, bags: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """At least one logit of each bag should be high, as one mention finds an entity.

    Bag 0 has the negatives. Both are (documents, ...), and a bag's number is below their size.
    `weights` are (documents, 1).
    """
    logits = logits.flatten(1)[..., None]
    bags = bags.flatten(1).long()
    size = bags.shape[1] + 1
    highest = scatter_reduce(logits.detach(), bags, size, "amax")
    sums = scatter_reduce((logits - gather_rows(highest, bags)).exp(), bags, size)
    any_of = functional.softplus(-(highest + sums.clamp_min(1).log())) * (sums > 0)
    each_of = scatter_reduce(functional.softplus(-logits), bags, size, "mean")
    negatives = functional.softplus(logits[..., 0]) * (bags == 0)
    positives = (any_of + _MEAN_LOSS_WEIGHT * each_of)[:, 1:, 0]
    return (positives * weights).sum() + (negatives * weights).sum()


def _binary_loss(logits: Tensor, labels: Tensor, counts: Tensor | float = 1.0) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")
    return (losses * counts).sum()


def spans_loss(
    spans: SpanScores, candidates: CandidateScores, batch: SpansBatch, mention_weight: float
) -> Tensor:
    is_real = candidates.strings > 0
    entities = gather_rows(batch.fills.flatten(1, 2), candidates.spans).long() * is_real[..., None]
    is_filler = (entities > 0).any(dim=2)
    templates = gather_rows(batch.members, entities).any(dim=2).float()  # of each candidate
    has_type = templates @ batch.types.float() > 0
    has_any = torch.cat([(batch.fills > 0).flatten(1, 2).any(dim=1), batch.types.any(dim=1)], dim=1)

    # Pairs of true fillers, weighted so that each filler counts once.
    is_other = ~torch.eye(is_real.shape[1], dtype=torch.bool, device=is_real.device)
    is_pair = is_filler[:, :, None] & is_filler[:, None] & is_other
    pair_weights = is_pair / is_pair.sum(dim=2, keepdim=True).clamp_min(1)
    is_same = ((entities[:, :, None] == entities[:, None]) & (entities > 0)[:, None]).any(dim=3)
    total = (
        mention_weight * multi_instance_loss(spans.logits, batch.bags)
        + _binary_loss(candidates.logits, entities > 0)
        + _binary_loss(spans.document_logits, has_any)
        + _binary_loss(candidates.type_logits, has_type, is_filler[..., None])
        + _binary_loss(candidates.same_entity, is_same, pair_weights)
        + _binary_loss(candidates.same_template, templates @ templates.mT > 0, pair_weights)
    )
    return total / len(is_real)


class SpansConfig(ExtractorConfig):
    model_type = "docie-spans"


class SpansNetwork(LexiconNetwork):
    config_class: type[ExtractorConfig] = SpansConfig
    options_class = SpansOptions
    options: SpansOptions
    extra_roles = 0
    """Those that it scores after the schema's."""

    def __init__(self, config: Any) -> None:
        roles = len(config.labels) + self.extra_roles
        super().__init__(config, roles)
        types = len(config.read_schema().template_types)
        self.add_layers(self.encoder.config.hidden_size, roles, types)
        self.post_init()

    def add_layers(self, hidden: int, roles: int, types: int) -> None:
        options = self.options
        size = options.span_width
        self.spans = RoleScorer(hidden, size, options.max_words, roles, types)
        self.candidates = CandidateScorer(size, roles, types, 2 * options.dropout)

    def forward(self, **tensors: Tensor) -> dict[str, Any]:
        batch = unpack(SpansBatch, tensors)
        states = self.subword_states(tensors)
        # Probabilities near 0 are summed and divided here, which half precision cannot do.
        # And a CPU would compile half-precision kernels for each number of words.
        with torch.autocast(self.device.type, enabled=False):
            spans = self.spans(states.float(), batch)
            candidates = self.candidates(spans, batch, self.options.candidates)
            if self.training:
                return {"loss": spans_loss(spans, candidates, batch, self.options.mention_weight)}
        return {"spans": spans, "candidates": candidates}
