"""Plain text for a relation model: cut into passages, each with the entities found in it."""

from collections.abc import Callable, Iterator

from docie_bench.adapters.formats.raw_text import RawText
from docie_bench.documents import Document, Entity, Span

PASSAGE_TOKENS = 400  # the benchmarks' documents are no longer, so neither is what a model learned


def passage_spans(text: str) -> Iterator[Span]:
    """Whole sentences up to the limit; a longer sentence is cut."""
    start = place = size = 0
    for sentence in RawText(text, ()).sentences:
        if size and size + sum(not token.isspace() for token in sentence) > PASSAGE_TOKENS:
            yield start, place
            start, size = place, 0
        for token in sentence:
            if size >= PASSAGE_TOKENS and not token.isspace():
                yield start, place
                start, size = place, 0
            place, size = place + len(token), size + (not token.isspace())
    yield start, place


def passages(
    document: Document, find_entities: Callable[[str], list[list[tuple[Span, str]]]]
) -> Iterator[tuple[Document, int]]:
    """Each passage, and its offset in the document's text."""
    text = document.text
    for start, end in passage_spans(text):
        groups = find_entities(text[start:end])
        raw = RawText(text[start:end], (span for group in groups for span, _ in group))
        entities = tuple(Entity(tuple(raw.mention(*found) for found in group)) for group in groups)
        yield Document(document.id, raw.sentences, entities, separator=""), start
