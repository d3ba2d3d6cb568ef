"""Finding an entry's gold, and keeping gold that is not public out of the board."""

import re
from pathlib import Path

from msgspec.structs import replace

from docie_bench.adapters import catalogued
from docie_bench.adapters.benchmark import Benchmark
from docie_bench.adapters.download import UnavailableError, data_folder
from docie_bench.adapters.splits import NO_FACTS
from docie_bench.errors import DocieError, quote
from docie_bench.scoring.results import Result
from docie_bench.scoring.scorer import Scorer

_FROM_FIRST_QUOTE = re.compile(r"""[\s,:(\[]*(such as )?".*""", re.DOTALL)


def is_public(result: Result) -> bool:
    return bool(catalogued(result.dataset)) and not result.split.startswith("file:")


def without_gold(result: Result) -> Result:
    """Counts by document or label would tell which predictions are right, and notes can quote."""
    notes = [_FROM_FIRST_QUOTE.sub(" (details withheld).", note) for note in result.notes]
    return replace(result, documents=[], document_counts={}, breakdown={}, notes=notes)


def refuse_gold_inside(folder: Path, *paths: object) -> None:
    for path in paths:
        if isinstance(path, str | Path) and Path(path).exists():
            inner, outer = Path(path).resolve(), folder.resolve()
            if inner.is_relative_to(outer):
                raise DocieError(
                    f"The gold, {path}, is inside {folder}, which gets published. Keep them apart."
                )


class Golds:
    """Scorers that score as entries were scored. `dataset` and `gold` say where private gold is."""

    def __init__(
        self,
        dataset: str | Path | Benchmark | None = None,
        gold: str | Path | None = None,
        data_dir: str | Path | None = None,
    ) -> None:
        self.dataset, self.gold, self.data_dir = dataset, gold, data_folder(data_dir)
        self._scorers: dict[str, Scorer] = {}

    def refuse_unneeded(self, results: list[Result]) -> None:
        if self.gold and not any(result.split.startswith("file:") for result in results):
            raise DocieError("No entry was scored on a gold file. Leave --gold out.")
        names = {result.dataset for result in results}
        if self.dataset and self.dataset not in names and all(map(catalogued, names)):
            raise DocieError(f"No entry needs the dataset {self.dataset}. Leave --dataset out.")

    def scorer(self, result: Result) -> Scorer:
        key = repr((result.dataset, result.split, result.metric, result.known_facts))
        if key not in self._scorers:
            self._scorers[key] = self._new_scorer(result)
        return self._scorers[key]

    def _new_scorer(self, result: Result) -> Scorer:
        dataset = catalogued(result.dataset) or self.dataset
        is_file = result.split.startswith("file:")
        if not dataset or (is_file and not self.gold):
            option = "--gold" if dataset else "--dataset"
            raise UnavailableError(f"Its gold is not public. Say where it is with {option}.")
        known = result.known_facts
        for name in (*known.values(), *([] if is_file else [result.split])):
            # An entry is someone else's file, and must not send us to a file of ours.
            if "file:" in name or not {"/", "\\", "."}.isdisjoint(name):
                raise DocieError(
                    f"{quote(name)} is no split of the dataset, so no one else could check the "
                    "entry. Name one with --train or --split."
                )
        return Scorer(
            dataset,
            self.gold if is_file else result.split,
            train=known.get("ign", NO_FACTS),
            train_distant=known.get("ign_distant"),
            metric=result.metric,
            data_dir=self.data_dir,
        )
