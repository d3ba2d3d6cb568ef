"""Datasets: where their files are, and how to read them."""

from docie_bench.adapters.benchmark import Benchmark
from docie_bench.catalogue import Catalogue

DATASETS: Catalogue[Benchmark] = Catalogue(
    "dataset",
    Benchmark,
    {
        "redocred": "docie_bench.adapters.datasets.docred:REDOCRED",
        "docred": "docie_bench.adapters.datasets.docred:DOCRED",
        "dwie": "docie_bench.adapters.datasets.dwie:DWIE",
        "jacred": "docie_bench.adapters.datasets.jacred:JACRED",
        "hacred": "docie_bench.adapters.datasets.hacred:HACRED",
        "cdr": "docie_bench.adapters.datasets.biomedical:CDR",
        "biored": "docie_bench.adapters.datasets.biomedical:BIORED",
        "muc4": "docie_bench.adapters.datasets.muc4:MUC4",
        "muc4_templates": "docie_bench.adapters.datasets.muc4:MUC4_TEMPLATES",
        "scirex": "docie_bench.adapters.datasets.scirex:SCIREX",
        "scirex_binary": "docie_bench.adapters.datasets.scirex:SCIREX_BINARY",
        "scirex_4ary": "docie_bench.adapters.datasets.scirex:SCIREX_4ARY",
        "demo": "docie_bench.adapters.datasets.demo:DEMO",
    },
)
