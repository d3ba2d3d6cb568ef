"""Classifying pairs of entities, from the entities and from the places where they meet."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from docie_bench.zoo.pairs.classifier import PairClassifier
from docie_bench.zoo.pairs.ranking import Pairing
from docie_bench.zoo.parts.meetings import Meetings, meetings_of
from docie_bench.zoo.parts.pooling import FLOOR, attended
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Floats, Integers
from docie_bench.zoo.spans.graph.likeness import PLACE_FEATURES, SPELLING_FEATURES, Names
from docie_bench.zoo.spans.graph.mentions import Mentions

_OUTER, _INNER = 4, 12  # words beside a mention: away from the other one, and towards it
_SLOTS = 2 * (_OUTER + _INNER)
_KEY, _VALUE = 32, 128
_MOST_MEETINGS = 64  # of one link
_MEETINGS_AT_ONCE = 4096
_ENTITY_FEATURES = 3


class Pairs(NamedTuple):
    """A view is a meeting as one ordered pair sees it."""

    paired: Integers  # the entities that are in a pair
    pairs: Integers  # (pairs, 2): into `paired`, sorted
    meetings: Integers  # (meetings, 2): the earlier mention and the later
    meeting_features: Floats
    around: Integers  # (meetings, slots): words beside the two
    around_kinds: Integers  # (meetings, slots): 0 for no word, 2 for one between the two, else 1
    view_meetings: Integers
    view_pairs: Integers
    view_is_reversed: Integers  # 1 if the head is the later mention


def allowed_meetings(mentions: Mentions, pairing: Pairing) -> Meetings:
    meetings = meetings_of(mentions.entities)
    is_allowed = pairing.allows_either_way(meetings.links)[meetings.link_of]
    return meetings.only(is_allowed & (meetings.ranks < _MOST_MEETINGS))


def in_chunks(meetings: Meetings) -> Iterator[Meetings]:
    """A link's meetings stay together."""
    starts = meetings.link_of.searchsorted(meetings.link_of[::_MEETINGS_AT_ONCE]).tolist()
    for start, end in zip(starts, [*starts[1:], len(meetings.link_of)], strict=False):
        first, last = meetings.link_of[[start, end - 1]]
        link_of = meetings.link_of[start:end] - first
        yield Meetings(meetings.mentions[start:end], link_of, meetings.links[first : last + 1])


def pairs_of(
    meetings: Meetings, mentions: Mentions, names: Names, pairing: Pairing, words: int
) -> Pairs:
    pairs, (earlier, later) = pairing.ordered(meetings.links), meetings.mentions.T
    ends = mentions.entities[meetings.mentions]
    ends = np.concatenate([ends, ends[:, ::-1]])
    (views,) = pairing.allows(ends).nonzero()
    digits = np.array([mentions.entities.max(initial=0) + 1, 1])
    is_reversed, view_meetings = np.divmod(views, max(1, len(earlier)))

    (start, end), (next_start, next_end) = (
        mentions.spans[m].T[..., None] for m in (earlier, later)
    )
    outer, inner = np.arange(_OUTER), np.arange(_INNER)
    around = np.hstack([start - 1 - outer, end + inner, next_start - 1 - inner, next_end + outer])
    kinds = (around >= 0) * (around < words) * (1 + (around >= end) * (around < next_start))
    return Pairs(
        paired := np.unique(pairs),
        paired.searchsorted(pairs),
        meetings.mentions,
        np.hstack([names.spelling(earlier, later), names.places(earlier, later)]),
        around.clip(0, words - 1),
        kinds,
        view_meetings,
        (pairs @ digits).searchsorted(ends[views] @ digits),
        is_reversed,
    )


def entity_features(text: Worded, mentions: Mentions, entities: int) -> Floats:
    """Whether it is mentioned first of all, or in the first sentence, and how often."""
    features = np.zeros((entities, _ENTITY_FEATURES), dtype=np.float32)
    features[mentions.entities[:1], 0] = 1
    features[mentions.entities[text.sentence_of(mentions.spans[:, 0]) == 0], 1] = 1
    features[:, 2] = 1 - 1 / np.bincount(mentions.entities, minlength=entities).clip(min=1)
    return features


class Tables(NamedTuple):
    """What all pairs of a batch draw on."""

    words: Tensor  # (words, key + value)
    queries: Tensor  # (mentions, 2, key): as the earlier mention, and as the later
    sides: Tensor  # (mentions, 2, hidden): as the head's mention, and as the tail's
    entities: Tensor  # (entities, hidden)


class RelationScorer(nn.Module):
    def __init__(self, hidden: int, width: int, block: int, classes: int) -> None:
        super().__init__()
        self.words = nn.Linear(hidden, _KEY + _VALUE, bias=False)
        self.mentions = nn.Linear(hidden, 2 * (_KEY + hidden))
        self.salience = nn.Linear(hidden, 1, bias=False)
        self.entity_features = nn.Linear(_ENTITY_FEATURES, hidden, bias=False)
        self.slots = nn.Embedding(3 * _SLOTS, 1)
        self.meeting = nn.Linear(_VALUE + SPELLING_FEATURES + PLACE_FEATURES, 2 * hidden)
        self.relevance = nn.Linear(hidden, 1, bias=False)
        self.classifier = PairClassifier(hidden, width, block, classes, context=True)

    def tables(self, words: Tensor, mentions: Tensor, owners: Tensor, features: Tensor) -> Tables:
        """owners: each mention's entity. features: of each entity."""
        projected = self.mentions(mentions).unflatten(1, (2, -1))
        entities = attended(mentions, self.salience(mentions), owners, len(features))
        entities = entities + self.entity_features(features)
        return Tables(self.words(words), projected[..., :_KEY], projected[..., _KEY:], entities)

    def forward(self, tables: Tables, given: Mapping[str, Tensor]) -> Tensor:
        """given: the fields of `Pairs`. Gives (pairs, classes)."""
        earlier, later = given["meetings"].unbind(dim=1)
        kinds, views = given["around_kinds"], given["view_meetings"]
        keys, values = functional.embedding(given["around"], tables.words).split([_KEY, _VALUE], 2)
        queries = tables.queries[:, 0][earlier] + tables.queries[:, 1][later]
        scores = (keys * queries[:, None]).sum(dim=2) * _KEY**-0.5 + kinds
        scores = (
            scores + self.slots(kinds * _SLOTS + torch.arange(_SLOTS, device=kinds.device))[..., 0]
        )
        attention = scores.masked_fill(kinds == 0, FLOOR).softmax(dim=1)
        read = torch.cat([(attention[:, None] @ values)[:, 0], given["meeting_features"]], dim=1)

        is_reversed, ends = given["view_is_reversed"], given["meetings"][views]
        heads, tails = torch.where(is_reversed[:, None] > 0, ends.flip(1), ends).unbind(dim=1)
        by_direction = self.meeting(read).unflatten(1, (2, -1)).flatten(0, 1)
        vectors = functional.gelu(
            by_direction.index_select(0, 2 * views + is_reversed)
            + tables.sides[:, 0].index_select(0, heads)
            + tables.sides[:, 1].index_select(0, tails)
        )
        pairs = given["pairs"]
        contexts = attended(vectors, self.relevance(vectors), given["view_pairs"], len(pairs))
        # Only the entities of these pairs are projected, however many the document has.
        entities = tables.entities.index_select(0, given["paired"])
        rows = torch.arange(len(pairs), device=pairs.device)
        return self.classifier(entities, contexts, *pairs.unbind(dim=1), rows)
