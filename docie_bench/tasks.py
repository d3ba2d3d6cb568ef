"""What each task gives a system, and what it asks for."""

from msgspec import Struct

from docie_bench.documents import Document, Schema, TaskName
from docie_bench.text import text_document


class Task(Struct, frozen=True, kw_only=True):
    description: str
    metrics: tuple[str, ...]
    """Those that suit a user's own data. The first is the default."""
    gives_entities: bool = False
    has_relations: bool = False
    """Its facts are relations. Otherwise they are templates."""
    has_one_template: bool = False
    """All the fillers of a document make one template."""
    has_template_types: bool = False
    has_tuples: bool = False
    """A template has exactly one entity in each of `Schema.arity` roles."""
    wants_every_mention: bool = False
    """An entity is scored by all its mentions' spans, not by the text of any one."""

    @property
    def is_end_to_end(self) -> bool:
        return self.has_relations and not self.gives_entities


TASKS: dict[TaskName, Task] = {
    "relations": Task(
        description="relations between given entities",
        metrics=("docred",),
        gives_entities=True,
        has_relations=True,
    ),
    "graphs": Task(
        description="entities and their relations, to be found in the text alone",
        metrics=("jerex",),
        has_relations=True,
        wants_every_mention=True,
    ),
    "roles": Task(description="role fillers", metrics=("ceaf-ree",), has_one_template=True),
    "templates": Task(
        description="templates with types", metrics=("gtt", "ceaf-rme"), has_template_types=True
    ),
    "tuples": Task(description="tuples of mentions", metrics=("scirex-tempgen",), has_tuples=True),
    "clusters": Task(
        description="clusters of spans",
        metrics=("scirex",),
        has_tuples=True,
        wants_every_mention=True,
    ),
}


def task_of(schema: Schema) -> Task:
    return TASKS[schema.task]


def without_labels(document: Document, schema: Schema) -> Document:
    """What a system may see: the text, and the entities if the task gives them."""
    if task_of(schema).gives_entities:
        entities = list(document.entities)
        while entities and not entities[-1].mentions:  # a reader adds these for the labels alone
            entities.pop()
        return Document(
            document.id, document.sentences, tuple(entities), separator=document.separator
        )
    if document.separator and not task_of(schema).is_end_to_end:
        return Document(document.id, document.sentences, separator=document.separator)
    # A reader of character offsets cuts tokens, and joins sentences, where the gold mentions are.
    return text_document(document.id, document.text)
