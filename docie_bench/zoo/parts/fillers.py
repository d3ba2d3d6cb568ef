"""Role fillers as spans of words: where the gold's are, and which found ones are repeats."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from docie_bench.documents import Document, Entity, Schema, Span
from docie_bench.zoo.parts.assembly import Proposal, assemble
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Words


class Filler(NamedTuple):
    role: int
    spans: list[Span]
    """Those that the gold gives, in its order, and then every other place with their words."""


class Guess(NamedTuple):
    span: Span
    role: int
    confidence: float


def gold_fillers(
    document: Document, text: Worded, schema: Schema, omissions: Counter[str]
) -> list[Filler]:
    keys, places = text.words.keys.tolist(), dict[int, list[int]]()
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)

    def occurrences(name: str) -> list[Span]:
        wanted = Words(name).keys.tolist()
        spans = (
            (first, first + len(wanted)) for key in wanted[:1] for first in places.get(key, ())
        )
        return [span for span in spans if keys[slice(*span)] == wanted]

    fillers = []
    for role, label in enumerate(schema.labels):
        slots = (template.slots.get(label, ()) for template in document.templates or ())
        for position in dict.fromkeys(position for slot in slots for position in slot):
            mentions = document.entities[position].mentions
            spans = [*filter(None, text.spans_of(document, mentions))]
            spans += [span for mention in mentions for span in occurrences(mention.name)]
            fillers.append(Filler(role, list(dict.fromkeys(spans))))
    omissions["entities that are not in the text"] += sum(not f.spans for f in fillers)
    return [filler for filler in fillers if filler.spans]


def with_fillers(
    document: Document,
    text: Worded,
    guesses: Iterable[Guess],
    schema: Schema,
    is_repeat: Callable[[str, str], bool],
) -> Document:
    """An entity for each guess, unless its text repeats that of an earlier one of its role."""
    labels, entities, kept = list(schema.labels), [], dict[int, list[str]]()
    for span, role, confidence in guesses:
        name, earlier = f" {text.text_of(span)} ", kept.setdefault(role, [])
        if not any(is_repeat(name, other) for other in earlier):
            earlier.append(name)
            entities.append(
                Entity((text.mention(span, labels[role]),), confidence=round(confidence, 4))
            )
    return assemble(document, [Proposal(entities)], schema, Counter())


def repeat_rule(merge: str, thresholds: dict[str, float]) -> Callable[[str, str], bool]:
    """For the option `merge`."""
    if merge == "nested" or (merge == "dev" and thresholds.get("merges_nested")):
        return lambda name, other: name in other or other in name
    return str.__eq__
