"""The codec of `spans` around its network."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Schema
from docie_bench.zoo.extractor import Omissions
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.parts.assembly import for_other_tuples
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.pieces import Pieces
from docie_bench.zoo.parts.windows import Window, cut_windows
from docie_bench.zoo.parts.words import Words
from docie_bench.zoo.spans import decoding
from docie_bench.zoo.spans.batch import Example, collate
from docie_bench.zoo.spans.gold import read_gold
from docie_bench.zoo.spans.grouping import Chances
from docie_bench.zoo.spans.lexicon import Lexicon
from docie_bench.zoo.spans.network import SpansNetwork


class SpansExtractor(EncoderExtractor[Example]):
    network_class = SpansNetwork

    def __init__(self, network: SpansNetwork, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(network, tokenizer)
        self.options, self.lexicon = network.options, network.lexicon()

    def cut(self, pieces: int) -> list[Window]:
        most = self.network.window - 2
        return cut_windows(pieces, most, overlap=most // 8)

    def relabel(self, config: Any) -> Any:
        """With the same roles, only what concerns template types is new. It is last in a layer."""
        network = super().relabel(config)
        if config.labels == self.network.config.labels:
            trained = self.network.state_dict()
            for name, new in network.state_dict().items():
                old = trained[name]
                shared = tuple(
                    slice(min(sizes)) for sizes in zip(old.shape, new.shape, strict=True)
                )
                new[shared] = old[shared]
        return network

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        studied = []
        for document in documents if self.options.lexicon else ():
            words = Words(document.text)
            keys = words.string_keys(self.options.max_words)
            studied.append((keys, read_gold(document, words, keys, self.schema, Omissions())))
        self.lexicon = Lexicon.of(studied, len(self.schema.labels))
        self.network.keep(self.lexicon)

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        pieces = Pieces(document, self.tokenizer, as_read=self.as_read)
        words, gold = Words(pieces.read), None
        if document.is_labelled:
            keys = words.string_keys(self.options.max_words)
            gold = read_gold(document, words, keys, self.schema, omissions)
        is_readable = pieces.ids and len(words)
        return [Example(pieces, words, gold, np.arange(len(words)))] if is_readable else []

    def is_empty(self, example: Example) -> bool:
        return example.gold is not None and not (
            example.gold.types.any() or len(example.gold.mentions)
        )

    def vary(self, example: Example, random: Random) -> Example:
        most = self.options.training_words
        return example.in_part(most, random) if most else example

    def size(self, example: Example) -> int:
        read = len(example.words)
        if example.gold is not None:
            read = min(read, self.options.training_words or read)
        return self.tokens_read(len(example.pieces.ids) * read // len(example.words))

    def weight(self, example: Example) -> int:
        return 1

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        types = len(self.schema.template_types)
        batch = collate(examples, self.lexicon, self.options.max_words, types)
        texts = [example.piece_ids()[0].tolist() for example in examples]
        return self.windows(texts)._asdict() | batch._asdict()

    def infer(self, examples: Sequence[Example]) -> list[Chances]:
        tensors = self.tensors(examples)
        outputs = self.network(**tensors)
        finite(outputs["candidates"].logits)
        return decoding.chances_of(outputs["spans"], outputs["candidates"], tensors["string_of"])

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        if not examples:
            return replace(document, templates=())
        thresholds = decoding.USUAL_THRESHOLDS | self.thresholds
        if self.gives_candidates:
            thresholds |= decoding.CANDIDATE_THRESHOLDS
        last = outputs[0].roles[self.options.candidates - 1 :].max(initial=0)
        omissions["documents that may have more fillers than `candidates`"] += int(last > 0.5)
        return decoding.decode(
            document, examples[0], outputs[0], self.schema, thresholds, omissions
        )

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        """One threshold at a time. A value is judged with its neighbours, since dev is noisy."""
        self.thresholds = {}
        for name, values in decoding.threshold_choices(self.schema).items():
            scores = []
            for value in values:
                self.thresholds[name] = value
                scores.append(dev_score())
            smooth = np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid")
            usual = decoding.USUAL_THRESHOLDS[name]
            ranks = [
                (score, -abs(value - usual)) for score, value in zip(smooth, values, strict=True)
            ]
            self.thresholds[name] = values[ranks.index(max(ranks))]

    def for_schema(self, schema: Schema) -> Self | None:
        if adapted := for_other_tuples(self.schema, schema):
            self.schema = adapted
        return self if adapted else None
