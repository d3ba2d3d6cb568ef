"""Training documents end to end, where each alone would teach too simple a rule.

If every report has one ship, a model learns that all ships are one, and carry every cargo.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from docie_bench.documents import Document, Entity, Mention, Relation

_SELDOM = 0.25  # of the documents that have a type


def with_a_lone_type(documents: Sequence[Document]) -> list[Document]:
    """Those with a type of which a document seldom has two entities."""
    counts = [Counter(entity.type for entity in document.entities) for document in documents]
    any_of = Counter(kind for found in counts for kind in found)
    several = Counter(kind for found in counts for kind in found if found[kind] > 1)
    lone = {kind for kind in any_of if several[kind] < _SELDOM * any_of[kind]}
    return [d for d, found in zip(documents, counts, strict=True) if not lone.isdisjoint(found)]


def end_to_end(documents: Sequence[Document]) -> Document:
    """They have one separator. An entity joins an earlier document's of its type and name."""
    sentences: list[tuple[str, ...]] = []
    entities: list[list[Mention]] = []
    relations: dict[Relation, None] = {}
    earlier: dict[tuple[str, str], int] = {}
    for document in documents:
        shift, names, positions = sum(map(len, sentences)), {}, []
        for entity in document.entities:
            name = entity.type, entity.name.casefold()
            positions.append(position := earlier.pop(name, len(entities)))
            names[name] = position
            if position == len(entities):
                entities.append([])
            entities[position] += (
                Mention(m.name, m.span and (m.span[0] + shift, m.span[1] + shift), type=m.type)
                for m in entity.mentions
            )
        earlier |= names
        facts = document.relations or ()
        relations |= {Relation(positions[r.head], positions[r.tail], r.label): None for r in facts}
        sentences += [*document.sentences[:-1], (*document.sentences[-1], "\n\n")]
    return replace(
        documents[0],
        sentences=tuple(sentences),
        entities=tuple(Entity(tuple(mentions)) for mentions in entities),
        relations=tuple(relations),
    )
