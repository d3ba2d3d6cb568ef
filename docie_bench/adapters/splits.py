"""A split named by a user: a name, a slice of one such as dev[:450], or a path."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from docie_bench.adapters import download
from docie_bench.adapters.benchmark import Benchmark, RemoteFile
from docie_bench.adapters.formats.facts import holds_facts, read_facts
from docie_bench.documents import Document, Fact
from docie_bench.errors import DocieError, near_misses, quote
from docie_bench.files.streaming import stream_records
from docie_bench.files.text import read_bytes

_SLICE = re.compile(r"(.+)\[\s*(-?\d{1,12}%?)?\s*:\s*(-?\d{1,12}%?)?\s*\]")


class Split(Struct, frozen=True):
    name: str
    """As results show it: a split or slice, or "file:" and a file's name, without its folder."""
    path: Path
    documents: list[Document]
    notes: tuple[str, ...] = ()

    @property
    def is_file(self) -> bool:
        return self.name.startswith("file:")


class KnownFacts(Struct, frozen=True):
    name: str
    facts: set[Fact]
    notes: tuple[str, ...] = ()


NO_FACTS = KnownFacts("", set())
"""Asks for no Ign F1."""


class Dataset:
    """A benchmark, and the folder that its files are looked for in."""

    def __init__(self, benchmark: Benchmark, data_dir: str | Path | None = None) -> None:
        self.benchmark = benchmark
        self.data_dir = download.data_folder(data_dir)

    def splits_at_hand(self) -> dict[str, Path]:
        return {
            name: path
            for name, file in self.benchmark.splits.items()
            if (path := download.find(self.benchmark, file, self.data_dir))
        }

    def load(self, split: str | Path) -> Split:
        name, file, ends = self.parse(split)
        path = download.fetch(self.benchmark, file, self.data_dir)
        try:
            documents = self.benchmark.read(path)
        except DocieError:
            if self.benchmark.folder and _is_plain(path):
                raise DocieError(
                    f"{path} is in the plain format, not {self.benchmark.name}'s own. Put it in a "
                    "folder as train.jsonl, dev.jsonl or test.jsonl, and give that as --dataset."
                ) from None
            raise
        if not documents:
            raise DocieError(f"{path} holds no document. Is it the right file?")
        size = len(documents)
        part = slice(*(_position(end, size) for end in ends))
        if any(end and abs(end) > size for end in (part.start, part.stop)) or not documents[part]:
            raise DocieError(
                f"The slice {split} is empty or out of range: there are {size} documents."
            )
        notes: tuple[str, ...] = ()
        if isinstance(file, RemoteFile) and not download.matches_pin(file, read_bytes(path)):
            notes = (
                f"{file.name} is not byte for byte the official file. If its content was changed, "
                "these scores are not comparable with published ones.",
            )
        return Split(name, path, documents[part], notes)

    def known_facts(self, split: str | Path, loaded: Split | None = None) -> KnownFacts:
        """The facts that Ign F1 leaves out. Here a path may also be a file of facts."""
        name, file, ends = self.parse(split)
        if name == "train" and self.benchmark.train_facts:
            path = download.fetch(self.benchmark, self.benchmark.train_facts, self.data_dir)
            return KnownFacts(name, read_facts(path))
        if not loaded and isinstance(file, Path) and not any(ends) and holds_facts(file):
            facts = read_facts(file)
            labels = self.benchmark.schema.labels
            named = {*labels, *labels.values()}
            # Other ids are legal, but not relations that are mostly in the wrong place or form.
            misshapen = sum(r not in labels and (r in named or t in named) for _, t, r in facts)
            if 2 * misshapen > len(facts):
                raise DocieError(
                    f"{file}: most facts lack a relation id in third place. A fact is "
                    f"[head name, tail name, {quote(next(iter(labels)))}]."
                )
            return KnownFacts(name, facts)
        return facts_of(loaded or self.load(split))

    def parse(self, split: str | Path) -> tuple[str, RemoteFile | Path, tuple[str, str]]:
        """The split's name, its file and its slice's ends, without reading or fetching it."""
        base, ends = str(split), ("", "")
        if not os.path.exists(base) and (match := _SLICE.fullmatch(base)):
            base, ends = match[1], (match[2] or "", match[3] or "")
        suffix = f"[{':'.join(ends)}]" if any(ends) else ""
        if isinstance(split, str) and base.lower() in self.benchmark.splits:
            return base.lower() + suffix, self.benchmark.splits[base.lower()], ends
        if isinstance(split, str) and not os.path.exists(base):
            raise DocieError(
                f"{quote(base)} is neither a file nor a split of {self.benchmark.name}."
                f"{near_misses(base, self.benchmark.splits)} Choose from: "
                f"{', '.join(self.benchmark.splits)}, or a slice such as 'dev[:100]'."
            )
        return f"file:{Path(base).name}{suffix}", Path(base), ends


def _is_plain(path: Path) -> bool:
    with suppress(DocieError, StopIteration):
        return {"text", "entities"} <= next(stream_records(path)).keys()
    return False


def _position(end: str, size: int) -> int | None:
    if end.endswith("%"):
        return round(size * int(end[:-1]) / 100)
    return int(end) if end else None


def require_labels(split: Split, remedy: str) -> None:
    for document in split.documents:
        if not document.is_labelled:
            raise DocieError(f"{split.path}: document {quote(document.id)} has no labels. {remedy}")


def facts_of(split: Split) -> KnownFacts:
    require_labels(split, "Ign F1 needs labelled training documents: check --train.")
    facts: set[Fact] = set()
    for document in split.documents:
        names = [{mention.name for mention in entity.mentions} for entity in document.entities]
        facts.update(
            (head, tail, relation.label)
            for relation in document.relations or ()
            for head in names[relation.head]
            for tail in names[relation.tail]
        )
    return KnownFacts(split.name, facts, split.notes)
