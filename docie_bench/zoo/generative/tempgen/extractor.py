"""TempGen's codec around its network."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

import msgspec
from msgspec.structs import replace
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Entity, Mention, Schema, Span
from docie_bench.tasks import task_of
from docie_bench.zoo import pretrained
from docie_bench.zoo.extractor import Omissions
from docie_bench.zoo.generative.extractor import CUT_OUTPUTS, GenerativeExtractor, Translation
from docie_bench.zoo.generative.gold import Filled, Spans, gold_templates
from docie_bench.zoo.generative.specs import TempgenOptions
from docie_bench.zoo.generative.tempgen.grammar import Grammar, State
from docie_bench.zoo.generative.tempgen.markup import TYPE_SLOT, Markup, Slot, marker_lookalikes
from docie_bench.zoo.generative.tempgen.network import TempgenNetwork, check_k
from docie_bench.zoo.parts import tuning
from docie_bench.zoo.parts.assembly import Proposal, assemble
from docie_bench.zoo.parts.pieces import Ids, Pieces, ids_of
from docie_bench.zoo.parts.search import Written, beam_search

_LONGEST_GRIT_MENTION = 30  # pieces from an entity's first to its last
_LEAST_DEV_LIMIT = 64


class Example(Translation, frozen=True):
    gold: list[Filled]


class Tempgen(GenerativeExtractor[Example]):
    network_class = TempgenNetwork
    encoder_types = ("bart",)

    def __init__(self, network: TempgenNetwork, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(network, tokenizer)
        self.markup = Markup(
            self.schema, self.options, self.first_marker, lambda t: ids_of(t, tokenizer)
        )
        self.limit = self.max_target

    @classmethod
    def check(cls, encoder: str, options: Mapping[str, Any]) -> None:
        heads = pretrained.load_config(encoder, cls.encoder_types).decoder_attention_heads
        check_k(msgspec.convert(options, TempgenOptions), heads)

    @classmethod
    def marker_lookalikes(cls, schema: Schema) -> list[str]:
        return marker_lookalikes(schema)

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        pieces = self.read(document, omissions)
        if not document.is_labelled:
            return [Example(pieces.ids, (), pieces, [])]
        gold = gold_templates(document, self.schema, pieces, omissions)
        return [Example(pieces.ids, self._target(gold, pieces, min, omissions), pieces, gold)]

    def is_empty(self, example: Example) -> bool:
        return not any(template.type or template.slots for template in example.gold)

    def vary(self, example: Example, random: Random) -> Example:
        """Each entity by a mention drawn at random."""
        if self.options.targets == "grit":  # GRIT always takes the first
            return example
        return replace(
            example, target=self._target(example.gold, example.pieces, random.choice, Counter())
        )

    def _target(
        self,
        gold: Sequence[Filled],
        pieces: Pieces,
        choose: Callable[[Spans], Span],
        omissions: Omissions,
    ) -> Ids:
        entities = dict.fromkeys(spans for template in gold for _, spans in template.slots)
        mentions = {spans: pieces.ids[slice(*choose(spans))] for spans in entities}
        target: list[int] = []
        for template in gold:
            slots = [(role, mentions[spans]) for role, spans in template.slots]
            if task_of(self.schema).has_template_types:
                slots.insert(0, (TYPE_SLOT, ids_of(template.type, self.tokenizer)))
            while (
                task_of(self.schema).has_one_template
                and len(self.markup.write(slots)) >= self.max_target
            ):
                slots.pop()
                omissions["entities beyond max_target"] += 1
            written = self.markup.write(slots)
            if len(target) + len(written) < self.max_target:
                target += written
            else:
                omissions["templates beyond max_target"] += 1
        return (*target, self.end)

    def begin_training(self, examples: Sequence[Example]) -> None:
        """A model that has not learned to stop would write up to `max_target` on all of dev."""
        lengths = sorted(len(example.target) for example in examples) or [0]
        usual = lengths[len(lengths) * 99 // 100]
        self.limit = min(self.max_target, max(_LEAST_DEV_LIMIT, usual * 3 // 2))
        self.thresholds = {"stop_factor": 1.0} if self.options.stop_factor == "dev" else {}

    def calibrate_search(self, dev_score: Callable[..., float]) -> None:
        if self.options.stop_factor == "dev":
            tuning.choose_among(self.thresholds, "stop_factor", tuning.STOP_FACTORS, dev_score)

    def infer(self, examples: Sequence[Example]) -> list[Written]:
        constraints = None
        if self.options.constrained:
            grammars = (Grammar(self.markup, e.pieces, self.end, self.max_target) for e in examples)
            constraints = [State(grammar) for grammar in grammars]
        factor = tuning.stop_factor(self.options.stop_factor, self.thresholds)
        factors = dict.fromkeys(self.markup.stops(self.end), factor)
        step, limits = self.steps(examples).step, [self.limit] * len(examples)
        width, early_stopping = self.options.beams, self.options.early_stopping
        return beam_search(step, self.end, width, limits, constraints, factors, early_stopping)

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        (example,), (output,) = examples, outputs
        omissions[CUT_OUTPUTS] += output.is_cut
        proposals = (
            self._template(output, opening, slots, example.pieces, omissions)
            for opening, slots in self.markup.parse(output.tokens, omissions)
        )
        return assemble(document, filter(None, proposals), self.schema, omissions)

    def _template(
        self, output: Written, opening: int, slots: list[Slot], pieces: Pieces, omissions: Omissions
    ) -> Proposal | None:
        task, kind = task_of(self.schema), ""
        type_slots = [slot for slot in slots if slot.role == TYPE_SLOT]
        if task.has_template_types:
            kind = self._type_of(type_slots[0].ids) if len(type_slots) == 1 else ""
            if not kind:
                omissions["generated templates without one known type"] += 1
                return None
        fillers = [
            Entity((mention,), confidence=output.confidence(places))
            for role, ids, places in slots
            if role != TYPE_SLOT and (mention := self._mention(role, ids, pieces, omissions))
        ]
        # A tuple stands or falls with all its entities; an incident does not.
        needed = slots if task.has_tuples else type_slots
        deciding = {opening, *(place for slot in needed for place in slot.places)}
        return Proposal(fillers, kind, output.confidence(deciding))

    def _type_of(self, ids: Ids) -> str:
        if self.options.targets == "grit":
            return next(
                (k for name, k in self.markup.types.items() if (name[0], name[-1]) == ids), ""
            )
        return self.markup.types.get(ids, "")

    def _mention(self, role: str, ids: Ids, pieces: Pieces, omissions: Omissions) -> Mention | None:
        if self.options.targets == "grit" and (span := _between(ids, pieces)):
            return pieces.mention(span, role)
        written = self.text_of(ids)
        if not written:
            omissions["blank generated mentions"] += 1
            return None
        mention = pieces.find(ids, written, role)
        # Kept, as in the paper: a metric may normalise it to something that is there.
        omissions["generated mentions that are not in the document"] += mention is None
        return mention or Mention(written, None, type=role)


def _between(ends: Ids, pieces: Pieces) -> Span | None:
    """The shortest span with this first and this last piece, of whole words if possible."""
    spans = [
        (first, last + 1)
        for first in pieces.places.get(ends[0], ())
        for last in range(first, min(first + _LONGEST_GRIT_MENTION, len(pieces.ids)))
        if pieces.ids[last] == ends[1]
    ]
    return min(
        spans, key=lambda s: (-sum(map(pieces.is_word_border, s)), s[1] - s[0]), default=None
    )
