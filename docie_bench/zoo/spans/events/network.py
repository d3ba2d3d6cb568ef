"""The network of `spans` for events. zoo/spans.md has its equations.

It is `SpansNetwork`, with the trigger as one more role, and then for each document:
1. The most probable spans are kept as mentions.
2. Each mention is scored as the anchor of an event of each type, unless the anchors are given.
3. For each anchor, the mentions around it are scored as its arguments in each role.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization as init

from docie_bench.tasks import task_of
from docie_bench.zoo.extractor import ExtractorConfig
from docie_bench.zoo.parts.batching import unpack
from docie_bench.zoo.parts.kernels import gather_rows
from docie_bench.zoo.parts.layers import MASKED_LOGIT
from docie_bench.zoo.spans.batch import SpansBatch
from docie_bench.zoo.spans.events import gold
from docie_bench.zoo.spans.network import (
    PRIOR,
    SpanScores,
    SpansNetwork,
    multi_instance_loss,
    spans_loss,
)

NEIGHBOURS = 256  # the mentions around an anchor that can be its arguments
MIN_PROB = 0.03  # less probable anchors and arguments are not passed on to decoding
_MENTIONS_PER_WORD = 0.4  # as in Lee et al. (2017)
_SPARE_MENTIONS = 16  # for short texts
WORD_BUCKETS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24, 32, 64, 128)
SENTENCE_BUCKETS = (1, 2, 3, 5, 9)
_MAX_SIBLINGS = 4
_ANCHORS_AT_ONCE = 128
_EMBEDDING_DEVIATION = 0.5


class Passage(NamedTuple):
    """One document of a batch. Spans are numbered by words x widths."""

    states: Tensor  # (words, 2, hidden): of each word's first and last subword
    positions: Tensor  # (words,): in the whole text
    sentences: Tensor  # (words,)
    span_vectors: Tensor  # (spans, size)
    span_logits: Tensor  # (spans, roles)
    document_logits: Tensor  # (roles + types,)
    arguments: Tensor  # (rows, 7): see `gold`. In prediction, only the given triggers.


class Mentions(NamedTuple):
    """In the order of the text."""

    spans: Tensor  # (mentions,)
    first: Tensor  # (mentions,): its first word
    last: Tensor  # (mentions,)
    logits: Tensor  # (mentions, roles): its span's, with no gradient
    vectors: Tensor  # (mentions, size)
    anchor_logits: Tensor  # (mentions, types)
    word_sums: Tensor  # (words + 1, size): cumulative, for the mean of the words between two


class EventScores(NamedTuple):
    """One document's probable anchors and arguments."""

    spans: Tensor  # (mentions,)
    roles: Tensor  # (mentions, roles): the probability that it fills the role in any event
    anchors: Tensor  # (anchors, 2): a mention and a type
    anchor_probs: Tensor  # (anchors,)
    arguments: Tensor  # (arguments, 3): an anchor, a mention and a role, sorted by anchor
    argument_probs: Tensor  # (arguments,): given that the anchor is one


