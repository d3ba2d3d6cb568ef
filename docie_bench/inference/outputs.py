"""The forms that `predict` writes facts in."""

from collections.abc import Iterator
from pathlib import Path

from docie_bench.documents import Schema
from docie_bench.errors import DocieError, unknown_name
from docie_bench.files.tables import csv_lines
from docie_bench.files.writing import json_lines, refuse_existing
from docie_bench.metrics.source import checked_path
from docie_bench.reports import graphs
from docie_bench.scoring.records import columns, in_one_cell

FORMS = ("jsonl", "csv", "graphml", "html")

_BY_SUFFIX = {".csv": "csv", ".graphml": "graphml", ".html": "html", ".htm": "html"}
_OTHER_FORMS = (".tsv", ".xlsx", ".xls", ".xml", ".gexf", ".gml", ".dot", ".svg", ".pdf", ".ttl")


def form_for(output: str | Path, form: str | None) -> str:
    """Checks that `output` can be written as `form`, or as its name says."""
    path = checked_path(output, "output")
    refuse_existing(path)
    if form not in (None, *FORMS):
        raise unknown_name("format for a file", str(form), FORMS)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _OTHER_FORMS and not (form == "graphml" and suffix == ".xml"):
        raise DocieError(f"{path}: the output can be a .csv, .jsonl, .graphml or .html file.")
    return form or _BY_SUFFIX.get(suffix, "jsonl")


def lines(found: graphs.Found, schema: Schema, form: str) -> Iterator[str]:
    if form in ("graphml", "html"):
        yield (graphs.page if form == "html" else graphs.graphml)(found, schema.directed)
        return
    if form == "csv":
        yield csv_lines([columns(schema)])
    for _, rows in found:
        cells = (map(in_one_cell, row.values()) for row in rows)
        yield csv_lines(cells) if form == "csv" else json_lines(rows)
