"""A model's facts in the user's own text, a few documents at a time."""

import copy
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from docie_bench import __version__
from docie_bench.adapters.formats.base import FORMATS_READ
from docie_bench.adapters.formats.detection import PassedOver
from docie_bench.documents import Document, fingerprint
from docie_bench.errors import DocieError, examples, quote
from docie_bench.inference.checkpoints import Checkpoint, Finished
from docie_bench.inference.entities import EntityFinder, EntityTypes
from docie_bench.inference.event_table import EventTable
from docie_bench.inference.inputs import Input, Inputs, Unconverted
from docie_bench.inference.models import (
    Model,
    can_find_entities,
    finding_entities,
    is_loaded,
    model_fingerprint,
    open_model,
)
from docie_bench.inference.progress import progress
from docie_bench.inference.results import Results
from docie_bench.inference.rows import RowBuilder
from docie_bench.inference.sharing import predict_shared
from docie_bench.inference.thresholds import check_thresholds, event_threshold, with_threshold
from docie_bench.notes import ModelNote, counted_notes, omission_notes
from docie_bench.runs import processes
from docie_bench.tasks import task_of
from docie_bench.tasks.base import Row
from docie_bench.zoo.prompted import UnansweredError
from docie_bench.zoo.saved import SavedModel
from docie_bench.zoo.system import Omissions, System

logger = logging.getLogger(__name__)

_BATCH_SIZE_ON_CPU = 16
_BATCH_SIZE = 128


class Options(Struct, frozen=True, kw_only=True):
    """The options of `predict`, in Python and on the command line. Its docstring explains them.

    A job resumes only the work that was done with the same options.
    """

    text: str | Sequence[str] = ()
    text_column: str | None = None
    merge_entities: bool = False
    per_event: bool = False
    ner: "Model | None" = None
    schema: str | Path | None = None
    revision: str | None = None
    settings: Mapping[str, Any] | None = None
    device: str = "auto"
    precision: str = "auto"
    threshold: float | None = None
    min_precision: float | None = None


_FOR_LOADING = ("revision", "settings", "device", "precision")


