"""A file's text."""

import gzip
import json
import zlib
from pathlib import Path

from docie_bench.errors import DocieError

MAX_BYTES = 2**30  # DocRED's distant split, the largest file in use, is under half of this


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if its name ends in .gz."""
    if path.is_dir():
        raise DocieError(f"{path} is a folder. Name a file inside it.")
    too_large = DocieError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Split it up.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        if path.suffix != ".gz":
            return path.read_bytes()
        with gzip.open(path) as packed:
            content = packed.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DocieError(f"Cannot read {path}: {reason}. Check the path and the file.") from None
    if len(content) > MAX_BYTES:
        raise too_large
    return content


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DocieError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
