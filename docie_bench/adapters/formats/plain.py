"""Text with character offsets: what `export` writes, and the simplest form for own data."""

from typing import Any

from msgspec import Struct

from docie_bench.adapters.formats.raw_text import RawText
from docie_bench.documents import Document, Entity, Mention, Relation, Span, Template
from docie_bench.errors import DocieError, quote
from docie_bench.files.records import convert

_REMEDY = (
    'A document has "text", and may have "id", '
    '"entities": [{"start": 0, "end": 4, "type": "ORG"}], '
    'and "relations" or "templates".'
)
_OFFSETS = "offsets count Unicode characters from 0, end excluded"
Reference = int | str
"""An entity's position in the list, or its id or name."""


class _Mention(Struct):
    start: int | None = None
    end: int | None = None
    text: str | None = None


class _Entity(_Mention):
    mentions: list[_Mention] | None = None
    type: str = ""
    id: str | int = ""


class _Relation(Struct):
    head: Reference | None = None
    relation: str | None = None
    tail: Reference | None = None
    h_idx: int | None = None
    t_idx: int | None = None
    r: str | None = None


class _Filler(Struct):
    entity: Reference


class _Template(Struct):
    roles: dict[str, list[Reference | _Filler]]
    type: str = ""


class _Record(Struct):
    text: str
    id: str | int | None = None
    title: str | None = None
    entities: list[_Entity] = []
    relations: list[_Relation] | None = None
    templates: list[_Template] | None = None


def plain_document(fields: dict[str, Any], where: str, number: int) -> Document:
    record = convert(fields, _Record, where, _REMEDY)
    try:
        return _document(
            record, str(next(i for i in (record.id, record.title, number) if i is not None))
        )
    except ValueError as error:
        raise DocieError(f"{where}: {error}. Correct the record.") from None


def meanings(fields: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    relations = fields.get("relations") or ()
    return tuple((r["r"], r["relation"]) for r in relations if r.get("r") and r.get("relation"))


def _span(mention: _Mention, text: str) -> Span | None:
    start, end = mention.start, mention.end
    if (start is None) != (end is None):
        raise ValueError('a mention has only one of "start" and "end"')
    if start is None or end is None:
        if mention.text is None:
            raise ValueError('an entity has neither "mentions" nor "start" and "end"')
        return None
    if not 0 <= start <= end <= len(text):
        raise ValueError(f"the span {start}-{end} is not within its {len(text)} characters")
    if mention.text is None and not text[start:end].strip():
        raise ValueError(f"the text at {start}-{end} is blank ({_OFFSETS})")
    if mention.text not in (None, text[start:end]):
        raise ValueError(
            f"the text at {start}-{end} is {quote(text[start:end])}, not {quote(mention.text)} "
            f"({_OFFSETS})"
        )
    return start, end


def _document(record: _Record, identifier: str) -> Document:
    mentions = [
        [(_span(m, record.text), m.text or "") for m in e.mentions or [e]] for e in record.entities
    ]
    text = RawText(record.text, (span for own in mentions for span, _ in own if span))
    entities = tuple(
        Entity(
            tuple(
                text.mention(s, e.type) if s else Mention(name, None, 0, e.type) for s, name in own
            ),
            str(e.id),
        )
        for e, own in zip(record.entities, mentions, strict=True)
    )
    by_name: dict[str, list[int]] = {}
    for number, entity in enumerate(entities):
        for name in {mention.name for mention in entity.mentions}:
            by_name.setdefault(name, []).append(number)
    by_id: dict[str, list[int]] = {}
    for number, entity in enumerate(entities):
        by_id.setdefault(entity.id, []).append(number)

    def position(reference: Reference | _Filler | None) -> int:
        reference = reference.entity if isinstance(reference, _Filler) else reference
        if isinstance(reference, int) and any(
            isinstance(e.id, int) and e.id != n for n, e in enumerate(record.entities)
        ):
            reference = str(reference)  # where ids are numbers, a number is an id
        if isinstance(reference, int) and 0 <= reference < len(entities):
            return reference
        found = (
            by_id.get(reference) or by_name.get(reference, []) if isinstance(reference, str) else []
        )
        if len(found) != 1:
            raise ValueError(
                f"{quote(reference)} names {len(found) or 'none'} of its {len(entities)} entities; "
                "refer to one by its id, or its position from 0"
            )
        return found[0]

    def relation(own: _Relation) -> Relation:
        label = own.r or own.relation
        if not label:
            raise ValueError('a relation lacks its label, "relation"')
        head, tail = (own.head, own.tail) if own.h_idx is None else (own.h_idx, own.t_idx)
        return Relation(position(head), position(tail), label)

    def template(own: _Template) -> Template:
        return Template(
            {role: tuple(map(position, found)) for role, found in own.roles.items()}, own.type
        )

    relations = None if record.relations is None else tuple(map(relation, record.relations))
    templates = None if record.templates is None else tuple(map(template, record.templates))
    return Document(identifier, text.sentences, entities, relations, templates, separator="")
