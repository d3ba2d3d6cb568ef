"""brat's standoff: a text, and beside it an .ann file with a line for each annotation.

The BioNLP shared tasks divide the same lines between two files: given entities in .a1, and what a
system has to find in .a2.
"""

import re
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path
from string import digits

from msgspec import Struct

from docie_bench.adapters.formats import offsets, standoff
from docie_bench.adapters.formats.base import Context, Format, ParsedDocument
from docie_bench.adapters.formats.drafts import brat_model, drafted_by
from docie_bench.adapters.formats.standoff import EventLink, Key, Link, TextBound, coreference
from docie_bench.errors import DocieError, quote
from docie_bench.files.text import read_text
from docie_bench.notes import DataNote

SUFFIXES = (".ann", ".a1", ".a2")
SETTINGS_FILES = ("annotation.conf", "visual.conf", "tools.conf", "kb_shortcuts.conf")

_NORMALISATION = re.compile(r"N\S*\t\S+ (?:Annotation:)?(\S+) (?:Referent:)?(\S+)(\t.*)?")
_EVENT = re.compile(r"E\S*\t\S+(\s+[^\s:]+:\S+)*")
_ATTRIBUTE = re.compile(r"[AM]\d\S*\t")
_UNITS = (
    offsets.CHARACTERS,
    offsets.UTF16,
    offsets.SHORT_LINE_ENDS,
    offsets.LONG_LINE_ENDS,
    offsets.AFTER_BOM,
    offsets.UTF8,
)


def _beside(path: Path, suffix: str) -> Path | None:
    """The file of the same name with this suffix, in any letter case."""
    spellings = dict.fromkeys(map("".join, product(*zip(suffix, suffix.upper(), strict=True))))
    return next(filter(Path.is_file, map(path.with_suffix, spellings)), None)


def _annotation_files(path: Path) -> list[Path]:
    """Those of the document that `path` is any file of: its .ann, or else its .a1 and .a2."""
    if path.suffix.lower() not in (".txt", *SUFFIXES):
        return []
    if whole := _beside(path, ".ann"):
        return [whole]
    return list(filter(None, (_beside(path, ".a1"), _beside(path, ".a2"))))


def is_read_with_text(path: Path) -> bool:
    """Whether it is an annotation file of a text that lies beside it."""
    return path in _annotation_files(path) and _beside(path, ".txt") is not None


def has_annotation_files(folder: Path) -> bool:
    """Whether a folder directly holds .ann, .a1 or .a2 files, in any letter case."""
    return any(path.suffix.lower() in SUFFIXES for path in folder.glob("*"))


class _Annotations(Struct):
    mentions: dict[str, TextBound] = {}
    links: list[Link] = []
    events: dict[str, EventLink] = {}


def _read_document(path: Path, context: Context) -> Iterator[ParsedDocument]:
    """`path` is any file of the document."""
    text_file, files = _beside(path, ".txt"), _annotation_files(path)
    if text_file is None:
        raise DocieError(f"{path} has no {path.stem}.txt beside it. Put its text there.")
    text, found = read_text(text_file), _Annotations()
    for file in files:
        _read_annotations(file, found, context)
    where = files[0] if len(files) == 1 else f"{files[0]} or {files[1].suffix}"
    try:
        located = offsets.locate(text, list(found.mentions.values()), _UNITS, context)
    except ValueError as error:
        raise DocieError(f"{where}, {error}. Was {text_file.name} changed since?") from None
    mentions = [standoff.trimmed(text, mention) for mention in located]
    identifier = context.where.removesuffix(path.suffix)
    try:
        parsed = standoff.standoff_document(
            identifier, text, mentions, found.links, context, events=_resolved(found.events)
        )
    except ValueError as error:
        raise DocieError(f"{files[-1]}: {error}. Correct its line.") from None
    has_only_given_entities = files[-1].suffix.lower() == ".a1"
    is_annotated = bool(mentions or found.links) and not has_only_given_entities
    yield drafted_by(brat_model(read_text(files[-1])), parsed._replace(is_annotated=is_annotated))


