"""Documents in, predictions out: all that the harness needs of a model. No torch is loaded."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from docie_bench.documents import Document, Schema

Omissions = Counter[str]
"""What encoding or decoding had to leave out, by reason."""


class Predicting(Protocol):
    schema: Schema
    seen: set[str]
    """Hashes of the texts that it learnt from or was chosen on."""

    def predict(
        self,
        documents: Iterable[Document],
        *,
        progress: bool = False,
        omissions: Omissions | None = None,
    ) -> list[Document]:
        """The documents with the system's annotations in place of any labels that they had.

        It raises DocieError if it could not finish, which leaves a run open to be resumed.
        """


class System(Predicting, Protocol):
    def for_schema(self, schema: Schema) -> Self | None:
        """The system set to another task or other labels, if it can do them untrained."""

    def save_pretrained(self, folder: str | Path) -> None: ...


class WeightlessSystem(System, Protocol):
    """What a spec with `has_weights=False` names. It is not trained, and needs no dev split.

    The class method `load(saved: SavedModel, settings)` restores one, with the user's settings.
    """

    @classmethod
    def create(
        cls,
        schema: Schema,
        options: Mapping[str, Any],
        *,
        train: Sequence[Document],
        seed: int,
        descriptions: Mapping[str, str],
        folder: Path,
    ) -> Self:
        """`train` may be empty. Only `predict` may write in `folder`, which is the run's."""

    def check(self) -> None:
        """Refuse now what predicting would, before the run has a folder."""

    def preview(self, documents: Sequence[Document]) -> dict[str, Any]:
        """What predicting would take, for --dry-run."""

    def describe(self) -> dict[str, Any]:
        """What predicting took, as JSON values for the result."""
