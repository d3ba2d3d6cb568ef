"""Prediction shared among processes: each document is predicted by exactly one of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from docie_bench.documents import Document
from docie_bench.runs.processes import gather, is_main, rank, world_size
from docie_bench.tasks import without_labels
from docie_bench.zoo.system import Omissions, Predicting

if TYPE_CHECKING:
    from docie_bench.zoo.extractor import Extractor


def predict_shared(
    system: Predicting, documents: Sequence[Document], omissions: Omissions, progress: bool = True
) -> list[Document]:
    """Each process gets all documents, in order. The system never sees their labels."""
    share = [without_labels(d, system.schema) for d in documents[rank() :: world_size()]]
    shown = progress and is_main()
    return _joined(lambda left: system.predict(share, progress=shown, omissions=left), omissions)


class Predictor:
    """Encodes once, and keeps the network's latest outputs to decode any number of times."""

    def __init__(self, extractor: "Extractor[Any]", documents: Sequence[Document]) -> None:
        self.extractor = extractor
        """It may be replaced by another that encodes in the same way."""
        self._prepared: list[Any] = []
        self._outputs: list[list[Any]] = []
        share = documents[rank() :: world_size()]

        def prepare() -> Omissions:
            omissions: Omissions = Counter()
            self._prepared = extractor.prepare(share, omissions)
            return omissions

        self.encoding_omissions: Omissions = sum(gather(prepare), Counter())

    def infer(self) -> None:
        def infer() -> None:
            self._outputs = self.extractor.outputs(self._prepared, progress=is_main())

        gather(infer)

    def decode(self, omissions: Omissions) -> list[Document]:
        annotate = self.extractor.annotate
        return _joined(lambda left: annotate(self._prepared, self._outputs, left), omissions)


def _joined(predict: Callable[[Omissions], list[Document]], omissions: Omissions) -> list[Document]:
    def predict_share() -> tuple[list[Document], Omissions]:
        left_out: Omissions = Counter()
        return predict(left_out), left_out

    shares, left_out = zip(*gather(predict_share), strict=True)
    omissions.update(sum(left_out, Counter()))
    return [shares[n % len(shares)][n // len(shares)] for n in range(sum(map(len, shares)))]
