"""Small random gold and predictions for each metric."""

from hypothesis import strategies as st

from docie_bench import Document, Entity, Mention, Relation, Template
from docie_bench.adapters.formats.muc import ROLES
from docie_bench.adapters.formats.scirex import TYPES

WORDS = ("bomb", "bus", "mayor", "rebels", "bridge", "army", "bank", "rifle")


@st.composite
def relation_documents(draw, identifier):
    sentences = draw(st.lists(st.integers(0, 2), min_size=4, max_size=4))
    entities = tuple(Entity((Mention(WORDS[i], None, s),)) for i, s in enumerate(sentences))
    ends, labels = st.integers(0, 3), st.sampled_from(["P17", "P19", "P27"])
    relation = st.builds(Relation, ends, ends, labels, st.sampled_from([(), (0,), (1, 2)]))
    relations = draw(
        st.lists(relation, min_size=1, max_size=6, unique_by=lambda r: (r.head, r.tail, r.label))
    )
    return Document(identifier, (("a",),) * 3, entities, tuple(relations))


@st.composite
def template_documents(draw, identifier, most=3):
    names = st.lists(st.sampled_from(WORDS), min_size=1, max_size=2, unique=True)
    entities = tuple(Entity(tuple(Mention(n, None) for n in draw(names))) for _ in range(6))
    fillers = st.lists(st.integers(0, 5), min_size=1, max_size=2).map(tuple)
    slots = st.fixed_dictionaries(dict.fromkeys(ROLES[:2], fillers))
    template = st.builds(Template, slots, st.sampled_from(["attack", "bombing"]))
    templates = draw(st.lists(template, min_size=1, max_size=most))
    return Document(identifier, ((),), entities, templates=tuple(templates))


@st.composite
def tuple_documents(draw, identifier):
    mentions = tuple(Mention(word, (i, i + 1), 0, TYPES[i % 4]) for i, word in enumerate(WORDS))
    entities = tuple(Entity((mention,), mention.name.upper()) for mention in mentions)
    slots = {role: st.sampled_from([(i,), (i + 4,)]) for i, role in enumerate(TYPES)}
    templates = draw(
        st.lists(st.builds(Template, st.fixed_dictionaries(slots)), min_size=1, max_size=3)
    )
    return Document(identifier, (WORDS,), entities, templates=tuple(templates), mentions=mentions)


def corpus(documents):
    return st.tuples(*(documents(f"doc-{number}") for number in range(3))).map(list)
