import gc
from collections.abc import Mapping
from typing import Any

import click

from docie_bench.cli import options, printing
from docie_bench.results import Result
from docie_bench.scoring import Scorer


@click.command("score")
@click.argument("predictions", nargs=-1, required=True)
@options.scorer
@click.option("--breakdown", is_flag=True, help="Also show each relation, role or type group.")
@options.as_json
def command(predictions: tuple[str, ...], breakdown: bool, as_json: bool, **gold: Any) -> None:
    """Score prediction files as the official scorers do. Several files give one table.

    `docie-bench export --as gold` writes an example of a dataset's prediction format.
    """
    # Reading makes millions of objects and no cycles; collecting would take longer than scoring.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    scorer = Scorer(**gold)
    results = {path: scorer(path) for path in predictions}
    if as_json:
        dicts = [{"file": path, **result.to_dict()} for path, result in results.items()]
        printing.print_json({"results": dicts} if len(predictions) > 1 else dicts[0])
    for path, result in results.items() if breakdown and not as_json else ():
        if len(results) > 1:
            click.echo(path)
        printing.print_breakdown(result, scorer.benchmark.schema.labels)
    if not as_json and len(results) == 1:
        printing.print_result(results[predictions[0]])
        return
    if not as_json:
        _print_together(results, scorer.metric.main_score)
    everywhere = set.intersection(*(set(result.notes) for result in results.values()))
    printing.print_notes(
        dict.fromkeys(
            note if note in everywhere else f"{path}: {note}"
            for path, result in results.items()
            for note in result.notes
        )
    )


def _print_together(results: Mapping[str, Result], main_score: str) -> None:
    """A table for each signature, since scores with different ones do not compare."""
    by_signature: dict[str, dict[str, Result]] = {}
    for path, result in results.items():
        by_signature.setdefault(result.signature, {})[path] = result
    for number, (signature, own) in enumerate(by_signature.items()):
        prefix = main_score.removesuffix("f1")
        others = (
            key
            for result in own.values()
            for key in printing.shown_scores(result)
            if key.endswith("f1")
        )
        keys = list(dict.fromkeys([f"{prefix}precision", f"{prefix}recall", main_score, *others]))
        rows = (
            [path, *(printing.percent(r.scores.get(k)) for k in keys)] for path, r in own.items()
        )
        click.echo("\n" if number else "", nl=False)
        printing.print_table(rows, ["File", *keys])
        click.echo(f"\n{signature}")
