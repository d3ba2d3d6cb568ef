"""Predictions as a user hands them over: a path, or the same content in memory."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from docie_bench.errors import DocieError, quote
from docie_bench.files.records import empty_file, parse_records
from docie_bench.files.text import read_text


def _plain(value: Any) -> Any:
    """NumPy's and torch's numbers, as a training loop has them, and other containers."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return dict(value) if isinstance(value, Mapping) else list(value)


class Source:
    def __init__(self, predictions: Any, name: str = "the predictions") -> None:
        self.path = Path(predictions) if isinstance(predictions, str | os.PathLike) else None
        self.name = str(self.path or name)
        try:
            self.value = None if self.path else msgspec.to_builtins(predictions, enc_hook=_plain)
        except (TypeError, RecursionError) as error:
            raise DocieError(f"{name}: {error}. Give lists, dicts, strings and numbers.") from None

    def __str__(self) -> str:
        return self.name

    def records(self, may_be_empty: bool = False) -> Sequence[Any]:
        """`may_be_empty` is for formats in JSON Lines, where no line means no prediction."""
        if self.path is None:
            return self.value if isinstance(self.value, list | tuple) else [self.value]
        text = read_text(self.path)
        if not text.strip() and not may_be_empty:
            raise empty_file(self.path)
        return parse_records(text, self.path)

    def by_document(self, records: Sequence[Any], remedy: str) -> Iterator[tuple[str, Any]]:
        """The items of one object keyed by document id, or of one such object a line."""
        seen = set()
        for number, record in enumerate(records, start=1):
            if not isinstance(record, Mapping):
                raise DocieError(f"{self}, record {number}: found {quote(record)}. {remedy}")
            for key, value in record.items():
                if str(key) in seen:
                    raise DocieError(f"{self}: {quote(key)} has two records. Keep one. {remedy}")
                seen.add(str(key))
                yield str(key), value
