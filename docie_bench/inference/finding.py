"""Entities for a model of relations between given entities, where the input has only text."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from docie_bench.documents import Document
from docie_bench.errors import DocieError
from docie_bench.inference.entity_types import EntityTypes
from docie_bench.metrics.source import checked_path
from docie_bench.tasks import task_of
from docie_bench.zoo.saved import TYPE_PREFIX, SavedModel
from docie_bench.zoo.system import Omissions, System

DEFAULT_NER = "dslim/bert-base-NER"


class EntityFinder:
    """`source` is a run of a model that finds entities, or a token-classification model."""

    def __init__(self, source: str | Path | None, types: EntityTypes, system: System) -> None:
        from docie_bench.zoo import recogniser  # with torch

        source = DEFAULT_NER if source is None else source
        is_run = checked_path(source, "--ner").is_dir() and not Path(source, "config.json").exists()
        hardware, self._types = getattr(system, "hardware", None), types
        device, precision = (hardware.device, hardware.precision) if hardware else ("auto", "auto")
        self._model: Any
        if is_run or recogniser.kind_of(str(source)).startswith(TYPE_PREFIX):
            saved = SavedModel(source)
            if not task_of(saved.schema).is_end_to_end:
                raise DocieError(
                    f"--ner holds a {saved.spec.name} for {task_of(saved.schema).description}. "
                    "Give a run of spans on relations, or a token-classification model."
                )
            types.check_finder(str(source), saved.schema.entity_types)
            self._model = saved.load(None, device, precision)
            self._model.finds_relations = False
            self.note = f"The entities are found by {saved.name}."
        else:
            types.check_finder(str(source), recogniser.entity_types(str(source)))
            self._model = recogniser.Recogniser(str(source), device)
            name = f"folder:{Path(source).resolve().name}" if Path(source).is_dir() else source
            self.note = f"The entities are found by {name}: {recogniser.GROUPING_RULE}."
        self.seen: set[str] = self._model.seen

    def __call__(self, documents: Iterable[Document], omissions: Omissions) -> list[Document]:
        found = [
            replace(d, relations=None) for d in self._model.predict(documents, omissions=omissions)
        ]
        for document in found:
            self._types.count(document)
        return list(map(self._types.renamed, found))


class Pipeline:
    """A finder and a relation model as one system, which needs the text alone."""

    def __init__(self, finder: EntityFinder, relations: System) -> None:
        self._finder, self._relations = finder, relations
        self.schema = replace(relations.schema, task="graphs")
        self.seen = finder.seen | relations.seen

    def predict(
        self,
        documents: Iterable[Document],
        *,
        progress: bool = False,
        omissions: Omissions | None = None,
    ) -> list[Document]:
        omissions = Counter() if omissions is None else omissions
        found = self._finder(documents, omissions)
        return self._relations.predict(found, progress=progress, omissions=omissions)
