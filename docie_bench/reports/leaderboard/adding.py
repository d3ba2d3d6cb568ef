"""Adding systems to a leaderboard. Every number comes from scoring their predictions."""

import datetime
import json
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from docie_bench.errors import DocieError, quote
from docie_bench.files.text import read_bytes
from docie_bench.fingerprint import fingerprint
from docie_bench.reports.leaderboard import entries
from docie_bench.reports.leaderboard.gold import Golds, is_public, refuse_gold_inside, without_gold
from docie_bench.reports.leaderboard.settings import Day, parse_day, read_settings
from docie_bench.reports.rendering import link
from docie_bench.runs.records import RunRecord
from docie_bench.scoring.collector import collector_paused
from docie_bench.scoring.results import Entry, Result
from docie_bench.scoring.systems import Named, Output, ScoredSystem, Scoring, named_systems

logger = logging.getLogger(__name__)


class _Addition(NamedTuple):
    result: Result
    entry: Entry
    predictions: bytes


@collector_paused()
def add(
    source: str | Path | Sequence[str | Path] | Mapping[str, Any],
    board: str | Path = "leaderboard",
    *,
    name: str | None = None,
    paper: str = "",
    trained_on: str = "",
    encoder: str = "",
    hardware: str = "",
    url: str = "",
    date: Day | None = None,
    **scoring: Any,
) -> list[Path]:
    """Add one system or several, with an entry for each seed, or none if any is at fault.

    `scoring` takes the arguments of `Scorer`. With `url` the predictions are not copied in.
    Gives the files written.
    """
    board = Path(board)
    for address in (paper, url):
        if address and not link(address):
            raise DocieError(f"{quote(address)} is not a web address. Start it with https://.")
    systems = named_systems([source] if isinstance(source, str | os.PathLike) else source)
    if not systems or (len(systems) > 1 and (name or url)):
        raise DocieError("--name and --url are for one system. Name several as NAME=PATH.")
    given = Entry(
        name=(name or "").strip(),
        paper=paper,
        encoder=encoder,
        trained_on=trained_on,
        hardware=hardware,
        predictions=url,
        predictions_sha256="",
        date=_submission_day(board, date),
    )
    context = Scoring(systems, shares_context=False, **scoring)
    gold = scoring.get("gold") or scoring.get("split")
    golds = Golds(context.benchmark, gold, scoring.get("data_dir"))
    additions, faults = [], []
    for named in systems:
        try:
            system = context.system(named)
            if not is_public(system.results[0]):
                refuse_gold_inside(board, system.outputs[0].scorer.split.path)
            entry = replace(given, name=_name(named, system, given, is_alone=len(systems) == 1))
            additions += [_addition(output, system, entry, golds) for output in system.outputs]
            for note in system.notes:
                logger.warning(f"Note: {entry.name}: {note}")
        except DocieError as error:
            faults.append(str(error))
    if faults := list(dict.fromkeys(faults)):
        listed = "Nothing was added:" + "".join(f"\n- {fault}" for fault in faults)
        raise DocieError(listed if len(systems) > 1 else faults[0])
    paths = _free_paths(board, additions)
    for path, addition in zip(paths, additions, strict=True):
        entries.store(path, *addition)
    return paths


def _submission_day(board: Path, date: Day | None) -> str:
    settings, today = read_settings(board), datetime.date.today()
    if date is None and (fault := settings.untimely(today)):
        raise DocieError(
            f"Today is {fault}. {settings.period} Give the day of submission as --date."
        )
    return str(parse_day(date) if date else today if settings.period else "")


def _name(named: Named, system: ScoredSystem, given: Entry, is_alone: bool) -> str:
    result = system.results[0]
    is_path = isinstance(named.system, str | os.PathLike)
    is_named = not is_path or named.name != os.fspath(named.system)
    if is_named and given.name:
        raise DocieError(f"{named.name} is also named {given.name} by --name. Give one name.")
    name = named.name if is_named else given.name
    if result.run:
        return name or f"{result.run.model}, {result.run.preset} preset"
    if is_alone and not name and len(system.outputs) > 1:
        raise DocieError(
            f"If {named.name} holds the seeds of one system, give its --name. If it holds several "
            f"systems, give each: {Path(named.name, '*')}."
        )
    required = {"--name": name, "--trained-on": given.trained_on}
    missing = [option for option, value in required.items() if not value]
    if is_alone and is_public(result) and missing:
        raise DocieError(f"{named.name} is no run folder, so it needs {', '.join(missing)}.")
    path = Path(named.name.removesuffix(".gz"))
    return name or (path.resolve().name if path.is_dir() else path.stem)


