"""The formats that `predict` writes. A new one is a function, and a line in `OUTPUT_FORMATS`."""

from collections.abc import Callable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from docie_bench.adapters.formats.detection import settings_file
from docie_bench.adapters.formats.plain import plain_record
from docie_bench.adapters.formats.schema_file import settings_text
from docie_bench.errors import DocieError, unknown_name
from docie_bench.files.tables import csv_lines
from docie_bench.files.text import read_text
from docie_bench.files.writing import json_lines, refuse_existing, write_lines, write_text
from docie_bench.inference.database import write_database
from docie_bench.inference.merging import Merger
from docie_bench.inference.results import Results
from docie_bench.metrics.source import checked_path
from docie_bench.reports import graphs
from docie_bench.tasks import task_of
from docie_bench.tasks.base import in_one_cell


def _json_lines(results: Results) -> Iterator[str]:
    return (json_lines([row]) for row in results.rows())


def _json_array(results: Results) -> Iterator[str]:
    yield "["
    for number, line in enumerate(_json_lines(results)):
        yield (",\n" if number else "\n") + line.rstrip("\n")
    yield "\n]\n"


def _csv(results: Results) -> Iterator[str]:
    yield csv_lines([results.table_columns])
    for row in results.rows():
        yield csv_lines([[in_one_cell(row[column]) for column in results.table_columns]])


def _refuse_table_options(results: Results, what: str) -> None:
    if results.per_event:
        raise DocieError(f"{what} is not a table. Leave --per-event out, or write CSV or JSON.")
    if results.merges_entities:
        raise DocieError(
            f"{what} keeps each document apart. Leave --merge-entities out, or write CSV, JSON "
            "or SQLite."
        )


def _graphml(results: Results) -> Iterator[str]:
    if results.merges_entities and task_of(results.schema).has_relations:
        merger = Merger(results.schema, (rows for _, rows in results.documents))
        yield graphs.merged_graphml(merger.entities(), merger.facts(), results.schema.directed)
    else:
        _refuse_table_options(results, "A graph of events or tuples")
        yield graphs.graphml(results.documents, results.schema.directed)


def _page(results: Results) -> Iterator[str]:
    _refuse_table_options(results, "The page")
    yield graphs.page(results.documents, results.schema.directed)


def _documents(results: Results) -> Iterator[str]:
    """A dataset's ids must differ, which those of two inputs need not."""
    _refuse_table_options(results, "--format documents")
    taken: set[str] = set()
    for document, _ in results.documents:
        names = chain([document.id], (f"{document.id} ({number})" for number in count(2)))
        taken.add(name := next(name for name in names if name not in taken))
        draft = replace(document, id=name, labelled_by=results.model)
        yield json_lines([plain_record(draft, results.schema)])


class OutputFormat(NamedTuple):
    suffixes: tuple[str, ...]
    """The file names that choose it."""
    lines: Callable[[Results], Iterator[str]] | None
    """Its text, a piece at a time. None for the database."""


OUTPUT_FORMATS = {
    "jsonl": OutputFormat((".jsonl", ".ndjson"), _json_lines),
    "json": OutputFormat((".json",), _json_array),
    "csv": OutputFormat((".csv",), _csv),
    "sqlite": OutputFormat((".sqlite", ".sqlite3", ".db"), None),
    "graphml": OutputFormat((".graphml",), _graphml),
    "html": OutputFormat((".html", ".htm"), _page),
    "documents": OutputFormat((), _documents),
}
_UNSUPPORTED = (
    *(".tsv", ".xlsx", ".xls", ".parquet", ".duckdb", ".sql", ".xml", ".gexf", ".gml", ".dot"),
    *(".svg", ".pdf", ".docx", ".ttl"),
)


def output_format(output: str | Path, form: str | None) -> str:
    """The format in which `output` will be written: `form`, or else the one that its name says.

    Raises:
        DocieError: The file exists, or cannot be written in that format.
    """
    path = checked_path(output, "output")
    refuse_existing(path)
    if form not in (None, *OUTPUT_FORMATS):
        raise unknown_name("format for a file", str(form), OUTPUT_FORMATS)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNSUPPORTED and not (form == "graphml" and suffix == ".xml"):
        usual = dict.fromkeys(f.suffixes[0] for f in OUTPUT_FORMATS.values() if f.suffixes)
        raise DocieError(f"{path} cannot be written. End its name in one of: {', '.join(usual)}.")
    by_name = (name for name, format in OUTPUT_FORMATS.items() if suffix in format.suffixes)
    form = form or next(by_name, "jsonl")
    if form == "sqlite" and path.suffix == ".gz":
        raise DocieError(f"{path}: a database cannot be gzipped. Leave .gz out.")
    return form


def write_output(path: Path, form: str, results: Results) -> None:
    """Write the results as they come. `path` appears only once all are written."""
    settings = settings_text(results.schema) if form == "documents" else ""
    beside = settings_file(path)
    if settings and beside.exists() and read_text(beside) != settings:
        raise DocieError(
            f"{beside} is in the way of {path.name}'s schema. Choose another --output."
        )
    if lines := OUTPUT_FORMATS[form].lines:
        write_lines(path, lines(results))
    else:
        write_database(path, results)
    if settings:  # so that a type of which no example was found is still known
        write_text(beside, settings)