class EventScorer(nn.Module):
    def __init__(
        self, hidden: int, size: int, widths: int, roles: int, types: int, dropout: float
    ) -> None:
        super().__init__()
        self.widths = widths
        self.dropout = nn.Dropout(dropout)
        self.words = nn.Linear(hidden, 2 * size)  # as a mention's first word, and between two
        self.last_word = nn.Linear(hidden, size, bias=False)
        self.span = nn.Linear(size + 2 * roles + types, size)
        self.anchor_output = nn.Linear(size, types)
        # The last row is for a type that training did not have, and stays 0.
        self.anchor_type = nn.Embedding(types + 1, size, padding_idx=types)
        self.given_type = nn.Embedding(types + 1, size, padding_idx=types)
        self.given_count = nn.Embedding(_MAX_SIBLINGS, size)
        self.as_anchor = nn.Linear(size, 2 * size)
        self.as_argument = nn.Linear(size, 2 * size)
        self.word_distance = nn.Embedding(2 * len(WORD_BUCKETS) + 2, size)
        self.sentence_distance = nn.Embedding(2 * len(SENTENCE_BUCKETS) + 1, size)
        self.crossed = nn.Linear(roles, size, bias=False)
        self.hidden = nn.Linear(size, size)
        self.argument_output = nn.Linear(size, roles)

    def span_numbers(self, rows: Tensor) -> Tensor:
        return rows[:, gold.FIRST_WORD] * self.widths + rows[:, gold.EXTRA_WORDS]

    def mentions(self, passage: Passage, required: Tensor, given: Tensor) -> Mentions:
        """Steps 1 and 2. `required` are rows of arguments to keep, and `given` are of triggers."""
        highest = passage.span_logits.detach().amax(dim=1)
        wanted = _SPARE_MENTIONS + int(_MENTIONS_PER_WORD * len(passage.states))
        best = highest.topk(min(wanted, int((highest > MASKED_LOGIT).sum()))).indices
        spans = torch.cat([best, self.span_numbers(required)]).unique()
        first = spans // self.widths
        last = first + spans % self.widths
        logits = passage.span_logits.detach()[spans].clamp_min(PRIOR)

        states = self.dropout(passage.states)
        as_first, as_between = self.words(states[:, 0]).chunk(2, dim=1)
        document = passage.document_logits.detach().expand(len(spans), -1) / 4
        of_span = torch.cat([passage.span_vectors[spans], 2 * logits.sigmoid(), document], dim=1)
        vectors = as_first[first] + self.last_word(states[last, 1]) + self.span(of_span)
        prior = logits.amax(dim=1, keepdim=True).clamp_max(0)
        anchor_logits = self.anchor_output(functional.gelu(vectors)) + prior

        # An argument is often the trigger of another event, so each mention is told if it is one.
        counts = given[:, gold.ANCHORED].clamp_max(_MAX_SIBLINGS) - 1
        marks = self.given_type(given[:, gold.TYPE]) + self.given_count(counts)
        vectors = vectors.index_add(0, torch.searchsorted(spans, self.span_numbers(given)), marks)
        word_sums = functional.pad(as_between.cumsum(dim=0), (0, 0, 1, 0))
        return Mentions(spans, first, last, logits, vectors, anchor_logits, word_sums)

    def arguments(
        self, passage: Passage, mentions: Mentions, anchors: Tensor, types: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Step 3. Gives (anchors, neighbours) of mentions, and their logits for each role."""
        count = min(NEIGHBOURS, len(mentions.spans))
        starts = (anchors - count // 2).clamp(0, len(mentions.spans) - count)
        near = starts[:, None] + torch.arange(count, device=anchors.device)
        anchor = anchors[:, None]

        def at(values: Tensor, index: Tensor) -> Tensor:
            return gather_rows(values[None], index[None])[0]

        typed = mentions.vectors[anchors] + self.anchor_type(types)
        added, multiplied = self.as_anchor(typed)[:, None].chunk(2, dim=2)
        near_added, near_multiplied = at(self.as_argument(mentions.vectors), near).chunk(2, dim=2)

        # What lies between the two: the words, and how many other fillers of each role.
        earlier, later = torch.minimum(anchor, near), torch.maximum(anchor, near)
        end = mentions.first[later]
        start = torch.minimum(mentions.last[earlier] + 1, end)
        between = at(mentions.word_sums, end) - at(mentions.word_sums, start)
        between = between / (end - start).clamp_min(1)[..., None]
        fillers = functional.pad(mentions.logits.sigmoid().cumsum(dim=0), (0, 0, 1, 0))
        crossed = (fillers[later] - fillers[earlier + 1]).clamp_min(0).log1p()

        side = (near - anchor).sign()
        gap = passage.positions[end] - passage.positions[mentions.last[earlier]]
        words_apart = _signed_bucket(side * gap.clamp_min(0), WORD_BUCKETS)
        words_apart = words_apart.masked_fill(side == 0, self.word_distance.num_embeddings - 1)
        sentences = passage.sentences[mentions.first]
        sentences_apart = _signed_bucket(sentences[near] - sentences[anchor], SENTENCE_BUCKETS)

        pairs = functional.gelu(
            added
            + near_added
            + multiplied * near_multiplied
            + between
            + self.crossed(2 * crossed)
            + self.word_distance(words_apart)
            + self.sentence_distance(sentences_apart)
        )
        pairs = pairs + functional.gelu(self.hidden(pairs))
        return near, self.argument_output(pairs) + mentions.logits[near].clamp_max(0)


def _signed_bucket(distances: Tensor, buckets: tuple[int, ...]) -> Tensor:
    """From 0 to 2 x buckets, with a distance of 0 in the middle."""
    sizes = torch.bucketize(distances.abs(), distances.new_tensor(buckets), right=True)
    return len(buckets) + distances.sign() * sizes


class EventsConfig(ExtractorConfig):
    model_type = "docie-spans.events"
    model_name: str = "spans"
    min_fillers: int = 1
    """The fewest that an event needs, its trigger included: as few as in training, or else 2."""


class EventsNetwork(SpansNetwork):
    config_class = EventsConfig
    extra_roles = 1

    def add_layers(self, hidden: int, roles: int, types: int) -> None:
        super().add_layers(hidden, roles, types)
        options = self.options
        self.gives_triggers = task_of(self.config.read_schema()).gives_triggers
        self.events = EventScorer(
            hidden, options.span_width, options.max_words, roles, types, options.dropout
        )
        self.type_has_role = nn.Buffer(torch.ones(types + 1, roles, dtype=torch.bool))

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        # At the scale of what they are added to, so that a short training can use the distances.
        if isinstance(module, nn.Embedding) and module in set(self.events.children()):
            init.normal_(module.weight[: module.padding_idx], std=_EMBEDDING_DEVIATION)

    def forward(self, **tensors: Tensor) -> dict[str, Any]:
        batch = unpack(SpansBatch, tensors)
        states = self.subword_states(tensors).float()
        with torch.autocast(self.device.type, enabled=False):  # as in `SpansNetwork`
            spans = self.spans(states, batch)
            candidates = self.candidates(spans, batch, self.options.candidates)
            passages = _passages(states, spans, batch, tensors["sentences"], tensors["arguments"])
            if self.training:
                loss = spans_loss(spans, candidates, batch, self.options.mention_weight)
                return {"loss": loss + sum(map(self.event_loss, passages)) / len(passages)}
            events = list(map(self.event_scores, passages))
        return {"spans": spans, "candidates": candidates, "events": events}

    def argument_logits(
        self, passage: Passage, mentions: Mentions, anchors: Tensor, types: Tensor
    ) -> tuple[Tensor, Tensor]:
        near, logits = self.events.arguments(passage, mentions, anchors, types)
        return near, logits.masked_fill(~self.type_has_role[types, None], MASKED_LOGIT)

    def event_loss(self, passage: Passage) -> Tensor:
        """Multi-instance losses of the anchors and, given each gold anchor, of its arguments."""
        rows = passage.arguments
        row_spans = self.events.span_numbers(rows)
        best = rows[_best_of_each(passage.span_logits[row_spans, rows[:, gold.ROLE]], rows)]
        anchors = best[best[:, gold.ANCHORED] > 0]
        given = anchors if self.gives_triggers else anchors[:0]
        mentions = self.events.mentions(passage, best, given)

        places = torch.searchsorted(mentions.spans, row_spans)
        is_kept = torch.isin(row_spans, mentions.spans)
        rows, places = rows[is_kept], places[is_kept]
        is_anchor = rows[:, gold.ANCHORED] > 0
        bags = torch.zeros_like(mentions.anchor_logits, dtype=torch.int64)
        bags[places[is_anchor], rows[is_anchor, gold.TYPE]] = rows[is_anchor, gold.FILLER]
        loss = multi_instance_loss(mentions.anchor_logits[None], _renumbered(bags[None]))

        at = torch.searchsorted(mentions.spans, self.events.span_numbers(anchors))
        near, logits = self.argument_logits(passage, mentions, at, anchors[:, gold.TYPE])
        offsets = places - near[:, :1]  # (anchors, rows)
        is_own = anchors[:, gold.EVENT, None] == rows[:, gold.EVENT]
        anchor, row = (is_own & (offsets >= 0) & (offsets < near.shape[1])).nonzero(as_tuple=True)
        bags = torch.zeros_like(logits, dtype=torch.int64)
        bags[anchor, offsets[anchor, row], rows[row, gold.ROLE]] = rows[row, gold.FILLER]
        # Each event counts once, however many anchors it has.
        shares = 1 / (anchors[:, gold.EVENT, None] == anchors[:, gold.EVENT]).sum(dim=1)
        return loss + multi_instance_loss(logits, _renumbered(bags), shares[:, None])

    def event_scores(self, passage: Passage) -> EventScores:
        given = passage.arguments
        mentions = self.events.mentions(passage, given, given)
        if self.gives_triggers:
            at = torch.searchsorted(mentions.spans, self.events.span_numbers(given))
            anchors = torch.stack([at, given[:, gold.TYPE]], dim=1)
            anchor_probs = torch.ones(len(anchors), device=at.device)
        else:
            probs = mentions.anchor_logits.sigmoid()
            is_best = functional.one_hot(probs.argmax(dim=0), len(probs)).T > 0  # of each type
            is_anchor = (probs > MIN_PROB) | is_best
            anchors, anchor_probs = is_anchor.nonzero(), probs[is_anchor]
        arguments, argument_probs = [], []
        for number, some in enumerate(anchors.split(_ANCHORS_AT_ONCE)):
            near, logits = self.argument_logits(passage, mentions, *some.unbind(dim=1))
            probs = logits.sigmoid()
            anchor, neighbour, role = found = (probs > MIN_PROB).nonzero(as_tuple=True)
            columns = [number * _ANCHORS_AT_ONCE + anchor, near[anchor, neighbour], role]
            arguments.append(torch.stack(columns, dim=1))
            argument_probs.append(probs[found])
        return EventScores(
            mentions.spans,
            mentions.logits.sigmoid(),
            anchors,
            anchor_probs,
            torch.cat(arguments),
            torch.cat(argument_probs),
        )


def _passages(
    states: Tensor, spans: SpanScores, batch: SpansBatch, sentences: Tensor, arguments: Tensor
) -> list[Passage]:
    word_states = gather_rows(states, batch.word_subwords)
    lengths = (batch.string_of[..., 0] > 0).sum(dim=1).tolist()
    return [
        Passage(
            word_states[row, :length],
            batch.word_positions[row, :length],
            sentences[row, :length],
            spans.vectors[row, :length].flatten(0, 1),
            spans.logits[row, :length].flatten(0, 1),
            spans.document_logits[row],
            arguments[row, arguments[row, :, gold.FILLER] > 0],
        )
        for row, length in enumerate(lengths)
    ]


def _best_of_each(logits: Tensor, rows: Tensor) -> Tensor:
    """For each filler, the row of its most probable mention."""
    order = logits.detach().argsort(descending=True, stable=True)
    order = order[rows[order, gold.FILLER].argsort(stable=True)]
    counts = rows[order, gold.FILLER].unique_consecutive(return_counts=True)[1]
    return order[counts.cumsum(dim=0) - counts]


def _renumbered(bags: Tensor) -> Tensor:
    """Each row's bags as 1, 2, 3 and so on, as `multi_instance_loss` needs. Bag 0 stays."""
    values, order = bags.flatten(1).sort(dim=1)
    is_new = values != functional.pad(values, (1, 0))[:, :-1]
    return torch.empty_like(order).scatter(1, order, is_new.cumsum(dim=1))
