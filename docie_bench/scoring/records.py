"""Documents and their facts as plain dicts, for a table, pandas or `datasets`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from docie_bench.adapters.benchmark import Benchmark
from docie_bench.documents import Document, Schema
from docie_bench.errors import DocieError, quote
from docie_bench.scoring.evidence import Evidence, mention_spans
from docie_bench.scoring.exporting import plain_record
from docie_bench.scoring.gold import open_dataset
from docie_bench.tasks import task_of

Row = dict[str, Any]

_RELATION = (
    "title head relation tail confidence relation_id head_start head_end tail_start tail_end "
    "head_id tail_id head_type tail_type evidence evidence_spans evidence_source"
)
_FILLER = "title template type role name role_id start end confidence mentions"


def columns(schema: Schema) -> list[str]:
    return (_RELATION if task_of(schema).has_relations else _FILLER).split()


def entity_ids(document: Document) -> list[str]:
    """The file's own where they tell the entities apart, and otherwise their positions."""
    ids = [entity.id or str(position) for position, entity in enumerate(document.entities)]
    return ids if len(set(ids)) == len(ids) else list(map(str, range(len(ids))))


def in_one_cell(value: Any) -> Any:
    """Sentences on one line, and offsets as JSON."""
    if not isinstance(value, list):
        return value
    return (
        " ".join(" ".join(value).split())
        if value and isinstance(value[0], str)
        else json.dumps(value)
    )


def rows_of(document: Document, schema: Schema) -> Iterator[Row]:
    """A row for each relation or role filler.

    An entity goes by its first mention that has a position, spelled as the text has it.
    """
    text, entities, mentions = document.text, document.entities, mention_spans(document)
    located = [
        (text[slice(*spans[0])], *spans[0]) if spans else (entity.name, None, None)
        for entity, spans in zip(entities, mentions, strict=True)
    ]
    ids, evidence = entity_ids(document), Evidence(document, mentions)
    rows: list[tuple[Any, ...]] = []
    for fact in sorted(document.relations or (), key=lambda fact: -(fact.confidence or 0)):
        (head, *at_head), (tail, *at_tail) = located[fact.head], located[fact.tail]
        label, (spans, source) = schema.labels.get(fact.label, fact.label), evidence.of(fact)
        ends = ids[fact.head], ids[fact.tail], entities[fact.head].type, entities[fact.tail].type
        support = [text[slice(*span)] for span in spans], list(map(list, spans)), source
        rows.append(
            (head, label, tail, fact.confidence, fact.label, *at_head, *at_tail, *ends, *support)
        )
    for number, template in enumerate(document.templates or (), start=1):
        fillers = [(role, p) for role, positions in template.slots.items() for p in positions]
        for role, position in fillers:
            (name, *at), label = located[position], schema.labels.get(role, role)
            # A tuple is right or wrong as a whole, and an event filler by filler.
            own, shared = entities[position].confidence, template.confidence
            confidence = own if shared is None or (template.type and own is not None) else shared
            places = list(map(list, mentions[position]))
            rows.append((number, template.type, label, name, role, *at, confidence, places))
        if template.type and not fillers:
            rows.append((number, template.type, *[None] * 5, template.confidence, []))
    names = columns(schema)
    return (dict(zip(names, (document.id, *row), strict=True)) for row in rows)


def document_records(
    documents: Iterable[Document], dataset: str | Path | Benchmark | None = None
) -> list[Row]:
    """A dict for each document, in the plain format. `dataset` makes the labels readable."""
    listed = _listed(documents)
    schema = _schema(listed, dataset)
    return [plain_record(document, schema) for document in listed]


def fact_records(
    documents: Iterable[Document], dataset: str | Path | Benchmark | None = None
) -> list[Row]:
    """A flat dict for each relation or role filler. `dataset` makes the labels readable."""
    listed = _listed(documents)
    schema = _schema(listed, dataset)
    has_relations = task_of(schema).has_relations
    for document in listed:
        if not document.is_labelled:
            raise DocieError(
                f"Document {quote(document.id)} has no labels, so its facts are unknown. "
                "Give labelled or predicted documents."
            )
        if document.templates if has_relations else document.relations:
            raise DocieError(
                f"Document {quote(document.id)} has {'templates' if has_relations else 'relations'}"
                ", which do not fit in one table with the dataset's other kind of fact. "
                "Give documents of one task, and their dataset."
            )
    return [row for document in listed for row in rows_of(document, schema)]


def _listed(documents: Iterable[Document]) -> list[Document]:
    is_several = isinstance(documents, Iterable) and not isinstance(documents, str)
    listed: list[Any] = list(documents) if is_several else [documents]
    for item in listed:
        if not isinstance(item, Document):
            raise DocieError(
                f"Found {quote(item)} in place of a Document. "
                "Give what `docie_bench.load` or a model's `predict` returns."
            )
    return listed


def _schema(documents: list[Document], dataset: str | Path | Benchmark | None) -> Schema:
    if dataset is not None:
        return open_dataset(dataset).benchmark.schema
    return Schema("templates" if any(d.templates for d in documents) else "relations", {})
