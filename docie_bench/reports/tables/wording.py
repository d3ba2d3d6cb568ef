"""Datasets, metrics and scores as a reader knows them, and as a user may type them."""

import re
from collections.abc import Collection

from docie_bench.adapters.benchmark import END_TO_END

_DATASETS = {
    "redocred": "Re-DocRED",
    "docred": "DocRED",
    "dwie": "DWIE",
    "jacred": "JacRED",
    "hacred": "HacRED",
    "cdr": "CDR",
    "biored": "BioRED",
    "muc4": "MUC-4 role fillers",
    "muc4_templates": "MUC-4 templates",
    "scirex": "SciREX",
    "scirex_binary": "SciREX binary relations",
    "scirex_4ary": "SciREX 4-ary relations",
}
_METRICS = {
    "docred": "micro F1 over relations",
    "jerex": "strict end-to-end F1 over relations",
    "ceaf-ree": "CEAF-REE",
    "ceaf-rme": "CEAF-RME",
    "gtt": "GTT's template F1",
    "scirex": "SciREX's end-to-end F1",
    "scirex-tempgen": "TempGen's F1 by mention text",
}
_MEASURES = {"precision": "P", "recall": "R", "f1": "F1"}
_GROUPS = {"4ary": "4-ary", "long_tail": "Long-tail", "ign_distant": "Ign (distant)"}
_SCORE_KEY = re.compile(r"(.*?)[._]?(precision|recall|f1)")


def split_key(key: str) -> tuple[str, str]:
    """ "Target.f1" is the measure "f1" of the group "Target". Overall scores have no group."""
    match = _SCORE_KEY.fullmatch(key)
    return (match[1], match[2]) if match else (key, "")


def score_name(key: str) -> str:
    group, measure = split_key(key)
    name = _GROUPS.get(group, group[:1].upper() + group[1:].replace("_", " "))
    return f"{name} {_MEASURES.get(measure, '')}".strip()


def keys_named(typed: str, keys: Collection[str], main_score: str) -> list[str]:
    """The scores that a user means by "ign", "long-tail", "P", "Target.recall" or "roles"."""

    def folded(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()

    name = {"p": "precision", "r": "recall"}.get(folded(typed), folded(typed))
    if name in ("role", "roles"):
        return [key for key in keys if key.endswith(".f1")]
    spellings = (name, f"{name}f1", folded(main_score.removesuffix("f1")) + name)
    return [key for spelling in spellings for key in keys if folded(key) == spelling][:1]


def dataset_name(dataset: str) -> str:
    base = dataset.removesuffix(END_TO_END)
    return _DATASETS.get(base, base.removeprefix("own:")) + " from text alone" * (base != dataset)


def split_name(split: str) -> str:
    if split.startswith("file:"):
        return f"the file {split.removeprefix('file:')}"
    return f"the {split} split" if split.isidentifier() else f"the documents {split}"


def metric_name(metric: str, by_name: bool = False) -> str:
    return _METRICS.get(metric, metric) + (", matched by name" if by_name else "")
