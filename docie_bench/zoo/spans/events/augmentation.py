"""Examples that a user's training texts often lack: no event, several events, and other names."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np
from msgspec.structs import replace

from docie_bench.documents import Document, Mention, Template
from docie_bench.zoo.parts import joining
from docie_bench.zoo.spans.batch import SpansExample
from docie_bench.zoo.spans.events.gold import EXTRA_WORDS, FIRST_WORD

_RARE = 0.1  # of the training documents
FEW_DOCUMENTS = 500
"""With fewer, a model learns their fillers by heart, and not the words around them."""
_REPLACED_FILLERS, _REPLACED_OTHER_WORDS = 0.4, 0.05
_WORD = re.compile(r"\b[A-Za-z]{3,}\b")


def lack_negatives(documents: Sequence[Document]) -> bool:
    """Whether nearly every document has an event."""
    return sum(not document.templates for document in documents) < _RARE * len(documents)


def lack_repeated_types(documents: Sequence[Document]) -> bool:
    """Whether hardly any document has two events of one type, which a model has to keep apart."""
    counts = [Counter(t.type for t in d.templates) for d in documents if d.templates]
    return sum(max(found.values()) > 1 for found in counts) < _RARE * len(counts)


def negative_of(example: SpansExample) -> SpansExample | None:
    """Its sentences without a trigger or an argument, if it has both kinds."""
    text, gold, rows = example.text, example.gold, example.arguments
    if gold is None or rows is None or not len(rows):
        return None
    ends = np.r_[rows[:, FIRST_WORD], rows[:, FIRST_WORD] + rows[:, EXTRA_WORDS]]
    kept = example.kept[~np.isin(text.sentence_of(example.kept), text.sentence_of(ends))]
    empty = gold._replace(mentions=gold.mentions[:0], types=np.zeros_like(gold.types))
    return SpansExample(text, empty, kept, rows[:0]) if len(kept) else None


def some_sentences(example: SpansExample, max_words: int, random: Random) -> SpansExample:
    """A random run of the sentences that it keeps, of at most `max_words` if that is not 0."""
    sentences = example.text.sentence_of(example.kept)
    first, last = sorted(random.choices(np.unique(sentences).tolist(), k=2))
    kept = example.kept[(sentences >= first) & (sentences <= last)]
    return example._replace(kept=kept[: max_words or None])


def vocabulary_words(tokenizer: Any) -> list[str]:
    """The tokenizer's words in Latin letters, in lower case."""
    words = (token.lstrip("\u0120\u2581") for token in tokenizer.get_vocab())  # marks of a space
    return sorted({word.lower() for word in words if _WORD.fullmatch(word)})


def replace_mentions(document: Document, vocabulary: Sequence[str], random: Random) -> Document:
    """Mention replacement: random words take the place of some fillers' words, wherever they occur.

    So do a few other words, or an unfamiliar word would be a sign of a filler. Triggers stay.
    """
    events = document.templates or ()
    fillers = {p for event in events for slot in event.slots.values() for p in slot}
    chosen = [p for p in sorted(fillers) if random.random() < _REPLACED_FILLERS]
    words = [
        w for p in chosen for m in document.entities[p].mentions for w in _WORD.findall(m.name)
    ]
    others = dict.fromkeys(_WORD.findall(document.text))
    words += [word for word in others if random.random() < _REPLACED_OTHER_WORDS]
    in_triggers = {
        w for event in events if event.trigger for w in _WORD.findall(event.trigger.name)
    }
    new = {word: random.choice(vocabulary) for word in words if word not in in_triggers}
    new |= {word: other.capitalize() for word, other in new.items() if word[0].isupper()}
    renamed = partial(_WORD.sub, lambda match: new.get(match[0], match[0]))

    def all_renamed(mentions: Sequence[Mention]) -> tuple[Mention, ...]:
        return tuple(replace(mention, name=renamed(mention.name)) for mention in mentions)

    return replace(
        document,
        sentences=tuple(tuple(map(renamed, sentence)) for sentence in document.sentences),
        entities=tuple(replace(e, mentions=all_renamed(e.mentions)) for e in document.entities),
        templates=tuple(
            replace(event, mentions={role: all_renamed(ms) for role, ms in event.mentions.items()})
            for event in events
        ),
    )


def concatenate_events(first: Document, second: Document) -> Document:
    """One document with the text and the events of both, which share a separator."""
    moved = partial(joining.moved, tokens=len(first.tokens) + 1)

    def moved_event(event: Template) -> Template:
        return replace(
            event,
            slots={r: tuple(p + len(first.entities) for p in ps) for r, ps in event.slots.items()},
            trigger=event.trigger and moved(event.trigger),
            mentions={role: tuple(map(moved, found)) for role, found in event.mentions.items()},
        )

    entities = (replace(e, mentions=tuple(map(moved, e.mentions))) for e in second.entities)
    return replace(
        first,
        sentences=(*first.sentences[:-1], (*first.sentences[-1], " "), *second.sentences),
        entities=(*first.entities, *entities),
        templates=(*(first.templates or ()), *map(moved_event, second.templates or ())),
    )
