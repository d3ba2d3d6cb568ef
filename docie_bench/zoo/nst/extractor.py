"""NST's codec around its network. Tag 0 is outside; role r has 2r + 1 to begin, then 2r + 2."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from docie_bench.documents import Document
from docie_bench.zoo.nst.network import NstNetwork
from docie_bench.zoo.parts import fillers
from docie_bench.zoo.parts.batching import pad, rows_of_runs
from docie_bench.zoo.parts.encoder import EncoderExtractor, Windows
from docie_bench.zoo.parts.tuning import choose_among
from docie_bench.zoo.parts.worded import Worded
from docie_bench.zoo.parts.words import Floats, Integers
from docie_bench.zoo.system import Omissions

_LONGEST_SENTENCE = 100  # words
_KEPT_BYTES = 4 * 2**30  # of features, between epochs


class Example(NamedTuple):
    text: Worded
    borders: list[int]
    """The first piece of each of the window's sentences, and then its end."""
    tags: Integers
    kept: list[Tensor]
    """The encoder's features, once a training has computed them."""

    @property
    def ids(self) -> Sequence[int]:
        return self.text.pieces.ids[self.borders[0] : self.borders[-1]]


def tags_of(text: Worded, gold: Iterable[fillers.Filler]) -> Integers:
    """Role by role, and short mentions first. One that touches a tagged piece is passed over."""
    tags = np.zeros(len(text.pieces.ids), dtype=np.int64)
    spans = {(role, text.pieces_of(span)) for role, found in gold for span in found}
    for role, (start, end) in sorted(spans, key=lambda s: (s[0], s[1][1] - s[1][0], s[1])):
        if not tags[start:end].any():
            tags[start], tags[start + 1 : end] = 2 * role + 1, 2 * role + 2
    return tags


def guesses_in(example: Example, tags: Integers, chances: Floats) -> Iterator[fillers.Guess]:
    for start in np.flatnonzero(tags % 2).tolist():
        end = start + 1 + int(np.argmax(np.r_[tags[start + 1 :], 0] != tags[start] + 1))
        if span := example.text.words_of((example.borders[0] + start, example.borders[0] + end)):
            yield fillers.Guess(span, int(tags[start]) // 2, float(chances[start:end].min()))


class Nst(EncoderExtractor[Example]):
    network_class = NstNetwork
    _room = 0

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """The word vectors, which were GloVe's in the paper."""
        return [self.network.words.weight]

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        text, options = self.worded(document), self.network.options
        starts = [text.pieces_of(span)[0] for span in text.sentences(_LONGEST_SENTENCE)]
        borders = sorted({*starts, len(text.pieces.ids)})
        is_labelled = document.is_labelled
        gold = fillers.gold_fillers(document, text, self.schema, omissions) if is_labelled else []
        tags, step = (
            tags_of(text, gold),
            1 if is_labelled and options.every_start else options.sentences,
        )
        windows = (borders[n : n + options.sentences + 1] for n in range(0, len(borders) - 1, step))
        return [Example(text, window, tags[window[0] : window[-1]], []) for window in windows]

    def sample(self, examples: Sequence[Example], random: Random) -> Iterable[int]:
        """Every window with a tag, and as many without."""
        tagged = [position for position, e in enumerate(examples) if not self.is_empty(e)]
        others = sorted(set(range(len(examples))).difference(tagged))
        return sorted(tagged + random.sample(others, min(len(tagged), len(others))))

    def is_empty(self, example: Example) -> bool:
        return not example.tags.any()

    def begin_training(self, examples: Sequence[Example]) -> None:
        self._room = _KEPT_BYTES

    def size(self, example: Example) -> int:
        return len(example.tags)

    def weight(self, example: Example) -> int:
        return 1

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        windows, _ = rows_of_runs(list(map(self.size, examples)))
        sentences, places = rows_of_runs([n for e in examples for n in np.diff(e.borders).tolist()])
        arrays = {
            "ids": np.concatenate([example.ids for example in examples]),
            "windows": windows,
            "sentences": sentences,
            "sentence_places": places[windows],
            "tags": pad([example.tags for example in examples], windows.shape[1]),
        }
        features = torch.cat([self._features(example).float() for example in examples])
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | {
            "features": features
        }

    def _features(self, example: Example) -> Tensor:
        """(pieces, 2, hidden). Alone and rounded, so that kept ones equal fresh ones."""
        if example.kept:
            return example.kept[0]
        ids = example.text.pieces.ids
        texts = [example.ids, *(ids[start:end] for start, end in pairwise(example.borders))]
        windows = Windows(*map(self.on_device, self.windows(texts)))
        with torch.no_grad(), self.hardware.autocast():
            by_text = zip(self.network.piece_states(windows), texts, strict=True)
            in_window, *in_sentences = (states[: len(text)] for states, text in by_text)
        features = torch.stack([in_window, torch.cat(in_sentences)], dim=1).half()
        if features.nbytes <= self._room:
            self._room -= features.nbytes
            example.kept.append(features.cpu())
        return features.cpu()

    def infer(self, examples: Sequence[Example]) -> list[Any]:
        return self.network(**self.tensors(examples))["paths"]

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        if self.network.options.merge == "dev":
            choose_among(self.thresholds, "merges_nested", (1.0, 0.0), dev_score)

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        if not examples:
            return replace(document, templates=())
        guesses = [
            g for e, path in zip(examples, outputs, strict=True) for g in guesses_in(e, *path)
        ]
        guesses.sort(key=lambda guess: -guess.confidence)
        is_repeat = fillers.repeat_rule(self.network.options.merge, self.thresholds)
        return fillers.with_fillers(document, examples[0].text, guesses, self.schema, is_repeat)
