"""Several processes, as torchrun and `accelerate launch` start them. One process needs no torch."""

import atexit
import os
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from docie_bench.documents import Document
from docie_bench.errors import DocieError

if TYPE_CHECKING:
    from docie_bench.zoo.extractor import Extractor

Value = TypeVar("Value")


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def rank() -> int:
    return int(os.environ.get("RANK", "0")) if world_size() > 1 else 0


def is_main() -> bool:
    return rank() == 0


def join(device: str) -> None:
    """Connect to the other processes, if there are any, and take this one's GPU."""
    if world_size() == 1:
        return
    import torch

    if not torch.distributed.is_initialized():
        on_gpu = device != "cpu" and torch.cuda.is_available()
        if on_gpu:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
        # One process can wait long for another's share of a dev split.
        torch.distributed.init_process_group(
            "nccl" if on_gpu else "gloo", timeout=timedelta(hours=6)
        )
        atexit.register(torch.distributed.destroy_process_group)


def gather(work: Callable[[], Value]) -> list[Value]:
    """Every process's value. A user's error in any of them is raised in all."""
    if world_size() == 1:
        return [work()]
    import torch

    outcomes: list[Any] = [None] * world_size()
    try:
        outcome: Any = work()
    except DocieError as error:
        outcome = error
    torch.distributed.all_gather_object(outcomes, outcome)
    for failure in (own for own in outcomes if isinstance(own, DocieError)):
        raise failure
    return outcomes


def on_main(work: Callable[[], Value]) -> Value:
    """Do it in the first process alone, and give its value to all."""
    value: Any = gather(lambda: work() if is_main() else None)[0]
    return value


class Predictor:
    """Each document is encoded once, and predicted by exactly one process."""

    def __init__(self, extractor: "Extractor[Any]", documents: Sequence[Document]) -> None:
        self._extractor, self._size = extractor, len(documents)
        self.encoding_losses: Counter[str] = Counter()

        def prepare() -> Counter[str]:
            own: Counter[str] = Counter()
            self._share = extractor.prepare(documents[rank() :: world_size()], own)
            return own

        for own in gather(prepare):
            self.encoding_losses.update(own)

    def __call__(self, losses: Counter[str], progress: bool = True) -> list[Document]:
        """Every process gets all the documents, in order. Adds what decoding lost to `losses`."""

        def annotate() -> tuple[list[Document], Counter[str]]:
            own: Counter[str] = Counter()
            return self._extractor.annotate(self._share, own, progress and is_main()), own

        shares, processes = gather(annotate), world_size()
        for _, own in shares:
            losses.update(own)
        return [shares[n % processes][0][n // processes] for n in range(self._size)]


def predict(
    extractor: "Extractor[Any]",
    documents: Sequence[Document],
    losses: Counter[str],
    progress: bool = True,
) -> list[Document]:
    predictor = Predictor(extractor, documents)
    losses.update(predictor.encoding_losses)
    return predictor(losses, progress)
