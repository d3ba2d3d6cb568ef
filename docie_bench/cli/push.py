import click

from docie_bench.cli import printing
from docie_bench.hub.pushing import files_to_push, push


@click.command("push")
@click.argument("run", metavar="RUN_DIR")
@click.argument("repo_id")
@click.option("--public", is_flag=True, help="Without it a new repository is private.")
@click.option("--dry-run", is_flag=True, help="List the files; send nothing.")
def command(run: str, repo_id: str, public: bool, dry_run: bool) -> None:
    """Put a run's model, recipe, result, predictions and model card on the Hub."""
    if not dry_run:
        click.echo(push(run, repo_id, public=public))
        return
    files = files_to_push(run, repo_id).items()
    sizes = ((name, len(c) if isinstance(c, bytes) else c.stat().st_size) for name, c in files)
    printing.print_table(([name, f"{size:,}"] for name, size in sizes), ["File", "Bytes"])
