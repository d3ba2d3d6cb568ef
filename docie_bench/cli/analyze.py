from typing import Any

import click

from docie_bench.cli import options
from docie_bench.reports.analysis import analyze


@click.command("analyze")
@click.argument("predictions")
@options.scorer
@click.option("--output", required=True, metavar="REPORT.html", help="Must not exist yet.")
def command(**given: Any) -> None:
    """Write one HTML page on the errors of a prediction file or run folder.

    The page holds the documents' text, so share it only where their licence allows.
    """
    analyze(**given)
    click.echo(f"Wrote {given['output']}", err=True)
