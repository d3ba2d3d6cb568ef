"""Rows of a CSV or TSV file, found by the header that they should have."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from docie_bench.errors import DocieError

_SEPARATORS = ",\t;|"
_LINES_ABOVE_HEADER = 50


def _header(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().lower() for cell in cells]


def parse_table(text: str, path: Path, layouts: Sequence[set[str]]) -> list[dict[str, str]] | None:
    """The rows under the first line that has all columns of a layout; None if no line has."""
    lines = io.StringIO(text, newline="")
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), start=1):
        for separator in _SEPARATORS:
            header = _header(line, separator)
            for layout in (layout for layout in layouts if layout <= set(header)):
                if repeated := [name for name in sorted(layout) if header.count(name) > 1]:
                    raise DocieError(f'{path}: two columns are named "{repeated[0]}". Keep one.')
                return list(_rows(lines, separator, header, path, number))
    return None


def _rows(
    lines: io.StringIO, separator: str, header: list[str], path: Path, header_line: int
) -> Iterator[dict[str, str]]:
    body = lines.readlines()
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows: Iterator[list[str]] = reader
    if separator == "\t":
        # TSV is often written with no quoting at all: a quote mark must not swallow later rows.
        rows = (_tab_cells(line) for line in body)
    number = 0
    try:
        for number, cells in enumerate(rows, start=1):
            if not any(cell.strip() for cell in cells):
                continue
            if [cell.strip(" \ufeff").lower() for cell in cells] == header:
                continue
            if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
                raise DocieError(
                    f"{path}, line {header_line + (reader.line_num or number)}: {len(cells)} cells "
                    f"under a header of {len(header)}. Give every row all its cells, and put "
                    f"quotes around any that holds {separator!r}."
                )
            yield dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise DocieError(
            f"{path}, near line {header_line + number + 1}: {error}. Check the quote marks there."
        ) from None


def _tab_cells(line: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter="\t", strict=True), [])
    except csv.Error:
        return line.rstrip("\r\n").split("\t")
