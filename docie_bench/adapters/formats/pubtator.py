"""PubTator: a title line, an abstract line, then tab-separated mentions and relations."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from docie_bench.adapters.formats.raw_text import RawText
from docie_bench.documents import Document, Entity, Mention, Relation, Span
from docie_bench.errors import DocieError, quote
from docie_bench.files.text import read_text

_TEXT_LINE = re.compile(r"([^|\t]+)\|([ta])\|(.*)")
_MESH_IDS = re.compile(r"([CD]\d+|-1)(\|([CD]\d+|-1))+")
_NO_CONCEPT = ("", "-", "-1")


class _Article(Struct):
    id: str
    title: str
    text: str
    mentions: list[tuple[Span, str, list[str]]] = []
    relations: list[tuple[int, str, str, str]] = []


def read_pubtator(path: Path, id_separator: str) -> list[Document]:
    documents = []
    for found in stream_pubtator(io.StringIO(read_text(path), newline=None), path, id_separator):
        if isinstance(found, DocieError):
            raise found
        documents.append(found)
    if any(document.relations for document in documents):
        return documents
    # A file without any relation is text to predict on, not gold that has nothing to find.
    return [replace(document, relations=None) for document in documents]


def stream_pubtator(
    lines: Iterable[str], path: Path, id_separator: str | None
) -> Iterator[Document | DocieError]:
    """`id_separator` stands between the ids of a mention that names several concepts.

    For None it is a comma, and also a bar between MeSH ids; variants' ids have bars of their own.
    """
    article = None
    for number, line in enumerate(lines, start=1):
        line = line.rstrip("\n").lstrip("\ufeff")
        text_line = _TEXT_LINE.fullmatch(line)
        if text_line and text_line[2] == "t":
            if article:
                yield _document(article, path)
            article = _Article(text_line[1], text_line[3], text_line[3])
        elif line.strip():
            try:
                _read_line(line, number, article, id_separator)
            except ValueError as error:
                yield DocieError(f"{path}, line {number}: {error}. Correct the line.")
    if article:
        yield _document(article, path)


def _read_line(line: str, number: int, article: _Article | None, id_separator: str | None) -> None:
    text_line = _TEXT_LINE.fullmatch(line)
    fields = [field.strip() for field in line.split("\t")]
    identifier = text_line[1] if text_line else fields[0]
    if article is None or article.id != identifier:
        raise ValueError(f"{quote(identifier)} does not follow its ID|t|TITLE line, or lacks tabs")
    if text_line:
        article.text = f"{article.title} {text_line[3]}"
    elif len(fields) >= 5 and fields[1].isdecimal() and fields[2].isdecimal():
        start, end = int(fields[1]), int(fields[2])
        if not start <= end <= len(article.text) or article.text[start:end].strip() != fields[3]:
            found = quote(article.text[start:end])
            raise ValueError(
                f"the text at {start}-{end} is {found}, not {quote(fields[3])} "
                "(offsets count the title, one space and the abstract)"
            )
        concepts = "".join(fields[5:6])
        separator = id_separator or ("|" if _MESH_IDS.fullmatch(concepts) else ",")
        article.mentions.append(
            ((start, end), fields[4], [c.strip() for c in concepts.split(separator)])
        )
    elif len(fields) >= 4 and not fields[1].isdecimal():
        article.relations.append((number, fields[1], fields[2], fields[3]))
    else:
        raise ValueError("expected a mention (ID START END TEXT TYPE CONCEPT) or a relation")


def _document(article: _Article, path: Path) -> Document | DocieError:
    spans = (span for span, _, _ in article.mentions)
    text = RawText(article.text, spans, breaks=[len(article.title) + 1])
    mentions: dict[str, list[Mention]] = {}
    for span, kind, concepts in sorted(article.mentions):
        for concept in concepts:
            if concept not in _NO_CONCEPT:
                mentions.setdefault(concept, []).append(text.mention(span, kind))
    # A relation may name several concepts together, as a mention does.
    for concept in sorted({end for r in article.relations for end in r[2:]} - mentions.keys()):
        for span, kind, concepts in sorted(article.mentions):
            if "|".join(concepts) == concept:
                mentions.setdefault(concept, []).append(text.mention(span, kind))
    position = {concept: number for number, concept in enumerate(mentions)}
    relations = []
    for number, label, head, tail in article.relations:
        for concept in (head, tail):
            if concept not in position:
                return DocieError(
                    f"{path}, line {number}: no mention in {article.id} has the concept "
                    f"{quote(concept)}. Add the mention or remove the relation."
                )
        relations.append(Relation(position[head], position[tail], label))
    entities = tuple(Entity(tuple(found), concept) for concept, found in mentions.items())
    return Document(article.id, text.sentences, entities, tuple(relations), separator="")
