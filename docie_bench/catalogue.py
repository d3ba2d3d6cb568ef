"""Named entries that are imported only when asked for."""

from collections.abc import Iterator
from importlib import import_module
from typing import Generic, TypeVar, cast

from docie_bench.errors import unknown_name

Entry = TypeVar("Entry")


class Catalogue(Generic[Entry]):
    def __init__(self, kind: str, entries: dict[str, str]) -> None:
        """`entries` maps each name to "module:attribute"."""
        self.kind = kind
        self._entries = entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, name: str) -> Entry:
        target = self._entries.get(name.lower())
        if target is None:
            raise unknown_name(self.kind, name, self)
        module, attribute = target.split(":")
        return cast(Entry, getattr(import_module(module), attribute))
