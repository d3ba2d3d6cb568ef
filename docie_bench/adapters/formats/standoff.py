"""Standoff annotation: entities, relations and events from mentions, links and concept ids."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from docie_bench.adapters.formats.base import Context, ParsedDocument, Purpose
from docie_bench.adapters.formats.raw_text import RawText
from docie_bench.documents import (
    NOT_NOVEL,
    NOVEL,
    Document,
    Entity,
    Mention,
    Relation,
    Span,
    Template,
)
from docie_bench.errors import quote
from docie_bench.names import fold, is_null_concept
from docie_bench.notes import DataNote

_COREFERENCE = re.compile(r"co-?ref(er(s|ent|ence))?|equiv(alent|alence)?|same[-_ ]?as", re.I)
_HEAD_ROLES = ("arg1", "head", "subject", "source", "from", "entity1", "e1", "role1", "chemical")
_MESH_IDS = re.compile(r"((MESH:)?[CD]\d+|-1)(\|((MESH:)?[CD]\d+|-1))+")
_PREFIXES = re.compile(
    r"^((Chemical|Disease|Gene|Species|Variant|CellLine|\w*Mutation|SNP)\|)?(MESH:)?"
)


class Key(NamedTuple):
    """What a link points at: an annotation's id, or a concept's."""

    name: str
    is_concept: bool = False


class TextBound(NamedTuple):
    """A mention by its character spans, with the key of each entity that it mentions."""

    spans: tuple[Span, ...]
    """More than one if it is discontinuous."""
    keys: tuple[Key, ...]
    type: str
    text: str | None
    """As the file writes it, if it does."""
    where: str
    """What a message calls it."""


class Link(NamedTuple):
    """A relation annotation. One labelled as coreference makes its ends one entity."""

    head: Key
    tail: Key
    label: str
    confidence: float | None = None
    novelty: str = ""


class EventLink(NamedTuple):
    """An event annotation. An argument that is another event has the key of its trigger."""

    id: str
    type: str
    trigger: Key | None
    arguments: list[tuple[str, Key]]
    confidence: float | None = None


def coreference(keys: Sequence[Key]) -> list[Link]:
    return [Link(keys[0], key, "coreference") for key in keys[1:]]


def is_coreference(label: str) -> bool:
    return _COREFERENCE.fullmatch(label) is not None


def head_first(ends: Iterable[tuple[str, str]]) -> list[str]:
    """Of (role, id) pairs, the ids: in the order written, unless a role is named as a head is."""
    return [name for _, name in sorted(ends, key=lambda end: end[0].lower() not in _HEAD_ROLES)]


def trimmed(text: str, mention: TextBound) -> TextBound:
    """Without the whitespace at its edges, which selecting with a mouse often takes in."""
    spans = []
    for start, end in mention.spans:
        selected = text[start:end]
        first = end - len(selected.lstrip())
        spans.append((first, first + len(selected.strip())))
    return mention._replace(spans=tuple(spans))


def _representatives(links: Iterable[Link]) -> dict[Key, Key]:
    """For each key in a coreference link, the one that stands for its cluster: a concept if any."""
    pairs = [(link.head, link.tail) for link in links]
    if not pairs:
        return {}
    from scipy.cluster.hierarchy import DisjointSet

    keys = sorted(chain.from_iterable(pairs), key=lambda key: not key.is_concept)
    clusters = DisjointSet(keys)
    for head, tail in pairs:
        clusters.merge(head, tail)
    firsts: dict[Key, Key] = {}
    return {key: firsts.setdefault(clusters[key], key) for key in keys}


def connect(
    mentions: Iterable[tuple[Key, Mention]], links: Sequence[Link], context: Context
) -> tuple[tuple[Entity, ...], tuple[Relation, ...] | None]:
    """Entities come in the order of their first mentions; any without one come last."""
    facts = [link for link in links if not is_coreference(link.label)]
    stands_for = _representatives(link for link in links if is_coreference(link.label))
    clusters: dict[Key, list[Mention]] = {}
    for key, mention in mentions:
        clusters.setdefault(stands_for.get(key, key), []).append(mention)
    relations = None
    if context.purpose is not Purpose.INPUT:
        position = {key: number for number, key in enumerate(clusters)}
        relations = []
        for link in facts:
            ends = [stands_for.get(key, key) for key in (link.head, link.tail)]
            head, tail = (position.setdefault(key, len(position)) for key in ends)
            if max(head, tail) >= len(clusters) and context.purpose is Purpose.GOLD:
                context.note(DataNote.END_WITHOUT_MENTION)
            relations.append(Relation(head, tail, link.label, (), link.confidence, link.novelty))
        clusters = {key: clusters.get(key, []) for key in position}
    entities = tuple(
        Entity(tuple(found), key.name if key.is_concept or not found else "")
        for key, found in clusters.items()
    )
    return entities, None if relations is None else tuple(relations)


def with_events(
    document: Document,
    mentions: Sequence[tuple[Key, Mention]],
    links: Sequence[Link],
    events: Sequence[EventLink],
    context: Context,
) -> Document:
    """The document with these events, and the entities that its coreference links make.

    A trigger is an entity only if it is also an argument. A model's input keeps no argument.
    """
    mention_of = dict(mentions)
    arguments = {key for event in events for _, key in event.arguments}
    triggers = {event.trigger for event in events} - arguments
    kept = (pair for pair in mentions if pair[0] not in triggers)
    entities, _ = connect(kept, [link for link in links if is_coreference(link.label)], context)
    position = {m: number for number, entity in enumerate(entities) for m in entity.mentions}

    def find(key: Key, event: EventLink) -> Mention:
        if key not in mention_of:
            raise ValueError(f"event {event.id} refers to {quote(key.name)}, which is not defined")
        return mention_of[key]

    templates = []
    for event in events:
        by_role: dict[str, tuple[Mention, ...]] = {}
        for role, key in event.arguments if context.purpose is not Purpose.INPUT else ():
            by_role[role] = (*by_role.get(role, ()), find(key, event))
        slots = {role: tuple(position[m] for m in found) for role, found in by_role.items()}
        trigger = find(event.trigger, event) if event.trigger else None
        templates.append(Template(slots, event.type, event.confidence, trigger, event.id, by_role))
    return replace(document, entities=entities, relations=None, templates=tuple(templates))


def both_readings(as_relations: Document, as_events: Document, context: Context) -> ParsedDocument:
    """Only the whole corpus shows which of the two is wanted. A model's input serves for both."""
    if context.purpose is Purpose.INPUT:
        return ParsedDocument(replace(as_relations, templates=as_events.templates))
    return ParsedDocument(as_relations, events=as_events)


