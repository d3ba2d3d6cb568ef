"""Reading a file a piece at a time, so that memory does not grow with its size."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from docie_bench.errors import DocieError
from docie_bench.files.records import parse_records, strict_decoder
from docie_bench.files.text import read_text

_CHUNK = 2**16
_NEXT_RECORD = re.compile(r"[^\s,\ufeff]")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as raw:
            yield io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        read_text(path)  # which says what is wrong, and where
        raise DocieError(f"Cannot read {path}: {error}. Check the file.") from None


def stream_records(path: Path) -> Iterator[dict[str, Any]]:
    """The objects of one JSON list, or of JSON Lines."""
    decoder, buffer, position, open_lists = strict_decoder(), "", 0, 0
    with open_text(path) as file:
        while True:
            found = _NEXT_RECORD.search(buffer, position)
            if found and (found[0], open_lists) in (("[", 0), ("]", 1)):
                position, open_lists = found.end(), 1 - open_lists
                continue
            if found and found[0] != "{":
                break
            try:
                record, position = decoder.raw_decode(buffer, found.start() if found else position)
            except (ValueError, RecursionError):
                more = file.read(max(_CHUNK, len(buffer) - position))
                if not more:
                    break
                buffer, position = buffer[position:] + more, 0
            else:
                yield record
    if found or open_lists:
        parse_records(read_text(path), path)  # which says what is wrong, and where
        raise DocieError(f"{path} holds something other than JSON objects. Is it the right file?")