class Predictions:
    """Opens a model and checks its inputs. `results` then runs it.

    Whatever cannot be read or predicted is skipped, and `raise_faults` reports it afterwards.
    """

    def __init__(
        self, model: Model, inputs: Sequence[str | Path | Document], options: Options
    ) -> None:
        text = options.text
        texts: list[Any] = list(text) if isinstance(text, list | tuple) else [text]
        are_paths = all(isinstance(path, str | os.PathLike | Document) for path in inputs)
        if not (are_paths and (inputs or texts) and all(isinstance(t, str) for t in texts)):
            raise DocieError(
                "predict takes a model, and then paths or text: predict(run_folder, file, ...) "
                'or predict(run_folder, text="...").'
            )
        processes.join(options.device)
        self._options = options
        self._model = self._open(model)
        self.schema = self._model.schema
        self.has_weights = not isinstance(self._model, SavedModel) or self._model.spec.has_weights
        check_thresholds(options.threshold, options.min_precision, self.has_weights)
        self._needs_entities = task_of(self.schema).gives_entities
        if options.ner is not None and not self._needs_entities:
            raise DocieError("This model finds its own entities. Leave --ner out.")
        if options.per_event and options.merge_entities:
            raise DocieError("--merge-entities counts fillers, not events. Leave --per-event out.")

        self.notes: list[str] = []
        """What was skipped, repaired or left out so far. Each is also logged as a warning."""
        self._finished = 0
        self._types = EntityTypes(self.schema)
        self._omissions = Counter[str]()
        self._omitted_in = defaultdict[str, Counter[str]](Counter)
        self._faults: dict[str, list[str]] = {}
        self._inputs = Inputs(inputs, texts, options.text_column)
        self._rows = RowBuilder(options.merge_entities)
        self._check_inputs()
        columns = self._rows.columns(self.schema)
        self._events = EventTable(self.schema, columns) if options.per_event else None

        self._system = self._load()
        wanted = options.threshold, options.min_precision
        if self._events:  # a row without some of its fillers would say that the event has none
            self._events.threshold, notes = event_threshold(self._system, *wanted)
        else:
            self._system, notes = with_threshold(self._system, *wanted)
        if options.min_precision is not None and options.settings:
            notes.append(ModelNote.CURVE_OF_OWN_SETTINGS())
        for note in notes:
            self._note(note)

    def _open(self, model: Model) -> SavedModel | System:
        """What says which task the model does. No weights are read yet."""
        options, defaults = self._options, Options()
        if not is_loaded(model):
            return open_model(model, options.revision, options.settings, options.schema)
        if options.schema is not None:
            raise DocieError("A loaded model has its own labels. Leave schema out.")
        for name in _FOR_LOADING:
            if (getattr(options, name) or None) != getattr(defaults, name):
                raise DocieError(
                    f"The model is loaded already. Give {name} to Extractor.from_pretrained."
                )
        return model

    def _load(self) -> System:
        if not isinstance(self._model, SavedModel):
            return self._model
        options = self._options
        system = self._model.load(
            options.settings, options.device, options.precision, prefers_int8=True
        )
        return system if self.schema == self._model.schema else finding_entities(system)

    @property
    def _model_name(self) -> str:
        """What a draft names as the source of its labels."""
        llm = getattr(getattr(self._system, "options", None), "llm", "")
        name = getattr(self._model, "name", "") or type(self._model).__name__
        return llm or name.removeprefix("folder:")

    def _note(self, note: str, start: str = "Note: ") -> None:
        self.notes.append(note)
        logger.warning(start + note)

    def _check_inputs(self) -> None:
        """Read them through once, so that a job which can find nothing costs no model time."""
        self._size = lacking_entities = 0
        occurrences: Counter[Any] = Counter()
        for item in self._inputs:
            if isinstance(item, PassedOver):
                self._note(f"Skipped: {str(item).removesuffix(FORMATS_READ).rstrip()}", start="")
            elif isinstance(item, DocieError):
                self._faults.setdefault(str(item), [])
            else:
                self._size += 1
                self._rows.expect(item)
                if isinstance(item, Unconverted) or not item.gives_entities:
                    lacking_entities += 1
                elif self._needs_entities:
                    self._types.count(item.document)
                if self._needs_entities and isinstance(item, Input):
                    occurrences.update(item.occurrences)
        for note in counted_notes("The input", occurrences):
            self._note(note)
        if not self._size:
            why = self.notes[0] if self.notes else FORMATS_READ
            raise DocieError("\n".join(self._faults) or f"The input holds no document. {why}")
        if self._options.text_column is not None and not self._inputs.has_table:
            raise DocieError("The input has no CSV or Excel file. Leave --text-column out.")
        if not lacking_entities:
            if self._options.ner is not None:
                raise DocieError("Every document comes with its entities. Leave --ner out.")
            self._types.check_counted()
        elif self._needs_entities and self._options.ner is None and can_find_entities(self._model):
            self.schema = replace(self.schema, task="graphs")
            self._needs_entities = False
            self._types = EntityTypes(self.schema)
            reason = "document(s) came with entities, which were not used, as others had none"
            self._omissions[reason] += self._size - lacking_entities

    def checkpoint(self, output: Path) -> Checkpoint | None:
        """None for a loaded model, which may have changed, and for one that keeps its replies."""
        ner: Any = self._options.ner
        if not isinstance(self._model, SavedModel) or not self.has_weights or is_loaded(ner):
            return None
        models = [model_fingerprint(source) for source in (self._model.folder, ner) if source]
        options = asdict(replace(self._options, text=(), ner=None, merge_entities=False))
        options["settings"] = self._model.checked(self._options.settings or {})
        return Checkpoint(output, fingerprint([__version__, models, options]))

    def results(self, checkpoint: Checkpoint | None = None, form: str = "") -> Results:
        """`form` is the output format. A draft leaves out the documents that got no answer."""
        if form == "documents" and hasattr(self._system, "is_drafting"):
            drafting: Any = copy.copy(self._system)  # which may be the caller's own
            drafting.is_drafting = True
            self._system = drafting
        return Results(
            self.schema,
            self._events.columns if self._events else self._rows.columns(self.schema),
            self._run(checkpoint),
            self._model_name,
            self._options.merge_entities,
            self._options.per_event,
        )

    def raise_faults(self) -> None:
        """Raise one DocieError for all that could not be done, if there is any."""
        if self._faults:
            lines = (
                f"{', '.join(map(quote, dict.fromkeys(titles)))}: {fault}" if titles else fault
                for fault, titles in self._faults.items()
            )
            start = "All else was done, but not this:" if self._finished else "Nothing was done:"
            raise DocieError("\n".join([start, *lines]))

    def _run(self, checkpoint: Checkpoint | None) -> Iterator[tuple[Document, list[Row]]]:
        device = getattr(getattr(self._system, "hardware", None), "device", None)
        size = (_BATCH_SIZE_ON_CPU if device == "cpu" else _BATCH_SIZE) * processes.world_size()
        items = self._readable()
        facts = 0
        with progress(self._size) as advance:
            while batch := list(islice(items, size)):
                finished, resumed = self._resume_or_predict(batch, checkpoint)
                for position, done in sorted(finished.items()):
                    source = batch[position]
                    rows = self._rows.rows(done.document, self.schema, source, done.page_starts)
                    rows = list(self._events.rows(rows)) if self._events else rows
                    if done.empty_pages:
                        pages = ", ".join(map(str, done.empty_pages))
                        self._note(ModelNote.EMPTY_PAGES(file=done.document.id, pages=pages))
                    self._omissions.update(done.omissions)
                    self._finished += 1
                    facts += len(rows)
                    yield done.document, rows
                advance(len(batch), resumed)
                if self.has_weights and len(batch) == size:  # it would slow a single call
                    from docie_bench.zoo.hardware import release_freed_memory

                    release_freed_memory()
        level = logging.INFO if facts else logging.WARNING
        logger.log(level, f"Documents read: {self._finished:,}. Facts found: {facts:,}.")
        documents = {reason: examples(ids) for reason, ids in self._omitted_in.items()}
        for note in (*self._types.notes(), *omission_notes(self._omissions, documents)):
            self._note(note)
        if not self._finished:
            self.raise_faults()  # now, so that no empty output is written

    def _readable(self) -> Iterator[Input | Unconverted]:
        for item in self._inputs:
            if not isinstance(item, DocieError):
                yield item
            elif not isinstance(item, PassedOver):  # new, if a file has changed since the check
                self._faults.setdefault(str(item), [])

    def _resume_or_predict(
        self, batch: list[Input | Unconverted], checkpoint: Checkpoint | None
    ) -> tuple[dict[int, Finished], int]:
        """The finished documents by their position in the batch, and how many were resumed."""
        if checkpoint is None:
            return self._predict(dict(enumerate(batch))), 0
        keys = [item.key() for item in batch]
        kept = checkpoint.find(keys)
        new = self._predict({n: item for n, item in enumerate(batch) if n not in kept})
        checkpoint.keep({keys[position]: finished for position, finished in new.items()})
        for position, finished in kept.items():
            item = batch[position]
            if self._needs_entities and not (isinstance(item, Input) and item.gives_entities):
                self._types.count(finished.document)  # as the entity finder did
        return kept | new, len(kept)

    def _predict(self, batch: Mapping[int, Input | Unconverted]) -> dict[int, Finished]:
        reads = {}
        for position, item in batch.items():
            try:
                reads[position] = item.read()
            except DocieError as error:
                self._faults.setdefault(str(error), [])
        omissions = Counter[str]()
        ready = {n: d for n, read in reads.items() if (d := self._with_entities(read, omissions))}
        finished = {
            position: Finished(document, reads[position].page_starts, reads[position].empty_pages)
            for position, document in self._predict_skipping_failures(ready, omissions).items()
        }
        if finished:
            finished[min(finished)].omissions = dict(omissions)
        return finished

    @cached_property
    def _finder(self) -> EntityFinder | str:
        """Or why there is none, so that it is not tried again for each document."""
        try:
            finder = EntityFinder(self._options.ner, self._types, self._system)
        except DocieError as error:
            return str(error)
        self._note(f"the input gives no entities. {finder.note}")
        return finder

    def _with_entities(self, read: Input, omissions: Omissions) -> Document | None:
        """None if the document is empty, or the entities that the model needs cannot be had."""
        document = read.document
        if not document.text.strip():
            self._omissions["document(s) had no text"] += 1
            return None
        if not self._needs_entities:
            return document
        mentions = [mention for entity in document.entities for mention in entity.mentions]
        try:
            if self.has_weights and mentions and not any(mention.span for mention in mentions):
                raise DocieError(
                    'no entity has a position, which the model needs. Give "start" and "end".'
                )
            if not read.gives_entities:
                if isinstance(self._finder, str):
                    raise DocieError(self._finder)
                (document,) = self._finder([document], omissions)
        except DocieError as error:
            self._faults.setdefault(str(error), []).append(document.id)
            return None
        omissions["document(s) had fewer than two entities"] += len(document.entities) < 2
        return self._types.renamed(document)

    def _predict_skipping_failures(
        self, documents: Mapping[int, Document], omissions: Omissions
    ) -> dict[int, Document]:
        if not documents:
            return {}
        positions = list(documents)
        try:
            predicted = predict_shared(self._system, list(documents.values()), omissions, False)
        except UnansweredError as error:
            rest = dict(documents)  # whose replies the system has kept
            for number, fault in error.faults.items():
                self._faults.setdefault(fault, []).append(rest.pop(positions[number]).id)
            return self._predict_skipping_failures(rest, omissions)
        except DocieError as error:
            if not self.has_weights:  # the server is at fault, not a document
                raise
            if len(documents) == 1:
                self._faults.setdefault(str(error), []).append(documents[positions[0]].id)
                return {}
            done: dict[int, Document] = {}
            for position, document in documents.items():
                done |= self._predict_skipping_failures({position: document}, omissions)
            return done
        for reason, counts in getattr(self._system, "omitted_in", {}).items():
            self._omitted_in[reason].update(counts)
        return dict(zip(positions, predicted, strict=True))
