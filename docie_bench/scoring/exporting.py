"""A split in forms that other programs take: plain records, predictions, a submission."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from docie_bench.adapters.benchmark import Benchmark
from docie_bench.adapters.splits import NO_FACTS, Dataset, Split
from docie_bench.documents import Document, Entity, Mention, Relation, Schema, Template, type_groups
from docie_bench.errors import DocieError, unknown_name
from docie_bench.files.writing import json_lines, refuse_existing, write_text
from docie_bench.metrics.base import UnknownDocumentError
from docie_bench.metrics.docred import Docred
from docie_bench.metrics.docred.format import ByIndex, out_of_range
from docie_bench.scoring.gold import open_dataset
from docie_bench.scoring.misfits import where_it_fits
from docie_bench.scoring.reading import Reader
from docie_bench.scoring.scorer import Scorer
from docie_bench.tasks import task_of

logger = logging.getLogger(__name__)

FORMS = ("documents", "gold", "submission")


def _confidence(found: Entity | Relation | Template) -> dict[str, float]:
    return {} if found.confidence is None else {"confidence": found.confidence}


def _tuples(document: Document, schema: Schema) -> list[Template]:
    """The templates cut down to the schema's arity, each once, with its highest confidence."""
    tuples = []
    rising = sorted(document.templates or (), key=lambda template: template.confidence or 0)
    for group in type_groups(schema):
        whole = (t for t in rising if all(t.slots.get(role) for role in group))
        rated = {tuple(t.slots[role][:1] for role in group): t.confidence for t in whole}
        tuples += [
            Template(dict(zip(group, fillers, strict=True)), confidence=rated[fillers])
            for fillers in sorted(rated)
        ]
    return tuples


def plain_record(document: Document, schema: Schema) -> dict[str, Any]:
    """The text, with entities by character offset and facts by name and by position."""
    text, every = document.text, [m for entity in document.entities for m in entity.mentions]
    spans = dict(zip(every, document.character_spans(every), strict=True))

    def mention(found: Mention) -> dict[str, Any]:
        if span := spans[found]:
            return {"text": text[slice(*span)], "start": span[0], "end": span[1]}
        return {"text": found.name}

    entities = document.entities
    record: dict[str, Any] = {"title": document.id, "text": text}
    if task_of(schema).has_relations:  # which evidence and the intra-sentence scores count in
        record["sentence_starts"] = [start for start, _ in document.sentence_spans()] or [0]
    record["entities"] = [
        {"name": e.name, "type": e.type, "mentions": list(map(mention, e.mentions))}
        | ({"id": e.id} if e.id else {})
        | _confidence(e)
        for e in entities
    ]
    if document.relations is not None:
        record["relations"] = [
            {
                "head": entities[r.head].name,
                "relation": schema.labels.get(r.label, r.label),
                "tail": entities[r.tail].name,
                "h_idx": r.head,
                "t_idx": r.tail,
                "r": r.label,
            }
            | ({"evidence": list(r.evidence)} if r.evidence else {})
            | _confidence(r)
            for r in document.relations
        ]
    if document.templates is not None:
        templates: Sequence[Template] = document.templates
        if task_of(schema).has_tuples:
            templates = _tuples(document, schema)
        record["templates"] = [
            ({"type": template.type} if template.type else {})
            | {
                "roles": {
                    role: [{"name": entities[p].name, "entity": p} for p in fillers]
                    for role, fillers in template.slots.items()
                }
            }
            | _confidence(template)
            for template in templates
        ]
    return record


def export(
    dataset: str | Benchmark,
    split: str | Path,
    output: str | Path,
    *,
    form: str = "documents",
    predictions: Any = None,
    metric: str | None = None,
    data_dir: str | Path | None = None,
) -> None:
    """`form` is "documents", "gold" or, with `predictions`, "submission"."""
    path = Path(output)
    refuse_existing(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        raise DocieError(f"{path} would hold JSON, not a table. Name it .json or .jsonl.")
    if form not in FORMS:
        raise unknown_name("form", form, FORMS)
    if (form == "submission") != (predictions is not None):
        raise DocieError("--as submission and --predictions go together. Give both or neither.")
    if metric is not None and form != "gold":
        raise DocieError("--metric chooses the format of --as gold. Leave it out here.")
    source = open_dataset(dataset, data_dir)
    loaded = source.load(split)
    for note in loaded.notes:
        logger.warning(f"Note: {note}")
    if form == "gold":
        gold = Scorer(
            source.benchmark, loaded, train=NO_FACTS, metric=metric, data_dir=data_dir
        ).metric
        gold.write(gold.ideal(), path)
    elif form == "submission":
        Docred.write_submission(_checked_records(predictions, source, loaded), path)
    else:
        schema = source.benchmark.schema
        write_text(path, json_lines(plain_record(d, schema) for d in loaded.documents))


def _checked_records(predictions: Any, dataset: Dataset, split: Split) -> list[dict[str, Any]]:
    """All that scoring would check, which needs no labels."""
    if not dataset.benchmark.blind_test:
        raise DocieError(
            f"{dataset.benchmark.name} takes no submissions: its labels are public. Use `score`."
        )
    reader = Reader(Docred, dataset.benchmark, split.documents)
    reading = reader(predictions, candidates=False)
    try:
        predicted = reader.in_order(reading.chosen)
    except UnknownDocumentError as error:
        hint = where_it_fits(reading.source, dataset, error.identifiers) or " Check --split."
        raise DocieError(f"{reading.source}, {error}{hint}") from None
    records = []
    for document, numbered in zip(split.documents, predicted, strict=True):
        for number, record in numbered or ():
            if not isinstance(record, ByIndex):
                raise DocieError(
                    f'{reading.source}: a submission needs "h_idx" and "t_idx", not names.'
                )
            if fault := out_of_range(record, document):
                raise DocieError(f"{reading.source}, record {number}: {fault}")
            records.append(msgspec.to_builtins(record) | {"title": document.id})
    for note in reading.notes:
        logger.warning(f"Note: {note}")
    return records
