"""What every metric does: predictions to additive counts per document, and totals to scores."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from msgspec import Struct

from docie_bench.documents import Document, Fact, Schema, Span, fingerprint
from docie_bench.errors import DocieError, near_misses, quote
from docie_bench.files.writing import json_lines, json_text, write_text
from docie_bench.metrics.index import DocumentIndex
from docie_bench.metrics.source import Source
from docie_bench.notes import PredictionNote

Predicted = TypeVar("Predicted")
Number = Any
"""A float, or an array of them with one for each resample."""
Counts = dict[str, float]
THRESHOLDED = "thresholded"
"""Marks a file whose system has applied its own threshold. Official scorers ignore it."""
GOLD_KINDS = ("right", "missed")
"""The kinds of finding that stand for a gold fact."""
SIDES = ("gold", "predicted", "correct")


class UnknownDocumentError(DocieError):
    """The predictions name a document that the gold lacks."""

    def __init__(self, message: str, identifiers: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.identifiers = identifiers


class Finding(Struct, frozen=True, gc=False):
    """One predicted or missed fact, for error analysis."""

    kind: str
    """Either "right", "missed", or a way to be wrong."""
    label: str
    names: tuple[str, ...]
    entities: tuple[int, ...] = ()
    """Positions in the gold document, if every name has one."""
    confidence: float | None = None
    """The system's, if it gave one. A missed fact has none."""
    instead: tuple[str, ...] = ()
    """For a wrong relation or role, the labels that the gold has in its place."""
    spans: tuple[Span | None, ...] = ()
    """For an event's argument, the tokens of its trigger and its own. None if not in the text."""


def running_counts(outcomes: Iterable[tuple[float, bool]]) -> Iterator[tuple[float, int, int]]:
    """From the highest confidence down: it, and the right and all predictions that reach it.

    Args:
        outcomes: Each prediction's confidence, and whether it is right.
    """
    right = predicted = 0
    for threshold, tied in groupby(sorted(outcomes, reverse=True), key=itemgetter(0)):
        are_right = [is_right for _, is_right in tied]
        right, predicted = right + sum(are_right), predicted + len(are_right)
        yield threshold, right, predicted


class Tally(Struct, kw_only=True):
    rows: list[Counts]
    """One for each gold document, in order, all with the same keys."""
    breakdown: dict[str, Counts] = {}
    """Counts and scores for each relation, role or type group."""
    settings: dict[str, str] = {}
    """Whatever else two scores must share to be comparable."""
    notes: list[str] = []
    version: int | None = None
    """Where the way of matching that was used has a later one than the metric."""


def ratio(part: Number, whole: Number) -> Number:
    """x/0 is 0: no metric here has a part without a whole. Works on arrays too."""
    return part / (whole + (whole == 0))


def f_score(precision: Number, recall: Number) -> Number:
    return ratio(2 * precision * recall, precision + recall)


def prf(precision: Number, recall: Number, prefix: str = "") -> dict[str, Number]:
    return {
        f"{prefix}precision": precision,
        f"{prefix}recall": recall,
        f"{prefix}f1": f_score(precision, recall),
    }


def matched_prf(counts: Mapping[str, Number], prefix: str = "") -> dict[str, Number]:
    correct, predicted, gold = (counts[prefix + key] for key in ("correct", "predicted", "gold"))
    return prf(ratio(correct, predicted), ratio(correct, gold), prefix)


def by_label(counts: Mapping[str, Counter[str]]) -> dict[str, Counts]:
    """Each label's counts and scores, from its "gold", "predicted" and "correct" counts."""
    gold = counts["gold"]
    breakdown = {}
    for label in sorted(gold | counts["predicted"], key=lambda label: (-gold[label], label)):
        own: Counts = {side: counts[side][label] for side in SIDES}
        breakdown[label] = own | matched_prf(own)
    return breakdown


def first_with_confidence(value: Any, depth: int = 5) -> dict[str, Any]:
    """The first object in a prediction file that has a confidence. Empty if none has."""
    if isinstance(value, dict) and not value.keys().isdisjoint(("confidence", "confidences")):
        return value
    is_nested = depth and isinstance(value, dict | list)
    inner = (value.values() if isinstance(value, dict) else value) if is_nested else ()
    return next(filter(None, (first_with_confidence(item, depth - 1) for item in inner)), {})


