"""PubTator: a title line, an abstract line, then tab-separated mentions and relations."""

import re
from pathlib import Path

from msgspec import Struct

from docie_bench.adapters.formats.raw_text import RawText
from docie_bench.documents import Document, Entity, Mention, Relation, Span
from docie_bench.errors import DocieError, quote
from docie_bench.files.text import read_text

_TEXT_LINE = re.compile(r"([^|\t]+)\|([ta])\|(.*)")
_NO_CONCEPT = ("", "-", "-1")


class _Article(Struct):
    id: str
    title: str
    text: str
    mentions: list[tuple[Span, str, list[str]]] = []
    relations: list[tuple[int, str, str, str]] = []


def read_pubtator(path: Path, id_separator: str) -> list[Document]:
    """`id_separator` stands between the ids of a mention that names several concepts."""
    articles: list[_Article] = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", read_text(path)), start=1):
        try:
            if line.strip():
                _read_line(line.lstrip("\ufeff"), number, articles, id_separator)
        except ValueError as error:
            raise DocieError(f"{path}, line {number}: {error}. Correct the line.") from None
    # A file without any relation is text to predict on, not gold that has nothing to find.
    is_labelled = any(article.relations for article in articles)
    return [_document(article, path, is_labelled) for article in articles]


def _read_line(line: str, number: int, articles: list[_Article], id_separator: str) -> None:
    text_line = _TEXT_LINE.fullmatch(line)
    if text_line and text_line[2] == "t":
        articles.append(_Article(text_line[1], text_line[3], text_line[3]))
        return
    fields = [field.strip() for field in line.split("\t")]
    identifier = text_line[1] if text_line else fields[0]
    if not articles or articles[-1].id != identifier:
        raise ValueError(f"{quote(identifier)} does not follow a PubTator title line, ID|t|TITLE")
    article = articles[-1]
    if text_line:
        article.text = f"{article.title} {text_line[3]}"
    elif len(fields) >= 5 and fields[1].isdecimal() and fields[2].isdecimal():
        start, end = int(fields[1]), int(fields[2])
        if end > len(article.text) or article.text[start:end].strip() != fields[3]:
            found = quote(article.text[start:end])
            raise ValueError(f"the text at {start}-{end} is {found}, not {quote(fields[3])}")
        concepts = [part.strip() for field in fields[5:6] for part in field.split(id_separator)]
        article.mentions.append(((start, end), fields[4], concepts))
    elif len(fields) >= 4 and not fields[1].isdecimal():
        article.relations.append((number, fields[1], fields[2], fields[3]))
    else:
        raise ValueError("expected a mention (ID START END TEXT TYPE CONCEPT) or a relation")


def _document(article: _Article, path: Path, is_labelled: bool) -> Document:
    spans = (span for span, _, _ in article.mentions)
    text = RawText(article.text, spans, breaks=[len(article.title) + 1])
    mentions: dict[str, list[Mention]] = {}
    for span, kind, concepts in sorted(article.mentions):
        for concept in concepts:
            if concept not in _NO_CONCEPT:
                mentions.setdefault(concept, []).append(text.mention(span, kind))
    position = {concept: number for number, concept in enumerate(mentions)}
    relations = []
    for number, label, head, tail in article.relations:
        for concept in (head, tail):
            if concept not in position:
                raise DocieError(
                    f"{path}, line {number}: no mention in {article.id} has the concept "
                    f"{quote(concept)}. Add the mention or remove the relation."
                )
        relations.append(Relation(position[head], position[tail], label))
    entities = tuple(Entity(tuple(found), concept) for concept, found in mentions.items())
    labels = tuple(relations) if is_labelled else None
    return Document(article.id, text.sentences, entities, labels, separator="")
