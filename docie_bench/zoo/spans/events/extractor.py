"""The extractor of `spans` for events, found in the text or given by their triggers."""

import logging
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from docie_bench.documents import Document, Schema, Template
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.parts.batching import Integers
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.thresholds import tune
from docie_bench.zoo.parts.tokenization import TokenizedDocument, Words
from docie_bench.zoo.spans.batch import SpansExample, SpansGold, pad_and_stack
from docie_bench.zoo.spans.decoding import CANDIDATE_THRESHOLDS, DEFAULT_THRESHOLDS, threshold_grid
from docie_bench.zoo.spans.events import augmentation, gold
from docie_bench.zoo.spans.events.decoding import (
    Anchor,
    Event,
    EventDecoder,
    EventProbs,
    Link,
    with_events,
)
from docie_bench.zoo.spans.events.network import EventScores, EventsNetwork
from docie_bench.zoo.spans.extractor import SpansExtractor
from docie_bench.zoo.system import Omissions

logger = logging.getLogger(__name__)

_CONCATENATED_SHARE = 0.5
_MIN_WINDOW = 64


class EventsExtractor(SpansExtractor):
    network_class = EventsNetwork

    def __init__(self, network: Any, tokenizer: Any) -> None:
        super().__init__(network, tokenizer)
        self._makes_negatives = False
        self._concatenates = False
        self._sources: dict[str, Document] = {}
        """By their text, the training documents with events, which each epoch varies."""
        self._vocabulary: list[str] = []
        """For mention replacement; empty if there is none."""

    @property
    def span_schema(self) -> Schema:
        return gold.with_trigger_role(self.schema)

    def relabel(self, config: Any) -> Any:
        return EncoderExtractor.relabel(self, config)

    def targets(self, document: Document, words: Words, omissions: Omissions) -> SpansGold:
        with_triggers = gold.with_triggers_as_fillers(document)
        # Given triggers make a new document look labelled, but it is not learnt from or counted.
        if self.task.gives_triggers and not document.entities:
            return super().targets(with_triggers, words, Omissions())._replace(lexicon_labels=None)
        return super().targets(with_triggers, words, omissions)

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        schema = self.schema
        events = [event for document in documents for event in document.templates or ()]
        has_role = torch.zeros_like(self.network.type_has_role)
        for event in events:
            filled = [bool(event.slots.get(label)) for label in schema.labels]
            filled.append(bool(event.trigger))
            has_role[gold.type_number(event, schema)] |= has_role.new_tensor(filled)
        has_role[~has_role.any(dim=1)] = has_role.any(dim=0)  # a type without examples
        self.network.type_has_role.copy_(has_role)
        if self.task.gives_triggers:
            return
        sizes = (bool(event.trigger) + sum(map(len, event.slots.values())) for event in events)
        self.network.config.min_fillers = min([*sizes, 2])
        self._makes_negatives = augmentation.lack_negatives(documents)
        self._concatenates = augmentation.lack_repeated_types(documents)
        self._sources = {d.text: d for d in documents if d.templates and d.sentences}
        if len(documents) < augmentation.FEW_DOCUMENTS:
            self._vocabulary = augmentation.vocabulary_words(self.tokenizer)

    def encode(self, document: Document, omissions: Omissions) -> list[SpansExample]:
        examples = []
        for example in super().encode(document, omissions):
            arguments = gold.argument_table(
                gold.with_triggers_as_fillers(document),
                example.text.words,
                self.options.max_words,
                self.span_schema,
                omissions,
            )
            examples.append(example._replace(arguments=arguments))
        if self._makes_negatives:
            examples += filter(None, [augmentation.negative_of(example) for example in examples])
        return examples

    def begin_training(self, examples: Sequence[SpansExample]) -> None:
        """Fine-tuned on short texts, an encoder fails at the positions that those never reach."""
        longest = max((len(example.text.subwords.ids) + 2 for example in examples), default=0)
        if (window := max(longest, _MIN_WINDOW)) < self.network.window:
            logger.info(f"The training texts are short, so the model's window becomes {window}.")
            self.network.window = self.network.config.options["window"] = window

    def vary(self, example: SpansExample, random: Random) -> SpansExample:
        if len(example.kept) < len(example.text):  # a negative
            return augmentation.some_sentences(example, self.options.training_words, random)
        source = self._sources.get(example.text.subwords.text)
        if source and (varied := self._varied(source, random)) is not source:
            example = self.encode(varied, Omissions())[0]
        return super().vary(example, random)

    def _varied(self, document: Document, random: Random) -> Document:
        if self._concatenates and random.random() < _CONCATENATED_SHARE:
            other = random.choice(list(self._sources.values()))
            if other is not document and other.separator == document.separator:
                document = augmentation.concatenate_events(document, other)
        if self._vocabulary:
            document = augmentation.replace_mentions(document, self._vocabulary, random)
        return document

    def collate(self, examples: Sequence[SpansExample]) -> dict[str, Tensor]:
        return super().collate(examples) | {
            "sentences": pad_and_stack([e.text.sentence_of(e.kept) for e in examples]),
            "arguments": pad_and_stack(list(map(_kept_arguments, examples))),
        }

    def infer(self, examples: Sequence[SpansExample]) -> list[Any]:
        tensors = self.tensors(examples)
        outputs = self.network(**tensors)
        candidates, roles = outputs["candidates"], len(self.span_schema.labels)
        finite(candidates.logits)
        return [
            _event_probs(
                scores,
                tensors["string_of"][row],
                candidates.strings[row],
                candidates.same_entity[row],
                outputs["spans"].document_logits[row, roles:],
            )
            for row, scores in enumerate(outputs["events"])
        ]

    def decode(
        self, document: Document, examples: list[Any], outputs: list[Any], omissions: Omissions
    ) -> Document:
        text, probs = examples[0].text, outputs[0]
        thresholds = DEFAULT_THRESHOLDS | self.thresholds
        if self.gives_candidates:
            thresholds |= CANDIDATE_THRESHOLDS
        decoder = EventDecoder(probs, text.words, thresholds)
        if self.task.gives_triggers:
            events = self._given_events(document, text, decoder, omissions)
        else:
            found = decoder.find_events(self.network.config.min_fillers)
            events = [(Template({}, self.schema.template_types[e.type]), e) for e in found]
        return with_events(document, text, probs.spans, events, self.schema)

    def _given_events(
        self,
        document: Document,
        text: TokenizedDocument,
        decoder: EventDecoder,
        omissions: Omissions,
    ) -> list[tuple[Template, Event]]:
        """Each given template, in order, with its arguments."""
        given = document.templates or ()
        types = [gold.type_number(template, self.schema) for template in given]
        unknown = types.count(len(self.schema.template_types))
        omissions["event(s) had a type that the model has not learnt"] += unknown
        spans = gold.trigger_spans(document, text.words, self.options.max_words)
        keys = list(zip(spans, types, strict=True))
        filled: dict[object, list[Event]] = {}
        for anchor in decoder.probs.anchors:
            key = decoder.probs.spans[anchor.mention], anchor.type
            filled[key] = decoder.fill_given(anchor, keys.count(key))
        omissions["event(s) had a trigger without any word"] += spans.count(None)
        return [
            (template, filled[key].pop(0) if key in filled else Event(key[1], None, [], 0.0))
            for template, key in zip(given, keys, strict=True)
        ]

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        names = ["filler"]
        if not self.task.gives_triggers:
            names += ["type"] * (self.network.config.min_fillers == 0)
            names += ["event", "same_entity", "mention"]
        self.thresholds = {}
        for name in names:
            tune(self.thresholds, name, threshold_grid(name), dev_score, smooth=True)


