"""The entities that a relation model is given: finding them in text, and fitting their types."""

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import permutations
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from docie_bench.documents import Document, Entity, Mention, Schema
from docie_bench.errors import DocieError, quote
from docie_bench.inference.models import Model, is_loaded
from docie_bench.metrics.source import checked_path
from docie_bench.names import alphanumeric, same_type, type_spellings
from docie_bench.notes import ModelNote
from docie_bench.tasks import task_of
from docie_bench.zoo.saved import TYPE_PREFIX, SavedModel, public_name
from docie_bench.zoo.system import Omissions, System

DEFAULT_NER = "dslim/bert-base-NER"

# Taggers of names seldom mark these, and a model still finds its facts between names.
_VALUES = {"time", "tim", "date", "dat", "num", "number", "money", "mon", "percent", ""}


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(quote, sorted(names)))


class EntityTypes:
    """Renames types where that is safe, and keeps count of what could not be related."""

    def __init__(self, schema: Schema) -> None:
        self._pairs = set(schema.type_pairs or ())
        self._wanted = {kind for pair in self._pairs for kind in pair}
        self._schema = schema
        self._found = Counter[str]()
        self._with_pair = self._without_pair = 0
        self._never_found: set[str] = set()

    def _name(self, kind: str) -> str:
        return same_type(kind, self._wanted)

    def renamed(self, document: Document) -> Document:
        if all(self._name(kind) == kind for kind in {e.type for e in document.entities}):
            return document

        def renamed(entity: Entity) -> Entity:
            mentions = tuple(replace(m, type=self._name(m.type)) for m in entity.mentions)
            return replace(entity, mentions=mentions)

        return replace(document, entities=tuple(map(renamed, document.entities)))

    def _has_pair(self, kinds: Counter[str]) -> bool:
        named = [self._name(kind) for kind, count in kinds.items() for _ in range(min(count, 2))]
        entities = [Entity((Mention("", None, 0, kind),)) for kind in named]
        return any(self._schema.allows(*pair) for pair in permutations(entities, 2))

    def count(self, document: Document) -> None:
        kinds = Counter(entity.type for entity in document.entities if entity.mentions)
        if self._pairs and kinds.total() > 1:
            self._found += kinds
            has_pair = self._has_pair(kinds)
            self._with_pair += has_pair
            self._without_pair += not has_pair

    @property
    def _unknown(self) -> set[str]:
        return {kind for kind in self._found if kind and self._name(kind) not in self._wanted}

    @property
    def _listed_pairs(self) -> str:
        return "; ".join(f"{quote(head)} with {quote(tail)}" for head, tail in sorted(self._pairs))

    def check_counted(self) -> None:
        if self._unknown and not self._with_pair:
            raise DocieError(
                f"No pair of entities can be scored, for their types are {_listed(self._found)}. "
                f"The model relates only these types: {self._listed_pairs}. "
                "Rename the types, or leave them out."
            )

    def check_finder(self, name: str, kinds: Collection[str], is_default: bool = False) -> None:
        """Refuse a finder that has none of the model's types, or a default one that lacks any."""
        if self._pairs and not self._has_pair(Counter([*kinds, *kinds])):
            raise DocieError(
                f"The entity finder {quote(name)} has the types {_listed(kinds)}. "
                f"The model relates only these types: {self._listed_pairs}. "
                "Give the entities in the input, or an --ner that finds these types."
            )
        learnt = self._wanted or set(filter(None, self._schema.entity_types))
        found = {spelling for kind in kinds for spelling in type_spellings(kind)}
        lacking = {kind for kind in learnt if alphanumeric(kind) not in found}
        lacks_names = not _VALUES.issuperset(map(alphanumeric, lacking))
        if lacking and any(kinds) and (lacking == learnt or (is_default and lacks_names)):
            anyway = "" if lacking == learnt else f" To do without them, give --ner {name}."
            raise DocieError(
                f"The entity finder {quote(name)} has the types {_listed(kinds)}, and so lacks "
                f"the model's {_listed(lacking)}. Give the entities in the input, or an --ner "
                f"that finds these types, such as a run of spans on the same data.{anyway}"
            )
        self._never_found = lacking if any(kinds) else set()

    def notes(self) -> Iterator[str]:
        if self._never_found:
            yield ModelNote.FINDER_LACKS_TYPES(types=_listed(self._never_found))
        for kind in sorted(self._found):
            if self._name(kind) != kind:
                yield ModelNote.RENAMED_TYPE(given=quote(kind), read_as=quote(self._name(kind)))
        if self._found[""] and "" not in self._wanted:
            yield ModelNote.UNTYPED_ENTITIES(count=self._found[""], pairs=self._listed_pairs)
        if unknown := self._unknown:
            count = sum(self._found[kind] for kind in unknown)
            yield ModelNote.UNKNOWN_TYPES(
                count=count, types=_listed(unknown), pairs=self._listed_pairs
            )
        if self._without_pair:
            yield ModelNote.NO_PAIRS(count=self._without_pair, types=_listed(self._wanted))


class EntityFinder:
    """`source` is a model that finds entities and relations, or a token-classification model."""

    def __init__(self, source: "Model | None", types: EntityTypes, system: System) -> None:
        hardware = getattr(system, "hardware", None)
        device, precision = (hardware.device, hardware.precision) if hardware else ("auto", "auto")
        self._types = types
        self._model: Any
        if is_loaded(source):
            self._check("ner", "loaded model", source.schema)
            self._model = copy.copy(source)  # the user's own still finds relations
            self._model.finds_relations = False
            self.note = ModelNote.ENTITIES_FROM_RUN(model="the model given as ner")
        else:
            self._load(source, device, precision)
        self.seen: set[str] = self._model.seen

    def _load(self, source: Any, device: str, precision: str) -> None:
        from docie_bench.zoo import recogniser  # with torch

        is_default = source is None
        source = DEFAULT_NER if is_default else source
        is_run = checked_path(source, "--ner").is_dir() and not Path(source, "config.json").exists()
        if is_run or recogniser.model_type_of(str(source)).startswith(TYPE_PREFIX):
            saved = SavedModel(source)
            self._check(str(source), saved.spec.name, saved.schema)
            self._model = saved.load(None, device, precision)
            self._model.finds_relations = False
            self.note = ModelNote.ENTITIES_FROM_RUN(model=saved.name)
        else:
            self._types.check_finder(str(source), recogniser.entity_types(str(source)), is_default)
            self._model = recogniser.Recogniser(str(source), device)
            self.note = ModelNote.ENTITIES_FROM_TAGGER(model=public_name(str(source)))

    def _check(self, source: str, kind: str, schema: Schema) -> None:
        if not task_of(schema).is_end_to_end:
            raise DocieError(
                f"--ner holds a {kind} for {task_of(schema).description}. "
                "Give a run of spans on relations, or a token-classification model."
            )
        self._types.check_finder(source, schema.entity_types)

    def __call__(self, documents: Iterable[Document], omissions: Omissions) -> list[Document]:
        predicted = self._model.predict(documents, omissions=omissions)
        found = [replace(document, relations=None) for document in predicted]
        for document in found:
            self._types.count(document)
        return list(map(self._types.renamed, found))


class Pipeline:
    """A finder and a relation model as one system, which needs the text alone."""

    def __init__(self, finder: EntityFinder, relations: System) -> None:
        self._finder = finder
        self._relations = relations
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
