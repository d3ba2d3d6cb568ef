"""GRIT's codec around its network. A long document is read window by window."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor

from docie_bench.documents import Document, Span
from docie_bench.zoo.grit.network import NO_POINTER, GritNetwork
from docie_bench.zoo.grit.pointers import Answer, greedy
from docie_bench.zoo.hardware import scores_not_finite
from docie_bench.zoo.parts import bert_layers, tuning
from docie_bench.zoo.parts.batching import pad
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.fillers import Filler, Guess, gold_fillers, with_fillers
from docie_bench.zoo.parts.windows import Window, cut_windows
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Floats
from docie_bench.zoo.system import Omissions

_LONGEST_MENTION = 20  # pieces
_FACTOR_BETWEEN_EPOCHS = 0.1  # with stop_factor=dev, which is chosen once


class Example(NamedTuple):
    text: Worded
    window: Window
    target: list[int]
    """Positions in the window, whose opening token is 0."""

    @property
    def stop(self) -> int:
        return self.window.end - self.window.start + 1


class Grit(EncoderExtractor[Example]):
    network_class = GritNetwork
    encoder_types = bert_layers.BERT_FAMILY

    def cut(self, pieces: int) -> list[Window]:
        return cut_windows(pieces, self.network.window - 2)

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        text = self.worded(document)
        examples = [Example(text, w, []) for w in self.cut(len(text.pieces.ids)) if len(text)]
        if document.is_labelled:
            fillers = gold_fillers(document, text, self.schema, omissions)
            examples = [e._replace(target=self._target(e, fillers, omissions)) for e in examples]
        return examples

    def _target(self, example: Example, fillers: list[Filler], omissions: Omissions) -> list[int]:
        """Each entity by its first listed mention that is in the window."""
        start, end, _ = example.window
        found: set[tuple[int, Span]] = set()
        for role, spans in fillers:
            inside = (
                s for s in map(example.text.pieces_of, spans) if start <= s[0] and s[1] <= end
            )
            if span := next(inside, None):
                found.add((role, span))
        most, target = self.network.options.max_entities, []
        omissions["entities beyond max_entities in their window"] += max(0, len(found) - most)
        for role in range(len(self.schema.labels)):
            spans = [span for kind, span in sorted(found)[:most] if kind == role]
            target += [p - start for first, last in spans for p in (first + 1, last)]
            target.append(example.stop)
        return target

    def is_empty(self, example: Example) -> bool:
        return len(example.target) == len(self.schema.labels)

    def size(self, example: Example) -> int:
        return example.stop + 1

    def weight(self, example: Example) -> int:
        return len(example.target)

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        windows = self.windows([e.text.pieces.ids[e.window.start : e.window.end] for e in examples])
        targets = pad([e.target for e in examples], max(map(self.weight, examples)), NO_POINTER)
        return {
            "input_ids": windows.input_ids,
            "is_text": windows.is_text,
            "targets": torch.from_numpy(targets),
        }

    def begin_training(self, examples: Sequence[Example]) -> None:
        is_chosen = self.network.options.stop_factor == "dev"
        self.thresholds = {"stop_factor": _FACTOR_BETWEEN_EPOCHS} if is_chosen else {}

    def calibrate_search(self, dev_score: Callable[..., float]) -> None:
        if self.network.options.stop_factor == "dev":
            tuning.choose_among(self.thresholds, "stop_factor", tuning.STOP_FACTORS, dev_score)

    def infer(self, examples: Sequence[Example]) -> list[Answer]:
        tensors, network, roles = self.tensors(examples), self.network, len(self.schema.labels)
        source = network.read_source(tensors["input_ids"], tensors["is_text"])

        def next_chances(pointers: list[list[int]]) -> Floats:
            logits = network.point(source, torch.tensor(pointers, device=network.device))[:, -1]
            chances = logits.log_softmax(dim=1).cpu()
            if chances.isnan().any():
                raise scores_not_finite()
            return chances.numpy()

        answers = [Answer(example.stop, roles) for example in examples]
        factor = tuning.stop_factor(network.options.stop_factor, self.thresholds)
        greedy(next_chances, answers, roles + 2 * network.options.max_entities, factor)
        return answers

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        if not examples:
            return replace(document, templates=())
        text, guesses = examples[0].text, []
        for example, answer in zip(examples, outputs, strict=True):
            omissions["windows whose answer was cut at max_entities"] += not answer.is_whole
            for role, first, last, confidence in answer.spans():
                start, end = example.window.start + first - 1, example.window.start + last
                span = text.words_of((start, end))
                if span and end - start <= _LONGEST_MENTION and text.pieces.is_word_border(start):
                    guesses.append(Guess(span, role, confidence))
                else:
                    omissions["spans that start inside a word or have over 20 pieces"] += 1
        return with_fillers(document, text, guesses, self.schema, lambda new, kept: new in kept)