class Metric(ABC, Generic[Predicted]):
    """The base class of metrics. An instance holds the gold, and scores any number of predictions.

    A subclass sets `name` and `description`, and implements four methods. `parse` reads a
    prediction file, `count` turns the predictions into counts for each document, `scores` turns
    the summed counts into scores, and `native` writes documents in the prediction format. The
    other methods are optional.

    The counts must be additive over documents, because confidence intervals and significance
    tests resample the documents and sum their counts.

    Args:
        gold: The labelled documents.
        schema: The task and its labels.
        known: The training facts that Ign F1 leaves out, under the keys "ign" and "ign_distant".

    Example:
        >>> metric = docie_bench.Scorer("demo").metric
        >>> metric.scores({"gold": 4, "predicted": 2, "correct": 2})["recall"]
        0.5
    """

    name: ClassVar[str]
    description: ClassVar[str]
    version: ClassVar[int] = 1
    main_score: ClassVar[str] = "f1"
    uses_known_facts: ClassVar[bool] = False
    file_name: ClassVar[str] = "predictions.json"
    submission_name: ClassVar[str] = ""
    """The file that a competition takes for a blind test split, if the metric has one."""
    format_help: ClassVar[str] = ""
    """A sentence that shows its prediction format, for error messages."""
    reads_labels: ClassVar[bool] = False
    """Whether `count` takes the types of `metrics.facts`, and so can score tables and replies."""
    allows_empty_file: ClassVar[bool] = False
    """Whether an empty file is valid, as it is in JSON Lines when nothing was predicted."""
    has_name_matching: ClassVar[bool] = False
    """Whether the metric can match entities by name, which it does if `matches_by_name` is set."""
    findings_give_counts: ClassVar[bool] = False
    """Whether the main score at any threshold can be computed from `findings` alone."""
    marks_decisions: ClassVar[bool] = False
    """Whether its format marks the facts that the system chose, besides giving confidences."""

    matches_by_name = False
    label_groups: Mapping[str, frozenset[str]] = {}
    label_aliases: Mapping[str, str] = {}
    """The dataset's other names for labels. `Scorer` sets this and `label_groups` after init."""

    def __init__(
        self, gold: Sequence[Document], schema: Schema, known: Mapping[str, set[Fact]]
    ) -> None:
        self.gold = gold
        self.schema = schema
        self.documents = self.index(gold)
        self.positions = self.documents.positions

    def by_name(self) -> Self:
        """Return a copy of this metric that matches all predictions by name."""
        variant = copy(self)
        variant.matches_by_name = True
        return variant

    @classmethod
    def spellings(cls, identifier: str) -> Iterable[str]:
        """Return the ways in which a prediction file may write a document's id."""
        return (identifier,)

    @classmethod
    def index(cls, documents: Sequence[Document]) -> DocumentIndex:
        return DocumentIndex(documents, cls.spellings)

    @classmethod
    def parse(cls, source: Source, schema: Schema) -> dict[str, Predicted]:
        """Read the metric's official format.

        Args:
            source: The file or value: see its `records()`, `text` and `path`.
            schema: The task and its labels.

        Returns:
            Each document's predictions, under its id as the file spells it.

        Raises:
            DocieError: If the file is in another format. The other forms of a prediction file are
                then tried.
        """
        raise DocieError(f"{source} is not in a format of the metric {cls.name}. {cls.format_help}")

    @classmethod
    def as_scored(cls, predicted: Document, gold: Document) -> Document:
        """Adjust a predicted document before its entities are aligned with the gold's."""
        return predicted

    @classmethod
    def from_documents(
        cls, predicted: Sequence[Document], gold: Sequence[Document], schema: Schema
    ) -> dict[str, Predicted]:
        """Convert predicted documents to what `parse` returns. `gold` has the gold one of each."""
        return cls.parse(Source(cls.native(predicted, schema)), schema)

    @abstractmethod
    def count(self, predicted: Sequence[Predicted | None]) -> Tally:
        """Count the predictions for each document of `self.gold`, in order.

        Args:
            predicted: What `parse` returned for each document, or None if the file lacks it.

        Returns:
            A row of counts for each document.
        """

    @staticmethod
    @abstractmethod
    def scores(totals: Mapping[str, Number]) -> dict[str, Number]:
        """Compute the scores from the counts of `count`, summed over any documents.

        Args:
            totals: The sum of each count. In a bootstrap, a sum is an array with a value for each
                resample, so divide with `ratio`, which takes arrays and gives 0 for 0/0.

        Returns:
            Each score as a fraction, under a key such as "f1".
        """

    @classmethod
    @abstractmethod
    def native(cls, documents: Sequence[Document], schema: Schema) -> Any:
        """Return the documents' annotations as a JSON value in the prediction format."""

    def ideal(self) -> Any:
        """Return the gold in the prediction format, as `export --as gold` writes it."""
        return self.native(self.gold, self.schema)

    @classmethod
    def write(cls, native: Any, path: Path) -> None:
        marked = deepcopy(native)
        first_with_confidence(marked).setdefault(THRESHOLDED, True)
        write_text(path, (json_lines if cls.file_name.endswith(".jsonl") else json_text)(marked))

    @classmethod
    def write_submission(cls, native: Any, path: Path) -> None:
        cls.write(native, path)

    @classmethod
    def restate(cls, parsed: Mapping[str, Predicted]) -> Any:
        """Turn parsed predictions back into a JSON value. Return None if the metric cannot."""
        return None

    @classmethod
    def fingerprint(cls, parsed: Mapping[str, Predicted]) -> str:
        """Return a hash of the predictions. Results store it, so it must never change."""
        return fingerprint(parsed)

    @classmethod
    def confidences(cls, predicted: Predicted) -> list[float | None]:
        """Return each fact's confidence. A metric that returns any must also implement `above`."""
        return []

    @classmethod
    def above(cls, predicted: Predicted, threshold: float) -> Predicted:
        """Return the facts whose confidence is at least `threshold`."""
        raise DocieError(f"The metric {cls.name} reads no confidences. Leave the threshold out.")

    @classmethod
    def merge(cls, first: Predicted, second: Predicted, spellings: Sequence[str]) -> Predicted:
        """Join records that spell one document's id in two ways, if the format allows that."""
        raise DocieError(f"{' and '.join(map(quote, spellings))} are one document. Keep one.")

    def findings(self, position: int, predicted: Predicted | None) -> list[Finding]:
        """List the right, wrong and missed facts of `self.gold[position]`, for `analyze`."""
        return []

    @classmethod
    def in_order(
        cls, parsed: Mapping[str, Predicted], documents: DocumentIndex
    ) -> list[Predicted | None]:
        found: dict[int, tuple[str, Predicted]] = {}
        for identifier, predicted in parsed.items():
            position = documents.position(identifier)
            if position is None:
                unknown = [other for other in parsed if documents.position(other) is None]
                more = f", nor are {len(unknown) - 1} more" if len(unknown) > 1 else ""
                hint = near_misses(identifier, documents.positions) if len(unknown) < 10 else ""
                raise UnknownDocumentError(
                    f"{cls.locate(identifier, predicted)} is not in the gold{more}.{hint}", unknown
                )
            if position in found:
                spelling, earlier = found[position]
                predicted = cls.merge(earlier, predicted, (spelling, identifier))
            found[position] = identifier, predicted
        return [found[p][1] if p in found else None for p in range(len(documents.documents))]

    def in_gold_order(self, parsed: Mapping[str, Predicted]) -> list[Predicted | None]:
        return self.in_order(parsed, self.documents)

    def tally(self, parsed: Mapping[str, Predicted], is_whole: bool = False) -> Tally:
        predicted = self.in_gold_order(parsed)
        tally = self.count(predicted)
        for found, row in zip(predicted, tally.rows, strict=True):
            row["missing_documents"] = int(found is None)
        covered = sum(found is not None for found in predicted)
        if covered < len(self.gold) and not is_whole:
            coverage = PredictionNote.PARTIAL_COVERAGE(covered=covered, total=len(self.gold))
            tally.notes.insert(0, coverage)
        return tally

    @classmethod
    def locate(cls, identifier: str, predicted: Predicted) -> str:
        return f"document {quote(identifier)}"
