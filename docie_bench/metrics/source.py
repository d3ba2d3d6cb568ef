"""Predictions as a user hands them over: a path, or the same content in memory."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from docie_bench.errors import DocieError, quote
from docie_bench.files.records import empty_file, parse_records
from docie_bench.files.text import read_text


class Source:
    def __init__(self, predictions: object) -> None:
        is_path = isinstance(predictions, str | os.PathLike)
        self.path = Path(predictions) if is_path else None  # type: ignore[arg-type]
        self.value = None if is_path else predictions

    def __str__(self) -> str:
        return str(self.path or "the predictions")

    def records(self, may_be_empty: bool = False) -> Sequence[Any]:
        """`may_be_empty` is for formats in JSON Lines, where no line means no prediction."""
        if self.path is None:
            is_many = isinstance(self.value, Iterable) and not isinstance(self.value, Mapping)
            return list(self.value) if is_many else [self.value]  # type: ignore[call-overload]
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
