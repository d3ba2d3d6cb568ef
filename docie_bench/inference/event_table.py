"""`--per-event`: one row for each event, with a column for each role."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from docie_bench.documents import Schema
from docie_bench.errors import DocieError
from docie_bench.tasks import task_of
from docie_bench.tasks.base import Row

_BETWEEN_FILLERS = "; "


class EventTable:
    """Joins the rows of each event's fillers, which have `columns`, into one.

    Raises:
        DocieError: If the schema is not one of events.
    """

    def __init__(self, schema: Schema, columns: Sequence[str]) -> None:
        task = task_of(schema)
        if not task.has_template_types:
            raise DocieError(f"This model finds {task.description}. Leave --per-event out.")
        self._before = ("title", "event" if task.gives_triggers else "template", "type", "trigger")
        self._after = ("evidence", "evidence_spans", *(c for c in columns if c not in task.columns))
        # A database, which adds "document", takes names that differ only in case for one.
        taken = {c.casefold() for c in (*self._before, *self._after, "confidence", "document")}
        self._roles: dict[str, str] = {}
        for role, label in schema.labels.items():
            while label.casefold() in taken:
                label += "_role"
            taken.add(label.casefold())
            self._roles[role] = label
        self.columns = (*self._before, *self._roles.values(), "confidence", *self._after)
        self.threshold: float | None = None
        """An event with a lower confidence gets no row."""

    def rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        for _, group in groupby(rows, itemgetter("template")):
            fillers = list(group)
            first = fillers[0]
            if self.threshold and first["event_confidence"] < self.threshold:
                continue
            row = {column: first[column] for column in self._before}
            for role, column in self._roles.items():
                names = (filler["name"] for filler in fillers if filler["role_id"] == role)
                row[column] = _BETWEEN_FILLERS.join(names) or None
            row["confidence"] = first["event_confidence"]
            yield row | {column: first[column] for column in self._after}
