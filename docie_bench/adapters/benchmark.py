"""What the catalogue knows about a dataset."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from docie_bench.documents import Document, Schema
from docie_bench.tasks import TASKS, task_of

END_TO_END = "_e2e"
"""Ends the name of a dataset of relations whose entities are not given."""
GITHUB = "https://raw.githubusercontent.com"


class RemoteFile(Struct, frozen=True):
    """A file at a fixed revision, with one of three pins. A URL that ends in .gz is unpacked."""

    url: str
    sha256: str = ""
    git_blob: str = ""
    packed_sha256: str = ""
    """The hash of the .gz itself, where that of its content is not known."""

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1].removesuffix(".gz")


class Benchmark(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    language: str
    schema: Schema
    metrics: tuple[str, ...]
    """The first is the default."""
    read: Callable[[Path], list[Document]]
    splits: dict[str, RemoteFile | Path]
    folder: str
    """The subfolder of the data folder that holds its files."""
    licence: str
    citation: str
    format: str = ""
    """The name of the format that `read` takes, if it is one of ours."""
    loaded: dict[str, list[Document]] = {}
    """Splits whose documents are in memory already."""
    train_facts: RemoteFile | None = None
    """A published list of the training split's facts, for Ign F1."""
    select_by: tuple[str, ...] = ("f1",)
    """The dev scores whose sum chooses a checkpoint."""
    blind_test: str = ""
    """How to get a score, if the test labels are secret."""
    other_source: str = ""
    """Where else a person can get the files."""
    untrained_labels: tuple[str, ...] = ()
    """The labels and template types that the training split lacks, and so no model is given."""
    label_groups: dict[str, frozenset[str]] = {}
    """Named sets of label ids that get a score of their own."""
    label_aliases: dict[str, str] = {}
    """Other names for labels, each with its id."""
    label_descriptions: dict[str, str] = {}
    """For a label id, a phrase that tells a reader or a language model what it covers."""

    @property
    def is_one_file(self) -> bool:
        """It is one corpus, "all", which we and not its makers divided into splits."""
        return "all" in self.loaded

    @property
    def model_schema(self) -> Schema:
        labels = {k: v for k, v in self.schema.labels.items() if k not in self.untrained_labels}
        types = tuple(t for t in self.schema.template_types if t not in self.untrained_labels)
        return replace(self.schema, labels=labels, template_types=types)

    def end_to_end(self) -> Self:
        """The same documents, of which a system gets the text alone."""
        if not task_of(self.schema).gives_entities:
            return self
        return replace(
            self,
            name=self.name + END_TO_END,
            description=f"{self.name}, with the text alone given",
            schema=replace(self.schema, task="graphs"),
            metrics=TASKS["graphs"].metrics,
            select_by=("f1", "cluster_f1"),
        )

    def with_entity_types(self, documents: Sequence[Document]) -> Self:
        """Those of these documents, for a model that has to find entities."""
        if not task_of(self.schema).is_end_to_end:
            return self
        types = {m.type for d in documents for e in d.entities for m in e.mentions if m.span}
        return replace(self, schema=replace(self.schema, entity_types=tuple(sorted(types))))

    def trained_on(self, documents: Sequence[Document]) -> Self:
        """With the labels of these documents given to a model too."""
        shown = labels_in(documents) if self.untrained_labels else set()
        untrained = tuple(label for label in self.untrained_labels if label not in shown)
        return replace(self, untrained_labels=untrained)


def labels_in(documents: Sequence[Document]) -> set[str]:
    """Relations, filled roles and template types."""
    slots = (slot for d in documents for t in d.templates or () for slot in t.slots.items())
    relations = {relation.label for d in documents for relation in d.relations or ()}
    return relations | {role for role, fillers in slots if fillers} | template_types_in(documents)


def template_types_in(documents: Sequence[Document]) -> set[str]:
    """A template of MUC-4's may have several, as in "attack / bombing"."""
    return {k.strip() for d in documents for t in d.templates or () for k in t.type.split("/")}
