from collections import Counter
from typing import Any

import click

from docie_bench.cli import options
from docie_bench.errors import DocieError
from docie_bench.reports.leaderboard import building, entries, verification

board = click.option("--board", default="leaderboard", show_default=True, metavar="DIR")


@click.group("leaderboard")
def command() -> None:
    """Keep a folder of results that anyone can check, and build its tables."""


@command.command()
@click.argument("source", metavar="RUN_DIR_OR_PREDICTIONS")
@board
@click.option("--name", help="The system's name in the tables.")
@click.option("--paper", default="", metavar="URL")
@click.option(
    "--trained-on", default="", metavar="TEXT", help="Such as 'official train + distant'."
)
@click.option("--encoder", default="", metavar="TEXT")
@click.option("--hardware", default="", metavar="TEXT")
@click.option("--url", default="", help="Where the file is published. It is then not copied in.")
@click.option("--dataset", metavar="NAME")
@click.option("--split", metavar="SPLIT", help="[default: test]")
@click.option("--train", metavar="SPLIT", help="The facts that Ign F1 leaves out. [default: train]")
@options.metric
@options.data_dir
def add(**given: Any) -> None:
    """Score a run folder or a prediction file, and add it.

    A prediction file needs --dataset, --name, --paper and --trained-on. A run knows them.
    """
    for path in entries.add(**given):
        click.echo(f"Added {path}", err=True)


@command.command()
@board
@click.option("--output", metavar="DIR", help="[default: the leaderboard's folder]")
@click.option("--check", is_flag=True, help="Write nothing; fail if the tables are out of date.")
def build(check: bool, **given: Any) -> None:
    """Write tables.md, tables.tex, tables.csv and index.html."""
    for path in building.build(check=check, **given):
        click.echo(f"{'Up to date:' if check else 'Wrote'} {path}", err=True)


@command.command()
@board
@click.option("--strict", is_flag=True, help="Also fail if an entry could not be checked.")
@options.data_dir
def verify(strict: bool, **given: Any) -> None:
    """Score every entry again from its predictions, and fail on any mismatch."""
    verdicts = verification.verify(**given)
    for verdict in verdicts:
        click.echo(
            f"{verdict.status:12}{verdict.entry}{verdict.reason and ': '}{verdict.reason}", err=True
        )
    counts = Counter(verdict.status for verdict in verdicts)
    summary = ", ".join(
        f"{counts[status]} {status}" for status in ("verified", "not checked", "failed")
    )
    if counts["failed"] or (strict and counts["not checked"]):
        raise DocieError(f"{summary}.")
    click.echo(f"{summary}.")
