"""Datasets: where their files are, and how to read them."""

from docie_bench.adapters.benchmark import END_TO_END, Benchmark
from docie_bench.catalogue import Catalogue

DATASETS: Catalogue[Benchmark] = Catalogue(
    "dataset",
    Benchmark,
    {
        "redocred": "docie_bench.adapters.datasets.docred:REDOCRED",
        "redocred_e2e": "docie_bench.adapters.datasets.docred:REDOCRED_E2E",
        "docred": "docie_bench.adapters.datasets.docred:DOCRED",
        "dwie": "docie_bench.adapters.datasets.dwie:DWIE",
        "jacred": "docie_bench.adapters.datasets.jacred:JACRED",
        "hacred": "docie_bench.adapters.datasets.hacred:HACRED",
        "cdr": "docie_bench.adapters.datasets.biomedical:CDR",
        "cdr_e2e": "docie_bench.adapters.datasets.biomedical:CDR_E2E",
        "biored": "docie_bench.adapters.datasets.biomedical:BIORED",
        "muc4": "docie_bench.adapters.datasets.muc4:MUC4",
        "muc4_templates": "docie_bench.adapters.datasets.muc4:MUC4_TEMPLATES",
        "scirex": "docie_bench.adapters.datasets.scirex:SCIREX",
        "scirex_binary": "docie_bench.adapters.datasets.scirex:SCIREX_BINARY",
        "scirex_4ary": "docie_bench.adapters.datasets.scirex:SCIREX_4ARY",
        "demo": "docie_bench.adapters.datasets.demo:DEMO",
    },
)


def catalogued(name: str) -> Benchmark | None:
    """Any dataset of relations can also be named with _e2e."""
    key = name.lower()
    for base in (key, key.removesuffix(END_TO_END)):
        if base in DATASETS:
            found = DATASETS[base] if base == key else DATASETS[base].end_to_end()
            return found if found.name == key else None
    return None