def _events_from_arcs(
    mentions: Sequence[TextBound], links: Sequence[Link], types: Sequence[str]
) -> tuple[list[EventLink], list[Link]]:
    """An event for each mention of one of these types, and the links that are not its arcs."""
    triggers = sorted((m for m in mentions if m.type in types), key=lambda m: m.spans)
    events = {key: EventLink(key.name, m.type, key, []) for m in triggers for key in m.keys}
    others = []
    for link in links:
        if link.head in events and not is_coreference(link.label):
            events[link.head].arguments.append((link.label, link.tail))
        else:
            others.append(link)
    return list(events.values()), others


def standoff_document(
    identifier: str,
    text: str,
    mentions: Sequence[TextBound],
    links: Sequence[Link],
    context: Context,
    breaks: Iterable[int] = (),
    events: Sequence[EventLink] = (),
) -> ParsedDocument:
    """A document from a text, its mentions and their links. A sentence ends at each of `breaks`."""
    if context.settings.events and not events:
        events, links = _events_from_arcs(mentions, links, context.settings.events)
    extents = [
        (min(m.spans)[0], max(end for _, end in m.spans)) if m.spans else None for m in mentions
    ]
    raw = RawText(text, filter(None, extents), breaks)
    keyed = []
    for written, extent in zip(mentions, extents, strict=True):
        if extent is None:
            mention = Mention(written.text or "", None, 0, written.type)
        else:
            mention = raw.mention(extent, written.type)
            name = " ".join([text[start:end] for start, end in sorted(written.spans)])
            if len(written.spans) > 1 and name.split() != mention.name.split():
                context.note(DataNote.DISCONTINUOUS)
                mention = replace(mention, name=name)
        keyed += [(key, mention) for key in written.keys]
    entities, relations = connect(keyed, links, context)
    document = Document(identifier, raw.sentences, entities, relations, separator="")
    if not events:
        return ParsedDocument(document)
    return both_readings(document, with_events(document, keyed, links, events, context), context)


