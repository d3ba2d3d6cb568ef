"""The codec of `spans` for relations from the text alone."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Entity, Schema
from docie_bench.errors import DocieError
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.pairs.ranking import Pairing, Ranked, RelationCodec
from docie_bench.zoo.parts.batching import joined_rows
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.meetings import LEFT_OUT
from docie_bench.zoo.parts.tuning import choose_shift
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Floats, Integers
from docie_bench.zoo.spans.graph import joining, relations
from docie_bench.zoo.spans.graph.coreference import antecedents_of, entities_of
from docie_bench.zoo.spans.graph.likeness import Names
from docie_bench.zoo.spans.graph.mentions import Mentions, choose_mentions, grid_of
from docie_bench.zoo.spans.graph.network import GraphNetwork
from docie_bench.zoo.spans.lexicon import Lexicon
from docie_bench.zoo.system import Omissions

_MOST_NESTED = 0.02  # of the training mentions: fewer are strays, not worth the false ones
_MOST_PARTNERS = 2
# For each field that holds positions, the field whose rows they count.
_COUNTED_IN = {
    "spans": "word_features",
    "around": "word_features",
    "antecedents": "spans",
    "meetings": "spans",
    "entities": "entity_features",
    "paired": "entity_features",
    "pairs": "paired",
    "view_meetings": "meetings",
    "view_pairs": "pairs",
}


class Gold(NamedTuple):
    mentions: Mentions
    pairing: Pairing
    entities: int
    facts: Integers
    source: Document


class Example(NamedTuple):
    text: Worded
    gold: Gold | None


class Found(NamedTuple):
    entities: tuple[Entity, ...]
    ranked: list[Ranked]
    unscored_links: int = 0


class GraphExtractor(EncoderExtractor[Example]):
    network_class = GraphNetwork
    finds_relations = True
    """False where it only finds entities for another model."""

    def __init__(self, network: GraphNetwork, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(network, tokenizer)
        self.options, self.lexicon = network.options, network.lexicon()
        self.codec = RelationCodec(self.schema, self.options.max_labels)
        self._partners: dict[str, list[Document]] = {}
        """By a training document's id, those that it may be joined with."""

    @classmethod
    def create(cls, encoder: str, schema: Schema, options: Mapping[str, Any]) -> Self:
        if not schema.entity_types:
            raise DocieError(
                "No mention of the training data has a position in the text, so the model cannot "
                "learn to find any. Give the mentions their positions."
            )
        return super().create(encoder, schema, options)

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        widths, studied, nested, total = self.options.max_words, [], 0, 0
        for document in documents:
            text = self.worded(document)
            mentions = self._gold_mentions(document, text)
            spans = np.unique(mentions.spans, axis=0)
            nested += int((spans[1:, 0] < np.maximum.accumulate(spans[:-1, 1])).sum())
            total += len(spans)
            if self.options.lexicon:
                studied.append((text.words.string_keys(widths), mentions.as_gold(widths)))
        self.network.config.has_nested_mentions = nested > _MOST_NESTED * total
        if not self.network.config.has_nested_mentions:
            omissions["mentions that overlap another, too rare to be looked for"] += nested
        self.lexicon = Lexicon.of(studied, len(self.schema.entity_types))
        self.network.keep(self.lexicon)
        by_separator: dict[str, list[Document]] = {}
        for document in joining.with_a_lone_type([d for d in documents if d.sentences]):
            self._partners[document.id] = by_separator.setdefault(document.separator, [])
            self._partners[document.id].append(document)

    def _gold_mentions(self, document: Document, text: Worded) -> Mentions:
        owned = [(m, n) for n, entity in enumerate(document.entities) for m in entity.mentions]
        spans = text.spans_of(document, [mention for mention, _ in owned])
        types = {
            (*span, entity): self.schema.entity_types.index(mention.type)
            for (mention, entity), span in zip(owned, spans, strict=True)
            if span
        }
        rows = np.array([(*key, types[key]) for key in sorted(types)], np.int64).reshape(-1, 4)
        return Mentions(rows[:, :2], rows[:, 3], rows[:, 2])

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        text = self.worded(document)
        if not len(text) or not document.is_labelled:
            return [Example(text, None)] if len(text) else []
        mentions = self._gold_mentions(document, text)
        sizes, placed = mentions.spans @ [-1, 1], set(mentions.entities.tolist())
        omissions["mentions longer than max_words"] += int((sizes > self.options.max_words).sum())
        types = [e.type if n in placed else None for n, e in enumerate(document.entities)]
        pairing = Pairing(self.schema, types)
        links = relations.allowed_meetings(mentions, pairing).links
        omissions[LEFT_OUT] += pairing.count_links() - len(links)
        pairs = pairing.ordered(links)
        facts = self.codec.facts(document.relations or (), pairs, pairing, placed, omissions)
        return [Example(text, Gold(mentions, pairing, len(types), facts, document))]

    def _partners_of(self, example: Example) -> Sequence[Document]:
        return self._partners.get(example.gold.source.id, ()) if example.gold else ()

    def vary(self, example: Example, random: Random) -> Example:
        if not (example.gold and (partners := self._partners_of(example))):
            return example
        drawn = random.choices(partners, k=random.randint(0, _MOST_PARTNERS))
        documents = list({d.id: d for d in (example.gold.source, *drawn)}.values())
        random.shuffle(documents)
        return self.encode(joining.end_to_end(documents), Omissions())[0]

    def is_empty(self, example: Example) -> bool:
        return example.gold is not None and not len(example.gold.mentions.spans)

    def size(self, example: Example) -> int:
        documents = 1 + _MOST_PARTNERS * bool(self._partners_of(example))
        return self.tokens_read(len(example.text.pieces.ids) * documents)

    def weight(self, example: Example) -> int:
        return 1

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        texts = [example.text for example in examples]
        longest = max(len(text.pieces.ids) for text in texts)
        arrays = [
            self._arrays(example) | {"word_pieces": example.text.word_pieces + row * longest}
            for row, example in enumerate(examples)
        ]
        windows = self.windows([text.pieces.ids for text in texts])
        return windows._asdict() | joined_rows(arrays, _COUNTED_IN)

    def _arrays(self, example: Example) -> dict[str, Any]:
        text, gold = example
        grid = grid_of(text, self.options.max_words, self.lexicon, gold.mentions if gold else None)
        if not gold:
            return grid._asdict()
        mentions, names = gold.mentions, Names(text, gold.mentions.spans)
        meetings = relations.allowed_meetings(mentions, gold.pairing)
        pairs = relations.pairs_of(meetings, mentions, names, gold.pairing, len(text))
        labels = np.zeros((len(pairs.pairs), len(self.codec.labels) + 1), dtype=bool)
        labels[tuple(gold.facts.T)] = True
        parts = grid, mentions, antecedents_of(names, mentions.types), pairs
        features = relations.entity_features(text, mentions, gold.entities)
        arrays = {name: array for part in parts for name, array in part._asdict().items()}
        return arrays | {"entity_features": features, "labels": labels}

    def infer(self, examples: Sequence[Example]) -> list[Found]:
        tensors, network = self.tensors(examples), self.network
        words, sizes = network.word_states(tensors), [len(e.text) for e in examples]
        with torch.autocast(network.device.type, enabled=False):
            logits = network.spans(words, tensors["word_features"], tensors["span_features"])
            chances = finite(logits).softmax(dim=2).split(sizes)
            by_example = zip(examples, words.split(sizes), chances, strict=True)
            return [self._graph(e.text, states, of.numpy()) for e, states, of in by_example]

    def _graph(self, text: Worded, words: Tensor, chances: Floats) -> Found:
        network, kinds = self.network, self.schema.entity_types
        spans, by_type = choose_mentions(chances, network.config.has_nested_mentions)
        if not len(spans):
            return Found((), [])
        names, types = Names(text, spans), by_type.argmax(axis=1)
        candidates = antecedents_of(names, types)
        states = network.mention_states(words, *map(self.on_device, (spans, types)))
        scores = network.antecedents(states, *map(self.on_device, candidates))
        owners = entities_of(finite(scores).exp().numpy(), candidates.antecedents)

        members = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1])
        types = np.array([by_type[rows].sum(axis=0).argmax() for rows in members])
        entities = tuple(
            Entity(
                tuple(text.mention((start, end), kinds[kind]) for start, end in spans[rows]),
                confidence=round(float(by_type[rows].sum(axis=1).max()), 4),
            )
            for rows, kind in zip(members, types, strict=True)
        )
        if not self.finds_relations:
            return Found(entities, [])
        mentions = Mentions(spans, types[owners], owners)
        return self._related(text, words, names, mentions, entities)

    def _related(
        self,
        text: Worded,
        words: Tensor,
        names: Names,
        mentions: Mentions,
        entities: Sequence[Entity],
    ) -> Found:
        scorer, pairing = self.network.relations, Pairing(self.schema, [e.type for e in entities])
        features = relations.entity_features(text, mentions, len(entities))
        spans, types, *others = map(self.on_device, (*mentions, features))
        tables = scorer.tables(words, self.network.mention_states(words, spans, types), *others)
        meetings, ranked = relations.allowed_meetings(mentions, pairing), []
        for chunk in relations.in_chunks(meetings):
            pairs = relations.pairs_of(chunk, mentions, names, pairing, len(text))
            logits = scorer(tables, self.all_on_device(pairs._asdict()))
            ranked.append(self.codec.rank(pairs.paired[pairs.pairs], finite(logits)))
        return Found(tuple(entities), ranked, pairing.count_links() - len(meetings.links))

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        entities, ranked, unscored_links = outputs[0] if outputs else Found((), [])
        omissions[LEFT_OUT] += unscored_links
        shift = self.thresholds.get("shift", 0.0)
        found = (
            r for part in ranked for r in self.codec.decode(part, shift, self.gives_candidates)
        )
        return replace(document, entities=entities, relations=tuple(found))

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        choose_shift(self.thresholds, "shift", dev_score)