def _addition(output: Output, system: ScoredSystem, entry: Entry, golds: Golds) -> _Addition:
    """What is stored is the result that `verify` will get, from what the board keeps."""
    scored = output.result
    if output.is_edited:
        raise DocieError(
            f"The predictions in {output.name} are not those of its result. Run it again."
        )
    try:
        scorer = golds.scorer(scored)
    except DocieError as error:
        raise DocieError(f"{output.name}: {error}") from None
    if entry.predictions:
        path = Path(output.name)
        if len(system.outputs) > 1 or not path.is_file():
            raise DocieError(f"--url is the address of one file, and {system.name} is none.")
        checked, content = scorer(path), read_bytes(path)
    else:
        reduced = output.scorer.reduced(output.reading)
        checked, content = scorer(reduced), json.dumps(reduced, ensure_ascii=False).encode()
    if (checked.signature, checked.headline) != (scored.signature, scored.headline):
        raise DocieError(
            f"{output.name} could not be verified: what the board would keep gives "
            f"{checked.signature} and {quote(checked.headline)}. "
            + ("Leave --url out." if entry.predictions else "Has the training split changed?")
        )
    result = replace(
        checked,
        notes=scored.notes,
        threshold=scored.threshold,
        tuned_on=scored.tuned_on,
        run=scored.run,
    )
    if run := scored.run:
        entry = replace(
            entry,
            encoder=entry.encoder or run.recipe.get("encoder") or run.recipe.get("llm", ""),
            trained_on=entry.trained_on or _trained_on(run),
            hardware=entry.hardware or run.hardware,
        )
    else:
        entry = replace(entry, seed=output.seed)
    return _Addition(result if is_public(result) else without_gold(result), entry, content)


def _trained_on(run: RunRecord) -> str:
    train = run.splits.get("train")
    if run.folds:
        return f"the other folds, of {run.folds}"
    if not run.epochs:
        return f"not trained; examples from {train.name}" if train else "not trained"
    if run.official_training or not train:
        return "official train"
    before = f"{run.started_from}, then " if run.started_from else ""
    taught = f", taught by {run.teacher}" if run.teacher else ""
    return (
        f"{before}{train.name}{taught} ({train.documents:,} documents; not comparable with papers)"
    )


def _free_paths(board: Path, additions: Sequence[_Addition]) -> list[Path]:
    """A name is one system's. Only a run may join it later, as another seed."""
    folder = board / entries.ENTRIES
    taken = {path: entries.load_entry(path) for path in sorted(folder.glob("*.json"))}
    earlier, paths = set(taken), []
    for result, entry, _ in additions:
        for path, (other, other_entry) in taken.items():
            if _row(result, entry) == _row(other, other_entry):
                are_runs = result.run and other.run
                are_new_seeds = entry.seed and other_entry.seed and path not in earlier
                if _seed(result, entry) == _seed(other, other_entry) or not (
                    are_runs or are_new_seeds
                ):
                    raise DocieError(
                        f"An entry named {quote(entry.name)} exists already"
                        + (f", in {path}. Remove it or" if path in earlier else " among these:")
                        + " choose another name."
                    )
        label = (*_row(result, entry)[:3], entry.name[:50], _seed(result, entry)[:50])
        slug = (
            "-".join(re.findall(r"\w+", " ".join(label)))
            .lower()
            .encode()[:200]
            .decode(errors="ignore")
        )
        path = folder / f"{slug}.json"
        if path in taken:  # names such as DyGIE and DyGIE++
            path = folder / f"{slug}-{fingerprint((entry.name, entry.seed))[:6]}.json"
        taken[path] = result, entry
        paths.append(path)
    return paths


def _row(result: Result, entry: Entry) -> tuple[str, str, str, str]:
    return result.dataset, result.split, result.metric, entry.name.casefold()


def _seed(result: Result, entry: Entry) -> str:
    return f"seed {result.run.seed}" if result.run else entry.seed