def concept_keys(written: str, separator: str | None = None) -> tuple[Key, ...]:
    """`separator` stands between the ids of a mention that names several concepts.

    For None it is a comma, and also a bar between MeSH ids; variants' ids have bars of their own.
    """
    separator = separator or ("|" if _MESH_IDS.fullmatch(written) else ",")
    return tuple([Key(concept.strip(), True) for concept in written.split(separator)])


def first_score(fields: Iterable[object]) -> float | None:
    """The first field that is a finite number."""
    for field in fields:
        with suppress(ValueError):
            if math.isfinite(score := float(str(field))):
                return score
    return None


def first_novelty(fields: Iterable[object]) -> str:
    """The first field that is BioRED's "Novel" or "No"."""
    values = (str(field).strip().capitalize() for field in fields)
    return next((novelty for novelty in values if novelty in (NOVEL, NOT_NOVEL)), "")


def _bare(key: Key) -> Key:
    return Key(_PREFIXES.sub("", key.name), True) if key.is_concept else key


def _joined(keys: Iterable[Key]) -> Key:
    return Key("|".join([key.name for key in keys]), True)


def is_unlinked(concept: str, context: Context) -> bool:
    """Whether an id such as NIL stands where a concept's should."""
    return concept in ("", "-", "-1") if context.settings.legacy else is_null_concept(concept)


def _linked(mention: TextBound, context: Context) -> tuple[Key, ...]:
    return tuple([key for key in mention.keys if not is_unlinked(key.name, context)])


def concept_document(
    identifier: str,
    text: str,
    mentions: Sequence[TextBound],
    links: Sequence[Link],
    context: Context,
    breaks: Iterable[int],
) -> ParsedDocument:
    """As `standoff_document`, with an entity for each concept id."""
    if context.purpose is Purpose.PREDICTIONS:
        mentions = [mention._replace(keys=tuple(map(_bare, mention.keys))) for mention in mentions]
    mentions = sorted(mentions, key=lambda mention: (mention.spans, mention.type, mention.keys))
    has_concepts = any(_linked(mention, context) for mention in mentions)
    kept = []
    for mention in mentions:
        keys = _linked(mention, context)
        lacks_ids = not keys and not (has_concepts and any(key.name for key in mention.keys))
        if lacks_ids and context.purpose is not Purpose.GOLD:
            keys = (Key(f"{mention.type} {fold(mention.text or '')}"),)
            context.note(DataNote.GROUPED_BY_TEXT)
        elif not keys:
            context.note(DataNote.NO_CONCEPT)
        kept.append(mention if keys == mention.keys else mention._replace(keys=keys))

    known = {key for mention in kept for key in mention.keys}
    if unknown := {key for link in links for key in (link.head, link.tail)} - known:
        # A relation may name several concepts together, as a mention does.
        joined = [mention._replace(keys=(_joined(mention.keys),)) for mention in mentions]
        composites = [mention for mention in joined if mention.keys[0] in unknown]
        kept += sorted(composites, key=lambda mention: mention.keys)
        by_bare = {_bare(key): key for key in sorted(known)}
        resolved = {key: by_bare.get(_bare(key), _bare(key)) for key in unknown}
        resolved |= {mention.keys[0]: mention.keys[0] for mention in composites}
        resolved |= {key: key for key in known}
        links = [
            link._replace(head=resolved[link.head], tail=resolved[link.tail]) for link in links
        ]
    return standoff_document(identifier, text, kept, links, context, breaks)
