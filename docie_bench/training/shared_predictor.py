"""Predicting a run's dev or test split, with each process taking a share of the documents."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from docie_bench.documents import Document
from docie_bench.inference.sharing import gather_documents
from docie_bench.runs import processes
from docie_bench.zoo.extractor import Extractor
from docie_bench.zoo.harness import Predictor
from docie_bench.zoo.system import Omissions


class SharedPredictor:
    """A `Predictor` for each process's share of some documents."""

    def __init__(self, extractor: Extractor[Any], documents: Sequence[Document]) -> None:
        def encode() -> Omissions:
            omissions: Omissions = Counter()
            share = documents[processes.rank() :: processes.world_size()]
            self.own = Predictor(extractor, share, omissions)
            return omissions

        self.size = len(documents)
        self.encoding_omissions: Omissions = sum(processes.gather(encode), Counter())
        own_tokens = sum(extractor.size(e) for examples in self.own.examples for e in examples)
        self.tokens = sum(processes.gather(lambda: own_tokens))
        self.seconds = 0.0
        """Of the latest pass."""

    def infer(self) -> None:
        start = time.perf_counter()
        processes.gather(lambda: self.own.infer(progress=processes.is_main()))
        self.seconds = processes.on_main(lambda: time.perf_counter() - start)

    def decode(self, omissions: Omissions) -> list[Document]:
        return gather_documents(self.own.decode, omissions)
