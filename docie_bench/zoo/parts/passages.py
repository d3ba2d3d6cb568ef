"""A long text as passages of one topic each, and their predicted relations as the whole text's.

A model that has learnt from single articles relates any two entities that it reads together. So a
text that is longer than its training documents is read topic by topic.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from docie_bench.documents import Document, Entity, Mention, Relation, Schema
from docie_bench.text import word_spans
from docie_bench.zoo.parts.joining import merged_positions, moved
from docie_bench.zoo.parts.segmentation import segment_starts

READ_IN_PASSAGES = (
    "document(s) were read topic by topic, being longer than any in training: two entities are "
    "only related where one passage names both"
)


class Passage(NamedTuple):
    document: Document
    first_token: int
    first_sentence: int
    entities: Sequence[int]
    """For each of its given entities, the position in the whole document."""


def count_words(document: Document) -> int:
    return len(word_spans(document.text))


def split(document: Document) -> list[Passage]:
    """Its passages, each with the given entities that it mentions."""
    starts = segment_starts([document.separator.join(tokens) for tokens in document.sentences])
    sentence_starts = [0, *accumulate(map(len, document.sentences))]
    token_starts = [sentence_starts[first] for first in starts]
    token_ends = [*token_starts[1:], sentence_starts[-1]]
    mentions: list[dict[int, list[Mention]]] = [{} for _ in starts]
    for position, entity in enumerate(document.entities):
        for mention in entity.mentions:
            if mention.span:
                number = bisect_right(token_starts, mention.span[0]) - 1
                span = mention.span[0], min(mention.span[1], token_ends[number])
                inside = replace(mention, span=span, type=entity.type)
                shifted = moved(inside, -token_starts[number], -starts[number])
                mentions[number].setdefault(position, []).append(shifted)
    passages = []
    for number, (first, end) in enumerate(pairwise([*starts, len(document.sentences)])):
        entities = tuple(Entity(tuple(own)) for own in mentions[number].values())
        part = replace(document, sentences=document.sentences[first:end], entities=entities)
        passages.append(Passage(part, token_starts[number], first, list(mentions[number])))
    return passages


def join(document: Document, predicted: Sequence[Passage], schema: Schema) -> Document:
    """The document with what was predicted in its passages. A fact takes its best confidence."""
    if not document.entities:
        document, predicted = _with_found_entities(document, predicted)
    relations = [
        replace(
            relation,
            head=passage.entities[relation.head],
            tail=passage.entities[relation.tail],
            evidence=tuple(passage.first_sentence + number for number in relation.evidence),
        )
        for passage in predicted
        for relation in passage.document.relations or ()
    ]
    if not schema.directed:  # merging can change which entity comes first
        relations = [
            replace(r, head=min(r.head, r.tail), tail=max(r.head, r.tail)) for r in relations
        ]
    return replace(document, relations=distinct_relations(relations, schema))


def distinct_relations(relations: Iterable[Relation], schema: Schema) -> tuple[Relation, ...]:
    """Each fact once, sorted by head, tail and the schema's order of labels."""
    order = {label: number for number, label in enumerate(schema.labels)}
    rising = sorted(relations, key=lambda relation: relation.confidence or 0)
    best = {(r.head, r.tail, order[r.label]): r for r in rising}
    return tuple(best[key] for key in sorted(best))


def _with_found_entities(
    document: Document, predicted: Sequence[Passage]
) -> tuple[Document, list[Passage]]:
    """Entities of two passages are one if they have the same type and the same first name."""
    entities: list[Entity] = []
    mentions: list[list[Mention]] = []
    passages = []
    by_passage = merged_positions(passage.document for passage in predicted)
    for passage, positions in zip(predicted, by_passage, strict=True):
        for entity, position in zip(passage.document.entities, positions, strict=True):
            if position == len(entities):
                entities.append(entity)
                mentions.append([])
            offsets = passage.first_token, passage.first_sentence
            mentions[position] += (moved(mention, *offsets) for mention in entity.mentions)
        passages.append(passage._replace(entities=positions))
    merged = (replace(e, mentions=tuple(own)) for e, own in zip(entities, mentions, strict=True))
    return replace(document, entities=tuple(merged)), passages
