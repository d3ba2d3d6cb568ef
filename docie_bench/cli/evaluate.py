from typing import Any

import click

from docie_bench.cli import options, printing
from docie_bench.inference.evaluation import evaluate


@click.command("evaluate")
@options.saved_model
@options.scorer
@options.ner
@click.option("--output", metavar="FILE", help="Keep the predictions here.")
@options.as_json
def command(changes: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Score MODEL, a run folder, a model folder or a Hub id, on a split with the same labels."""
    printing.print_result(evaluate(settings=options.parse_settings(changes), **given), as_json)
