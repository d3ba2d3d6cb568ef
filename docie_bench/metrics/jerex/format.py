"""A document's entities by character offset, and their relations, in the plain format.

Only the spelling that we write is parsed here. Any other goes through the reader of that format.
"""

import re
from collections.abc import Callable
from itertools import accumulate

from msgspec import Struct

from docie_bench.documents import Document, Span
from docie_bench.errors import DocieError, quote
from docie_bench.files.records import convert_records
from docie_bench.metrics.base import UnknownDocumentError
from docie_bench.metrics.source import Source

_REMEDY = (
    'jerex takes the plain format: a record for each document, with "title", "text", "entities" '
    'with offsets, and "relations". Facts that are given by name, as `predict` writes them, are '
    "scored by the metric docred, on the dataset without _e2e. `evaluate` scores a model by jerex."
)


class Cluster(Struct, frozen=True, gc=False):
    spans: tuple[Span, ...]
    """Sorted offsets into the gold's text. Empty if the entity has no position."""
    type: str
    name: str


class Link(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    h_idx: int
    t_idx: int
    r: str
    evidence: tuple[int, ...] = ()
    confidence: float | None = None


class Graph(Struct, frozen=True):
    clusters: list[Cluster] = []
    links: list[Link] = []


class _Mention(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    text: str | None = None
    start: int | None = None
    end: int | None = None


class _Entity(Struct, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    mentions: list[_Mention]
    type: str = ""
    confidence: float | None = None


class Record(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    title: str
    text: str | None = None
    sentence_starts: list[int] | None = None
    entities: list[_Entity]
    relations: list[Link]


def record_of(document: Document) -> Record:
    text, every = document.text, [m for entity in document.entities for m in entity.mentions]
    spans = iter(document.character_spans(every))
    entities = []
    for entity in document.entities:
        mentions = [
            _Mention(text[slice(*span)], *span) if span else _Mention(mention.name)
            for mention, span in zip(entity.mentions, spans, strict=False)
        ]
        entities.append(_Entity(mentions or [_Mention(entity.id)], entity.type, entity.confidence))
    links = [
        Link(r.head, r.tail, r.label, r.evidence, r.confidence) for r in document.relations or ()
    ]
    starts = None
    if any(link.evidence for link in links):
        starts = [start for start, _ in document.sentence_spans()]
    return Record(
        title=document.id, text=text, sentence_starts=starts, entities=entities, relations=links
    )


def restated(title: str, graph: Graph) -> Record:
    """Without the text. The first mention, which has no position, keeps the entity's name."""
    entities = [
        _Entity([_Mention(c.name), *(_Mention(None, *span) for span in c.spans)], c.type)
        for c in graph.clusters
    ]
    return Record(title=title, entities=entities, relations=graph.links)


def parse_graphs(source: Source) -> dict[str, Graph]:
    graphs: dict[str, Graph] = {}
    records = convert_records(source.records(), Record, source, _REMEDY)
    for number, record in enumerate(records, start=1):
        where = f"{source}, record {number} ({quote(record.title)})"
        gold = source.documents and source.documents.document(record.title)
        if source.documents and not gold:
            raise UnknownDocumentError(f"{where} is not in the gold.")
        if record.title in graphs:
            raise DocieError(f"{where} repeats a document. Keep one record for it.")
        try:
            graphs[record.title] = graph_of(record, gold.text if gold else record.text or "")
        except ValueError as error:
            raise DocieError(f"{where}: {error}.") from None
    return graphs


def graph_of(record: Record, gold_text: str) -> Graph:
    text = gold_text if record.text is None else record.text
    in_gold = _offsets_in(gold_text, text)
    clusters = []
    for entity in record.entities:
        placed = [_located(m, text) for m in entity.mentions if (m.start, m.end) != (None, None)]
        spans = sorted({in_gold(span) for span in placed if span[0] < span[1]})
        first = entity.mentions[0].text if entity.mentions else ""
        name = text[slice(*placed[0])] if first is None and placed else first or ""
        clusters.append(Cluster(tuple(spans), entity.type, name))
    for link in record.relations:
        if not (0 <= link.h_idx < len(clusters) and 0 <= link.t_idx < len(clusters)):
            raise ValueError(
                f"a relation joins entities {link.h_idx} and {link.t_idx}, but there are "
                f"{len(clusters)}, counted from 0. Correct the record"
            )
    links = [Link(r.h_idx, r.t_idx, r.r, confidence=r.confidence) for r in record.relations]
    return Graph(clusters, links)


def _located(mention: _Mention, text: str) -> Span:
    """Without the whitespace at its ends."""
    start, end = mention.start, mention.end
    if start is None or end is None or not 0 <= start <= end <= len(text):
        raise ValueError(
            f"the span {start}-{end} is not within its {len(text)} characters. Correct the record"
        )
    found = text[start:end]
    if mention.text not in (None, found):
        raise ValueError(
            f"the text at {start}-{end} is {quote(found)}, not {quote(mention.text)}. Offsets "
            "count Unicode characters from 0, end excluded"
        )
    start += len(found) - len(found.lstrip())
    return start, start + len(found.strip())


def _offsets_in(gold_text: str, text: str) -> Callable[[Span], Span]:
    """A system may have read the same characters with other spaces between them."""
    if text == gold_text:
        return lambda span: span
    if "".join(text.split()) != "".join(gold_text.split()):
        raise ValueError(
            "its text differs from the gold's in more than spaces, so its offsets cannot be "
            "compared. Predict on the text that `docie-bench export` gives"
        )
    visible = [found.start() for found in re.finditer(r"\S", gold_text)]
    counted = list(accumulate(not character.isspace() for character in text))

    def moved(span: Span) -> Span:
        return visible[counted[span[0]] - 1], visible[counted[span[1] - 1] - 1] + 1

    return moved
