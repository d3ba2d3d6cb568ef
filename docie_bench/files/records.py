"""JSON records, from one list or one per line, checked against a type."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from docie_bench.errors import DocieError, quote
from docie_bench.files.text import read_text

Record = TypeVar("Record")

_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # joined files keep each part's byte-order mark
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ID_FIELDS = ("title", "docid", "doc_id", "id")


class _NotANumberError(ValueError):
    pass


def _refuse_constant(name: str) -> None:
    raise _NotANumberError(name)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quote(key)} occurs twice in one object")
    return fields


def _refuse_half_characters(value: object, text: str, start: int) -> None:
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError as error:
        half = f"\\u{ord(error.object[error.start]):x}"
        place = max(start, text.lower().find(half, start))
        raise json.JSONDecodeError(f"{half} is half of a character", text, place) from None


def strict_decoder() -> json.JSONDecoder:
    return json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_refuse_constant)


def _values(text: str) -> Iterator[Any]:
    decoder = strict_decoder()
    position = 0
    while start := _NEXT_VALUE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except _NotANumberError as error:
            found = next(m for m in _STRING_OR_CONSTANT.finditer(text, start.start()) if m[1])
            raise json.JSONDecodeError(
                f"{error} is not a JSON value", text, found.start()
            ) from None
        if _SURROGATE.search(text, start.start(), position):
            _refuse_half_characters(value, text, start.start())
        yield value


def parse_records(text: str, path: Path) -> list[Any]:
    """The items of a JSON list, or else the JSON values that follow one another."""
    try:
        values = list(_values(text))
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 20].partition("\n")[0].strip()
        raise DocieError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})"
            f"{f', at {quote(found)}' if found else ''}. "
            "Correct it there or, if the file was cut short, write it again."
        ) from None
    except ValueError as error:
        raise DocieError(f"{path}: {error}. Correct the file.") from None
    except RecursionError:
        raise DocieError(
            f"{path} is nested past the limit of 500 levels. Is it the right file?"
        ) from None
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DocieError(f"{path} is not valid TOML: {error}. Correct it there.") from None


def empty_file(path: Path) -> DocieError:
    return DocieError(f"{path} is empty. Did the program that writes it finish?")


def convert(value: object, kind: type[Record], where: str, remedy: str) -> Record:
    """Check a value against a type. "3" and 3.0 pass as 3."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DocieError(f"{where}: {str(error).replace('`$.', '`')}. {remedy}") from None


def name_record(number: int, record: object) -> str:
    fields = record if isinstance(record, dict) else {}
    names = [quote(fields[field]) for field in _ID_FIELDS if field in fields]
    return f"record {number} ({names[0]})" if names else f"record {number}"


def convert_records(
    records: Sequence[object], kind: type[Record], source: object, remedy: str
) -> list[Record]:
    with suppress(msgspec.ValidationError, UnicodeError):
        return msgspec.convert(records, list[kind])  # type: ignore[valid-type]
    return [
        convert(record, kind, f"{source}, {name_record(number, record)}", remedy)
        for number, record in enumerate(records, start=1)
    ]


def read_records(path: Path, kind: type[Record], remedy: str) -> list[Record]:
    text = read_text(path)
    # Several times quicker for a clean list, but it cannot say which record is at fault.
    with suppress(msgspec.MsgspecError, RecursionError):
        return msgspec.json.decode(text, type=list[kind])  # type: ignore[valid-type]
    if not _NEXT_VALUE.search(text):
        raise empty_file(path)
    return convert_records(parse_records(text, path), kind, path, remedy)
