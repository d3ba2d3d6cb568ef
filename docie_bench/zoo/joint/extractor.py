"""The extractor of `spans` for relations from the text alone."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from docie_bench.documents import Document, Entity, Schema
from docie_bench.errors import DocieError
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.joint import relations
from docie_bench.zoo.joint.augmentation import concatenate_documents, with_singleton_types
from docie_bench.zoo.joint.coreference import (
    MentionFeatures,
    antecedent_candidates,
    cluster_mentions,
)
from docie_bench.zoo.joint.mentions import Mentions, decode_mentions, span_grid
from docie_bench.zoo.joint.network import JointNetwork
from docie_bench.zoo.parts.batching import Floats, Integers, concatenate_examples
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.entity_pairs import (
    UNSCORED_PAIRS,
    MentionPairs,
    PairFilter,
    PairScores,
    RelationCodec,
    facts_among,
    sample_pairs,
    unordered_pairs,
)
from docie_bench.zoo.parts.gold_spans import gold_mentions
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.thresholds import tune_shift
from docie_bench.zoo.parts.tokenization import TokenizedDocument, Words
from docie_bench.zoo.system import Omissions

_MIN_NESTED_SHARE = 0.02  # of the training mentions: with fewer, nesting costs precision
_MAX_CONCATENATED = 2
# For each field that holds indices, the field that they index.
_INDEXES = {
    "spans": "word_features",
    "context_words": "word_features",
    "antecedents": "spans",
    "mention_pairs": "spans",
    "entities": "entity_features",
    "paired": "entity_features",
    "pairs": "paired",
    "ordered": "mention_pairs",
    "ordered_pair_ids": "pairs",
}


class JointGold(NamedTuple):
    mentions: Mentions
    pair_filter: PairFilter
    facts: Integers
    source: Document
    near: MentionPairs
    """The entity pairs to classify. `facts` has rows of their ordered pairs."""

    def sampled(self, negative_share: float, random: Random) -> "JointGold":
        pairs = self.pair_filter.ordered(self.near.entity_pairs)
        is_kept = sample_pairs(pairs, self.facts, negative_share, random)
        kept_ids = unordered_pairs(pairs)[1][is_kept]
        near = self.near.only(np.isin(self.near.pair_ids, kept_ids))
        return self._replace(facts=facts_among(self.facts, is_kept), near=near)


class JointExample(NamedTuple):
    text: TokenizedDocument
    gold: JointGold | None


class JointOutput(NamedTuple):
    entities: tuple[Entity, ...]
    scores: list[PairScores]
    unscored_pairs: int = 0


class JointExtractor(EncoderExtractor[JointExample]):
    network_class = JointNetwork
    tunes_threshold = True
    finds_relations = True
    """False where it only finds entities for another model."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        super().__init__(network, tokenizer)
        self.lexicon = network.lexicon()
        self.codec = RelationCodec(self.schema, self.options.max_labels)
        self._partners: dict[str, list[Document]] = {}
        """By a training document's id, those that it may be concatenated with."""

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
        labelled = []
        nested = 0
        total = 0
        for document in documents:
            words = Words(document.text)
            mentions = self._gold_mentions(document, words)
            spans = np.unique(mentions.spans, axis=0)
            nested += int((spans[1:, 0] < np.maximum.accumulate(spans[:-1, 1])).sum())
            total += len(spans)
            if self.options.lexicon:
                keys = words.string_keys(self.options.max_words)
                labelled.append((keys, mentions.lexicon_labels(keys)))
        self.network.config.has_nested_mentions = nested > _MIN_NESTED_SHARE * total
        if not self.network.config.has_nested_mentions:
            omissions["overlapping mention(s) were too rare to be learnt"] += nested
        self.lexicon = Lexicon.fit(labelled, len(self.schema.entity_types))
        self.network.set_lexicon(self.lexicon)
        by_separator: dict[str, list[Document]] = {}
        for document in with_singleton_types([d for d in documents if d.sentences]):
            self._partners[document.id] = by_separator.setdefault(document.separator, [])
            self._partners[document.id].append(document)

    def _gold_mentions(self, document: Document, words: Words) -> Mentions:
        types = {
            (*span, entity): self.schema.entity_types.index(label)
            for span, label, entity in gold_mentions(document, words)
            if entity is not None
        }
        rows = np.array([(*key, types[key]) for key in sorted(types)], np.int64).reshape(-1, 4)
        return Mentions(spans=rows[:, :2], types=rows[:, 3], entities=rows[:, 2])

    def encode(self, document: Document, omissions: Omissions) -> list[JointExample]:
        text = self.tokenize(document)
        limit = self.options.max_words
        if not len(text) or not document.is_labelled:
            return [JointExample(text, None)] if len(text) else []
        mentions = self._gold_mentions(document, text.words)
        reason = f"mention(s) were longer than max_words ({limit}), and could not be learnt"
        omissions[reason] += int((np.diff(mentions.spans) > limit).sum())
        placed = set(mentions.entities.tolist())
        types = [e.type if n in placed else None for n, e in enumerate(document.entities)]
        pair_filter = PairFilter(self.schema, types)
        near = relations.nearest_mention_pairs(mentions, pair_filter)
        omissions[UNSCORED_PAIRS] += pair_filter.count_unscored(near)
        pairs = pair_filter.ordered(near.entity_pairs)
        facts = self.codec.facts(document, pairs, pair_filter, omissions)
        return [JointExample(text, JointGold(mentions, pair_filter, facts, document, near))]

    def _partners_of(self, example: JointExample) -> Sequence[Document]:
        return self._partners.get(example.gold.source.id, ()) if example.gold else ()

    def vary(self, example: JointExample, random: Random) -> JointExample:
        if example.gold and (partners := self._partners_of(example)):
            drawn = random.choices(partners, k=random.randint(0, _MAX_CONCATENATED))
            documents = list({d.id: d for d in (example.gold.source, *drawn)}.values())
            random.shuffle(documents)
            example = self.encode(concatenate_documents(documents), Omissions())[0]
        if example.gold and self.options.negative_share < 1:
            return example._replace(gold=example.gold.sampled(self.options.negative_share, random))
        return example

    def begin_training(self, examples: Sequence[JointExample]) -> None:
        golds = [example.gold for example in examples if example.gold]
        if self.options.prior_bias and golds:
            sampled = [gold.sampled(self.options.negative_share, Random(0)) for gold in golds]
            pairs = sum(len(g.pair_filter.ordered(g.near.entity_pairs)) for g in sampled)
            self.network.relations.classifier.start_at_prior([g.facts for g in sampled], pairs)

    def is_empty(self, example: JointExample) -> bool:
        return example.gold is not None and not len(example.gold.mentions.spans)

    def size(self, example: JointExample) -> int:
        documents = 1 + _MAX_CONCATENATED * bool(self._partners_of(example))
        return self.tokens_read(len(example.text.subwords.ids) * documents)

    def collate(self, examples: Sequence[JointExample]) -> dict[str, Tensor]:
        texts = [example.text for example in examples]
        longest = max(len(text.subwords.ids) for text in texts)
        arrays = [
            self._arrays(example) | {"word_subwords": example.text.word_subwords + row * longest}
            for row, example in enumerate(examples)
        ]
        windows = self.windows([text.subwords.ids for text in texts])
        return windows._asdict() | concatenate_examples(arrays, _INDEXES)

    def _arrays(self, example: JointExample) -> dict[str, Any]:
        text, gold = example
        if not gold:
            return span_grid(text, self.options.max_words, self.lexicon, None)._asdict()
        mentions = gold.mentions
        compare = MentionFeatures(text, gold.mentions.spans)
        grid = span_grid(text, self.options.max_words, self.lexicon, mentions)
        pairs = relations.pair_inputs(gold.near, mentions, compare, gold.pair_filter)
        labels = np.zeros((len(pairs.pairs), len(self.codec.labels) + 1), dtype=bool)
        labels[tuple(gold.facts.T)] = True
        parts = grid, mentions, antecedent_candidates(compare, mentions.types), pairs
        arrays = {name: array for part in parts for name, array in part._asdict().items()}
        features = relations.entity_features(text, mentions, len(gold.source.entities))
        return arrays | {"entity_features": features, "labels": labels}

    def infer(self, examples: Sequence[JointExample]) -> list[JointOutput]:
        tensors = self.tensors(examples)
        network = self.network
        words = network.word_states(tensors)
        sizes = [len(e.text) for e in examples]
        with torch.autocast(network.device.type, enabled=False):
            logits = network.spans(words, tensors["word_features"], tensors["span_features"])
            probs = finite(logits).softmax(dim=2).split(sizes)
            by_example = zip(examples, words.split(sizes), probs, strict=True)
            return [self._from_mentions(e.text, w, p.numpy()) for e, w, p in by_example]

    def _from_mentions(self, text: TokenizedDocument, words: Tensor, probs: Floats) -> JointOutput:
        """Cluster the probable spans into entities, and then classify the pairs of those."""
        network, labels = self.network, self.schema.entity_types
        spans, type_probs = decode_mentions(probs, network.config.has_nested_mentions)
        if not len(spans):
            return JointOutput((), [])
        compare = MentionFeatures(text, spans)
        types = type_probs.argmax(axis=1)
        candidates = antecedent_candidates(compare, types)
        states = network.mention_states(words, **self.to_device({"spans": spans, "types": types}))
        log_probs = network.antecedents(states, *self.to_device(candidates._asdict()).values())
        ids = cluster_mentions(finite(log_probs).exp().numpy(), candidates.antecedents)

        clusters = np.split(np.argsort(ids, kind="stable"), np.bincount(ids).cumsum()[:-1])
        types = np.array([type_probs[rows].sum(axis=0).argmax() for rows in clusters])
        entities = tuple(
            Entity(
                tuple(text.mention(span, labels[label]) for span in spans[rows]),
                confidence=round(float(type_probs[rows].sum(axis=1).max()), 4),
            )
            for rows, label in zip(clusters, types, strict=True)
        )
        if not self.finds_relations:
            return JointOutput(entities, [])

        mentions = Mentions(spans, types[ids], ids)
        features = relations.entity_features(text, mentions, len(entities))
        given = self.to_device(mentions._asdict() | {"features": features})
        states = network.mention_states(words, given["spans"], given["types"])
        projected = network.relations.project(words, states, given["entities"], given["features"])
        pair_filter = PairFilter(self.schema, [entity.type for entity in entities])
        near = relations.nearest_mention_pairs(mentions, pair_filter)
        scores = []
        for chunk in relations.in_chunks(near):
            inputs = relations.pair_inputs(chunk, mentions, compare, pair_filter)
            logits = network.relations(projected, self.to_device(inputs._asdict()))
            scores.append(self.codec.rank(inputs.paired[inputs.pairs], finite(logits)))
        return JointOutput(entities, scores, pair_filter.count_unscored(near))

    def decode(
        self, document: Document, examples: list[Any], outputs: list[Any], omissions: Omissions
    ) -> Document:
        entities, scores, unscored_pairs = outputs[0]
        omissions[UNSCORED_PAIRS] += unscored_pairs
        shift = self.thresholds.get("shift", 0.0)
        candidates = self.gives_candidates
        found = (r for chunk in scores for r in self.codec.decode(chunk, shift, candidates))
        return replace(document, entities=entities, relations=tuple(found))

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        tune_shift(self.thresholds, "shift", dev_score)
