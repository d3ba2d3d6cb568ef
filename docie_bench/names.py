"""The one way to normalise a name, and to resolve a label, for gold and predictions alike."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache

NULL_NAME = "«null»"
"""Stands where a system gave null for a name, and matches nothing."""

_JOINERS = re.compile("[_\u2010-\u2015-]")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_NO_RELATION = re.compile(r"no[nt]?rel(ation(ship)?s?|ated)?|unrelated|none|null|nil|n/?a|nota")
_NULL_CONCEPT = re.compile(
    r"-?|\?+|(.*[:/#])?[-_<\[(]{0,2}"
    r"(nil|null|none|n/?a|nan|unk(nown)?|nme|ookb|unlink(ed|able)|(cui|id|concept)[-_]?less"
    r"|no[-_]?(id|link|match|entry|concept)|not[-_]?(found|linked)|-1)"
    r"[-_>\])]{0,2}"
)
_PRONOUN = re.compile(
    r"he|she|her|hers|him|his|it|its|we|us|you|your|our|ours|they|them|their|theirs"
    r"|this|that|these|those|who|whom|whose|which|both|one|\w+sel(f|ves)"
)
_ASCII_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
)
# Names that taggers and corpora have for one entity type, in lower case and without separators.
_TYPE_SYNONYMS = (
    {"chemical", "chemicalentity", "simplechemical", "chem", "drug"},
    {"disease", "diseaseorphenotypicfeature", "diseasedisorder"},
    {"gene", "geneorgeneproduct", "geneprotein", "protein"},
    {"variant", "sequencevariant", "mutation", "dnamutation", "proteinmutation", "snp"},
    {"species", "organismtaxon", "organism", "taxon"},
    {"per", "person"},
    {"org", "organisation", "organization"},
    {"loc", "location", "gpe"},
)


def fold(name: str) -> str:
    """The same in any Unicode form, letter case and spacing."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def fold_label(label: str) -> str:
    """As `fold`, with underscores and hyphens taken for spaces."""
    return _JOINERS.sub("", fold(label))


def ascii_punctuation(text: str) -> str:
    """With straight quotes and hyphens for curly quotes and dashes. Offsets stay the same."""
    return text.translate(_ASCII_PUNCTUATION)


def is_pronoun(name: str) -> bool:
    """Whether a name is an English pronoun. An acronym, such as "WHO" or "IT", is none."""
    return not name.isupper() and _PRONOUN.fullmatch(name.lower()) is not None


def is_no_relation(label: str) -> bool:
    """Whether a label is a usual way to say that a pair of entities is not related."""
    return _NO_RELATION.fullmatch(fold_label(label)) is not None


@lru_cache(2**16)
def is_null_concept(concept: str) -> bool:
    """Whether a concept id means "not linked", as `NIL`, `-1` and `Wikidata:NULL` do."""
    return _NULL_CONCEPT.fullmatch(fold(concept)) is not None


def alphanumeric(text: str) -> str:
    """What is left of a text after any tokeniser has lower-cased, split and joined it."""
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).casefold())


def type_spellings(kind: str) -> set[str]:
    """An entity type's usual names, as `alphanumeric` gives them."""
    name = alphanumeric(kind)
    return next((names for names in _TYPE_SYNONYMS if name in names), {name})


def same_type(kind: str, known: Collection[str]) -> str:
    """The known entity type, if exactly one means the same. Otherwise `kind` itself."""
    for spellings in () if kind in known else ({alphanumeric(kind)}, type_spellings(kind)):
        same = [name for name in known if alphanumeric(name) in spellings]
        if len(same) == 1:
            return same[0]
    return kind


class Labels:
    """Finds a label by its id, its readable name or an alias. The closest spelling wins."""

    def __init__(self, labels: Mapping[str, str], aliases: Mapping[str, str] | None = None) -> None:
        ids = [(label, label) for label in labels]
        readable = [(name, label) for label, name in labels.items()]
        self._tables = [
            (spell, _by_spelling(names, spell))
            for spell in (str.strip, fold, fold_label)
            for names in (ids, readable, (aliases or {}).items())
        ]
        self._found: dict[str, str | None] = {label: label for label in labels}

    def find(self, written: str) -> str | None:
        """The label's id. None if there is no such label, or if several fit equally well."""
        if written not in self._found:
            fitting = (table.get(spell(written)) for spell, table in self._tables)
            label, *others = next(filter(None, fitting), {None})
            self._found[written] = None if others else label
        return self._found[written]


def _by_spelling(
    names: Iterable[tuple[str, str]], spell: Callable[[str], str]
) -> dict[str, set[str | None]]:
    table: dict[str, set[str | None]] = {}
    for name, label in names:
        table.setdefault(spell(name), set()).add(label)
    return table
