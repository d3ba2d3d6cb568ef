"""TANL's codec around its network. Each window of a document is one example."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Entity, Mention, Schema
from docie_bench.tasks import task_of
from docie_bench.zoo.extractor import Omissions
from docie_bench.zoo.generative.extractor import CUT_OUTPUTS, GenerativeExtractor, Translation
from docie_bench.zoo.generative.gold import gold_templates
from docie_bench.zoo.generative.tanl.markup import MARKER_LOOKALIKES, Drafter, Markup, Tag
from docie_bench.zoo.generative.tanl.network import TanlNetwork
from docie_bench.zoo.generative.tanl.tagging import Tags, tag_roles, tag_tuples
from docie_bench.zoo.parts.assembly import Proposal, assemble
from docie_bench.zoo.parts.batching import pad, round_up
from docie_bench.zoo.parts.pieces import Ids, ids_of
from docie_bench.zoo.parts.search import Written, beam_search, drafted_search
from docie_bench.zoo.parts.windows import Window


class Tagged(NamedTuple):
    mention: Mention
    place: int
    """Of its first piece, in the document."""
    ids: Ids
    tags: list[Tag]
    output: Written

    def entity(self, role: str, tag: Tag) -> Entity:
        mention = replace(self.mention, type=role)
        return Entity((mention,), confidence=self.output.confidence(tag.places))


class Example(Translation, frozen=True):
    window: Window


class Tanl(GenerativeExtractor[Example]):
    network_class = TanlNetwork
    encoder_types = ("bart", "t5")

    def __init__(self, network: TanlNetwork, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(network, tokenizer)
        self.markup = Markup(self.schema.labels, self.first_marker, lambda t: ids_of(t, tokenizer))
        names = (piece for name in self.markup.names.values() for piece in name)
        self._always_choices = {self.end, *self.markup.markers, *names}

    @classmethod
    def marker_lookalikes(cls, schema: Schema) -> list[str]:
        return MARKER_LOOKALIKES

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        pieces = self.read(document, omissions)
        windows = self.windows(len(pieces.ids)) if pieces.ids else []
        examples = [Example(pieces.ids[w.start : w.end], (), pieces, w) for w in windows]
        if not document.is_labelled:
            return examples
        gold = gold_templates(document, self.schema, pieces, omissions)
        if task_of(self.schema).has_tuples:
            tags = tag_tuples(gold, pieces.ids, windows, omissions)
        else:
            tags = tag_roles(gold, windows, omissions)
        return [
            replace(example, target=self._target(example, window_tags, omissions))
            for example, window_tags in zip(examples, tags, strict=True)
        ]

    def _limit(self, example: Example) -> int:
        return min(self.max_target, 2 * len(example.source) + 256)

    def _target(self, example: Example, tags: Tags, omissions: Omissions) -> Ids:
        target, limit = (*self.markup.write(example.source, tags), self.end), self._limit(example)
        omissions["tagged mentions beyond max_target"] += target[limit:].count(self.markup.closing)
        return target[:limit]

    def is_empty(self, example: Example) -> bool:
        return self.markup.closing not in example.target

    def collate_sources(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        sources = super().collate_sources(examples)
        if self.options.source_vocabulary:
            choices = [sorted(self._always_choices.union(example.source)) for example in examples]
            sources["choices"] = torch.from_numpy(
                pad(choices, round_up(max(map(len, choices)), 64), -1)
            )
        return sources

    @property
    def _drafts(self) -> bool:
        return bool(self.options.beams == 1 and self.options.draft)

    def prediction_budget(self) -> int:
        return 0 if self._drafts else super().prediction_budget()

    def infer(self, examples: Sequence[Example]) -> list[Written]:
        steps, limits = self.steps(examples), [self._limit(example) for example in examples]
        if not self._drafts:
            width, early_stopping = self.options.beams, self.options.early_stopping
            return beam_search(steps.step, self.end, width, limits, early_stopping=early_stopping)
        (example,) = examples
        drafter = Drafter(self.markup, example.source, self.end, self.options.draft)
        return [drafted_search(steps.check, self.end, limits[0], drafter)]

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        has_tuples, tagged = task_of(self.schema).has_tuples, []
        for example, output in zip(examples, outputs, strict=True):
            omissions[CUT_OUTPUTS] += output.is_cut
            for (start, end), tags in self.markup.parse(output.tokens, example.source, omissions):
                place = example.window.start + start
                mention = example.pieces.mention((place, place + end - start))
                # Where windows overlap, the one with more context around a role filler decides.
                if mention and (has_tuples or place in example.window.core):
                    tagged.append(Tagged(mention, place, example.source[start:end], tags, output))
        if has_tuples:
            return assemble(document, self._relations(tagged, omissions), self.schema, omissions)
        every = [(found, tag) for found in tagged for tag in found.tags]
        fillers = [found.entity(tag.role, tag) for found, tag in every if tag.other is None]
        omissions["generated tags of an unknown type"] += len(every) - len(fillers)
        return assemble(document, [Proposal(fillers)], self.schema, omissions)

    def _relations(self, tagged: Sequence[Tagged], omissions: Omissions) -> Iterator[Proposal]:
        by_text: dict[str, list[Tagged]] = {}
        for found in tagged:
            by_text.setdefault(self.text_of(found.ids), []).append(found)
        others = self.schema.arity - 1
        for found in tagged:
            head, *rest = found.tags
            for links in (rest[first : first + others] for first in range(0, len(rest), others)):
                ends = [found.entity(head.role, head)] if head.other is None else []
                for link in links:
                    if namesakes := by_text.get(self.text_of(link.other or ())):
                        nearest = min(namesakes, key=lambda end: abs(end.place - found.place))
                        ends.append(nearest.entity(link.role, nearest.tags[0]))
                    else:
                        omissions["generated relation ends that are no tagged mention"] += 1
                deciding = {place for tag in (head, *links) for place in tag.places}
                yield Proposal(ends, confidence=found.output.confidence(deciding))
