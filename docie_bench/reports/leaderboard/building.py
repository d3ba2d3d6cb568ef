"""Writing the tables as Markdown, LaTeX, CSV and a static site."""

from pathlib import Path

from docie_bench.errors import DocieError
from docie_bench.files.tables import csv_lines
from docie_bench.files.text import read_text
from docie_bench.files.writing import write_text
from docie_bench.reports.leaderboard.tables import Table, quoted_tables, rescored_tables
from docie_bench.reports.rendering import render

_LEGEND = (
    "Rescored entries were scored from their prediction files, and share a table only if they have "
    "the same signature. Intervals are over resampled test documents. Bold is the highest score; "
    "† is significantly below it (paired randomisation test, Holm-corrected, 5% level)."
)
_TEMPLATES = {
    "tables.md": "leaderboard.md",
    "tables.tex": "leaderboard.tex",
    "index.html": "leaderboard.html",
}


def _csv(tables: list[Table]) -> str:
    records = []
    for table in tables:
        for row in table.rows:
            record = {"Dataset": table.dataset, "Table": table.title, "Remark": table.remark}
            record |= {
                column.name: cell.text for column, cell in zip(table.columns, row, strict=True)
            }
            record["Below the best"] = "significantly" if any(cell.is_worse for cell in row) else ""
            records.append(record | {"Link": "".join(cell.url for cell in row)})
    header = list(dict.fromkeys(name for record in records for name in record))
    return csv_lines([header, *([record.get(name, "") for name in header] for record in records)])


def build(
    board: str | Path = "leaderboard", output: str | Path | None = None, check: bool = False
) -> list[Path]:
    """Write the four files into `output`, by default the leaderboard's own folder.

    With `check`, write nothing and fail if any of them is out of date.
    """
    tables = rescored_tables(Path(board)) + quoted_tables(Path(board))
    sections = [
        {"dataset": dataset, "tables": [table for table in tables if table.dataset == dataset]}
        for dataset in dict.fromkeys(table.dataset for table in tables)
    ]
    texts = {
        name: render(own, sections=sections, legend=_LEGEND) for name, own in _TEMPLATES.items()
    }
    texts["tables.csv"] = _csv(sorted(tables, key=lambda table: table.dataset))
    paths = [Path(output or board, name) for name in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        if not check:
            write_text(path, text)
        elif read_text(path).splitlines() != text.splitlines():
            raise DocieError(f"{path} is out of date. Run `docie-bench leaderboard build`.")
    return paths