def _kept_arguments(example: SpansExample) -> Integers:
    """The mentions that lie wholly in the kept words, and are numbered by those."""
    assert example.arguments is not None
    rows = example.arguments.copy()
    first, extra = example.arguments[:, [gold.FIRST_WORD, gold.EXTRA_WORDS]].T
    rows[:, gold.FIRST_WORD] = example.kept.searchsorted(first)
    kept_words = example.kept.searchsorted(first + extra, "right") - rows[:, gold.FIRST_WORD]
    return rows[kept_words == extra + 1]


def _event_probs(
    scores: EventScores, string_of: Tensor, strings: Tensor, same_entity: Tensor, types: Tensor
) -> EventProbs:
    """On the CPU. `strings` are the candidates', and the last two arguments are logits."""
    widths = string_of.shape[1]
    spans = [(n // widths, n // widths + n % widths + 1) for n in scores.spans.tolist()]
    candidate_of = {string: number for number, string in enumerate(strings.tolist())}
    candidates = [candidate_of.get(s, -1) for s in string_of.flatten()[scores.spans].tolist()]
    anchors = [
        Anchor(mention, kind, prob, [])
        for (mention, kind), prob in zip(
            scores.anchors.tolist(), scores.anchor_probs.tolist(), strict=True
        )
    ]
    links = zip(scores.arguments.tolist(), scores.argument_probs.tolist(), strict=True)
    for (anchor, mention, role), prob in links:
        anchors[anchor].links.append(Link(mention, role, prob))
    return EventProbs(
        spans,
        scores.roles.cpu().numpy(),
        np.array(candidates),
        same_entity.sigmoid().cpu().numpy(),
        types.sigmoid().cpu().numpy(),
        anchors,
    )
