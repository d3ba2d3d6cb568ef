"""Fitting the types of a user's entities to those that a relation model relates."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import permutations

from msgspec.structs import replace

from docie_bench.documents import Document, Entity, Mention, Schema
from docie_bench.errors import DocieError, quote

# Names that taggers and corpora have for one kind of thing, in lower case and without separators.
_SYNONYMS = (
    {"chemical", "chemicalentity", "simplechemical", "chem", "drug"},
    {"disease", "diseaseorphenotypicfeature", "diseasedisorder"},
    {"gene", "geneorgeneproduct", "geneprotein", "protein"},
    {"variant", "sequencevariant", "mutation", "dnamutation", "proteinmutation", "snp"},
    {"species", "organismtaxon", "organism", "taxon"},
    {"per", "person"},
    {"org", "organisation", "organization"},
    {"loc", "location", "gpe"},
)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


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

    def _name(self, kind: str) -> str:
        """The model's name for it, if exactly one means the same."""
        synonyms = next((names for names in _SYNONYMS if _folded(kind) in names), set())
        for spellings in ({_folded(kind)}, synonyms):
            same = [wanted for wanted in self._wanted if _folded(wanted) in spellings]
            if kind not in self._wanted and len(same) == 1:
                return same[0]
        return kind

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
    def _wants(self) -> str:
        pairs = "; ".join(f"{quote(head)} with {quote(tail)}" for head, tail in sorted(self._pairs))
        return f"The model relates only these types: {pairs}."

    def check_counted(self) -> None:
        if self._unknown and not self._with_pair:
            raise DocieError(
                f"No pair of entities can be scored, for their types are {_listed(self._found)}. "
                f"{self._wants} Rename the types, or leave them out."
            )

    def check_finder(self, name: str, kinds: Collection[str]) -> None:
        if self._pairs and not self._has_pair(Counter([*kinds, *kinds])):
            raise DocieError(
                f"The entity finder {quote(name)} has the types {_listed(kinds)}. {self._wants} "
                "Give the entities in the input, or an --ner that finds these types."
            )

    def notes(self) -> list[str]:
        renamed = [k for k in sorted(self._found) if self._name(k) != k]
        notes = [f"The type {quote(k)} was read as {quote(self._name(k))}." for k in renamed]
        if self._found[""] and "" not in self._wanted:
            notes.append(
                f"{self._found['']:,} entities have no type, so they were tried in every pair, "
                f"even of kinds that the model never learnt. {self._wants}"
            )
        if unknown := self._unknown:
            number = sum(self._found[kind] for kind in unknown)
            notes.append(
                f"{number:,} entities are in no pair, as their type is one of {_listed(unknown)}. "
                f"{self._wants}"
            )
        if self._without_pair:
            notes.append(
                f"{self._without_pair:,} documents have no pair of entities whose "
                f"types the model relates ({_listed(self._wanted)})."
            )
        return notes