def _read_annotations(file: Path, found: _Annotations, context: Context) -> None:
    lines = map(str.strip, re.split(r"\r\n|\r|\n", read_text(file)))
    for number, line in enumerate(lines, start=1):
        if _ATTRIBUTE.match(line):
            context.note_on_labels(DataNote.NOT_READ, "attributes")
        elif _EVENT.fullmatch(line) and line.split()[0] not in found.events:
            event = _read_event(line)
            found.events[event.id] = event
            if event.trigger:  # a relation to the event is one to its trigger
                found.links += coreference([event.trigger, Key(event.id)])
        elif link := _NORMALISATION.fullmatch(line):
            if standoff.is_unlinked(link[2], context):
                context.note(DataNote.NULL_LINK, quote(link[2]))
            else:
                found.links += coreference([Key(link[1]), Key(link[2], is_concept=True)])
        elif line and not line.startswith("#"):
            try:
                found.links += _read_line(line, number, found.mentions)
            except (AssertionError, ValueError, IndexError):  # how `bioc` refuses a line
                raise DocieError(
                    f"{file}, line {number}: {quote(line)} is not a brat annotation, or it "
                    "repeats an earlier id. A mention is ID, a tab, TYPE START END, a tab, and its "
                    "text. An event is ID, a tab, TYPE:TRIGGER ROLE:ID ROLE:ID."
                ) from None


def _read_event(line: str) -> EventLink:
    identifier, head, *written = line.split()
    kind, _, trigger = head.partition(":")
    arguments = [(role, Key(name)) for role, _, name in (a.rpartition(":") for a in written)]
    return EventLink(identifier, kind, Key(trigger) if trigger else None, arguments)


def _resolved(events: dict[str, EventLink]) -> list[EventLink]:
    """With each argument that is an event as its trigger, and repeated roles without numbers.

    brat writes a second Theme as Theme2, and that one's Site as Site2. Arg1 and Arg2 stay apart.
    """
    roles = {role for event in events.values() for role, _ in event.arguments}
    triggers = {Key(event.id): event.trigger for event in events.values()}

    def resolve(event: EventLink) -> EventLink:
        stems = {role: role.rstrip(digits) for role, _ in event.arguments}
        repeats = {role.removeprefix(stem) for role, stem in stems.items() if stem in roles}
        arguments = [
            (stems[role] if role.removeprefix(stems[role]) in repeats else role, key)
            for role, key in event.arguments
        ]
        return event._replace(arguments=[(r, triggers.get(key) or key) for r, key in arguments])

    return list(map(resolve, events.values()))


def _read_line(line: str, number: int, mentions: dict[str, TextBound]) -> list[Link]:
    """The line's links. A mention is added to `mentions`, under its id."""
    from bioc import brat

    identifier, fields, *text = line.split("\t", 2)
    words = "\t".join([identifier, " ".join(fields.split()), *(t.replace("\t", " ") for t in text)])
    (annotation,) = brat.loads_ann(words).annotations
    if isinstance(annotation, brat.BratEntity) and annotation.id not in mentions:
        spans = tuple(sorted((part.begin, part.end) for part in annotation.locations))
        mentions[annotation.id] = TextBound(
            spans, (Key(annotation.id),), annotation.type, annotation.text, f"line {number}"
        )
        return []
    if isinstance(annotation, brat.BratRelation):
        head, tail = standoff.head_first(annotation.arguments.items())
        return [Link(Key(head), Key(tail), annotation.type)]
    if isinstance(annotation, brat.BratEquivRelation):
        keys = [Key(name) for name in sorted(annotation.argids)]
        if standoff.is_coreference(annotation.type) or annotation.type.lower() == "alias":
            return coreference(keys)
        pairs = (pair for ends in combinations(keys, 2) for pair in (ends, ends[::-1]))
        return [Link(head, tail, annotation.type) for head, tail in pairs]
    raise ValueError(line)


BRAT = Format(
    name="brat",
    title="brat",
    matches_file=lambda path, start: bool(_annotation_files(path)),
    read_file=_read_document,
    is_always_labelled=True,
)
