"""What the catalogue knows about a model."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from docie_bench.documents import Schema, Task

if TYPE_CHECKING:
    from docie_bench.zoo.extractor import Extractor

PRESETS = ("paper", "small")

Positive = Annotated[int, Meta(gt=0)]
Probability = Annotated[float, Meta(ge=0, lt=1)]


class Setting(Struct, frozen=True):
    """What a preset may depend on."""

    schema: Schema
    language: str
    encoder: str | None
    """The user's choice, if any."""


class ModelSpec(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    citation: str
    tasks: tuple[Task, ...]
    options: type[Struct]
    """The model's own settings, with their defaults."""
    presets: dict[str, Callable[[Setting], dict[str, Any]]]
    """Each gives values for the recipe's fields and the model's options."""
    extractor: str
    """As "module:class"."""

    def extractor_class(self) -> "type[Extractor[Any]]":
        found: type[Extractor[Any]] = resolve_name(self.extractor)
        return found
