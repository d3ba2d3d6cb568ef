"""What follows a model's decoding: calibrating its confidences, and applying a threshold."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from docie_bench.documents import Document, Entity, Relation, Schema, Template
from docie_bench.tasks import task_of
from docie_bench.zoo.parts.calibration import Calibration

Fact = TypeVar("Fact", Relation, Template, Entity)


def calibrated(document: Document, schema: Schema, calibration: Calibration) -> Document:
    """With probabilities for the confidences of relations, tuples, fillers and events."""

    def mapped(item: Fact, fit: Calibration = calibration, label: str = "") -> Fact:
        if item.confidence is None:
            return item
        return replace(item, confidence=fit.probability(item.confidence, label))

    task = task_of(schema)
    if task.has_relations:
        relations = (mapped(r, label=r.label) for r in document.relations or ())
        return replace(document, relations=tuple(relations))
    if task.has_tuples:
        return replace(document, templates=tuple(map(mapped, document.templates or ())))
    document = replace(document, entities=tuple(map(mapped, document.entities)))
    if calibration.events:
        events = (mapped(event, calibration.events) for event in document.templates or ())
        return replace(document, templates=tuple(events))
    return document


def above(document: Document, schema: Schema, threshold: float) -> Document:
    """Without the relations, tuples or fillers whose confidence is below the threshold."""

    def passes(item: Relation | Template | Entity) -> bool:
        return item.confidence is None or item.confidence >= threshold

    task = task_of(schema)
    if task.has_relations:
        return replace(document, relations=tuple(filter(passes, document.relations or ())))
    if task.has_tuples:
        return _with_templates(document, list(filter(passes, document.templates or ())))
    kept = {position for position, entity in enumerate(document.entities) if passes(entity)}
    thinned = (_with_fillers(template, kept) for template in document.templates or ())
    # An event without fillers stands or falls by its own confidence.
    templates = [t for t in thinned if any(t.slots.values()) or task.gives_triggers or passes(t)]
    return _with_templates(document, templates)


def _with_templates(document: Document, templates: Sequence[Template]) -> Document:
    """Without the entities that only the dropped ones held, which would show as loose fillers."""

    def fillers(some: Sequence[Template]) -> set[int]:
        return {position for t in some for slot in t.slots.values() for position in slot}

    dropped = fillers(document.templates or ()) - fillers(templates)
    kept = [position for position in range(len(document.entities)) if position not in dropped]
    new = {old: position for position, old in enumerate(kept)}
    renumbered = (
        replace(t, slots={role: tuple(new[p] for p in slot) for role, slot in t.slots.items()})
        for t in templates
    )
    entities = tuple(document.entities[position] for position in kept)
    return replace(document, entities=entities, templates=tuple(renumbered))


def _with_fillers(template: Template, kept: set[int]) -> Template:
    slots = {role: tuple(p for p in own if p in kept) for role, own in template.slots.items()}
    mentions = {
        role: tuple(m for m, p in zip(own, template.slots[role], strict=True) if p in kept)
        for role, own in template.mentions.items()
    }
    return replace(template, slots=slots, mentions=mentions)
