"""The extractor of `spans` for role fillers, templates and tuples."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np
from torch import Tensor

from docie_bench.documents import Document, Schema
from docie_bench.errors import DocieError
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.thresholds import tune
from docie_bench.zoo.parts.tokenization import Words
from docie_bench.zoo.spans import decoding
from docie_bench.zoo.spans.batch import SpansExample, SpansGold, collate_spans, spans_gold
from docie_bench.zoo.spans.network import SpansNetwork
from docie_bench.zoo.system import Omissions


class SpansExtractor(EncoderExtractor[SpansExample]):
    network_class = SpansNetwork
    window_overlap = 1 / 8
    finds_any_tuples = True

    def __init__(self, network: Any, tokenizer: Any) -> None:
        super().__init__(network, tokenizer)
        self.lexicon = network.lexicon()
        task, grouping = self.task, self.options.grouping
        if task.gives_triggers if grouping == "pairs" else not task.has_template_types:
            raise DocieError(
                f"grouping={grouping} cannot do {task.description}. Leave out that setting, or "
                "the model in --from that has it."
            )

    @property
    def span_schema(self) -> Schema:
        """With the roles that spans are scored for."""
        return self.schema

    def targets(self, document: Document, words: Words, omissions: Omissions) -> SpansGold:
        return spans_gold(document, words, self.options.max_words, self.span_schema, omissions)

    def relabel(self, config: Any) -> Any:
        """With the same roles, only what concerns template types is new. It is last in a layer."""
        network = super().relabel(config)
        if config.labels == self.network.config.labels:
            trained = self.network.state_dict()
            for name, new in network.state_dict().items():
                shared = tuple(map(slice, np.minimum(trained[name].shape, new.shape)))
                new[shared] = trained[name][shared]
        return network

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        widths, labelled = self.options.max_words, []
        for document in documents if self.options.lexicon else ():
            words = Words(document.text)
            labels = self.targets(document, words, Omissions()).lexicon_labels
            if labels is not None:
                labelled.append((words.string_keys(widths), labels))
        self.lexicon = Lexicon.fit(labelled, len(self.span_schema.labels))
        self.network.set_lexicon(self.lexicon)

    def encode(self, document: Document, omissions: Omissions) -> list[SpansExample]:
        text = self.tokenize(document)
        gold = self.targets(document, text.words, omissions) if document.is_labelled else None
        return [SpansExample(text, gold, np.arange(len(text)))] if len(text) else []

    def is_empty(self, example: SpansExample) -> bool:
        gold = example.gold
        return gold is not None and not (gold.types.any() or len(gold.mentions))

    def vary(self, example: SpansExample, random: Random) -> SpansExample:
        max_words = self.options.training_words
        return example.subsample(max_words, random) if max_words else example

    def size(self, example: SpansExample) -> int:
        words = kept = len(example.text)
        if example.gold is not None:
            kept = min(words, self.options.training_words or words)
        return self.tokens_read(len(example.text.subwords.ids) * kept // words)

    def collate(self, examples: Sequence[SpansExample]) -> dict[str, Tensor]:
        batch = collate_spans(examples, self.lexicon, self.options.max_words, self.span_schema)
        texts = [example.kept_subwords()[0].tolist() for example in examples]
        return self.windows(texts)._asdict() | batch._asdict()

    def infer(self, examples: Sequence[SpansExample]) -> list[decoding.CandidateProbs]:
        tensors = self.tensors(examples)
        outputs = self.network(**tensors)
        finite(outputs["candidates"].logits)
        return decoding.candidate_probs(**outputs, string_of=tensors["string_of"])

    def decode(
        self, document: Document, examples: list[Any], outputs: list[Any], omissions: Omissions
    ) -> Document:
        text = examples[0].text
        probs = outputs[0]
        limit = self.options.candidates
        thresholds = decoding.DEFAULT_THRESHOLDS | self.thresholds
        if self.gives_candidates:
            thresholds |= decoding.CANDIDATE_THRESHOLDS
        if probs.roles[limit - 1 :].max(initial=0) > 0.5:
            omissions[f"document(s) may have more fillers than `candidates` ({limit}) allows"] += 1
        return decoding.decode_templates(document, text, probs, self.schema, thresholds, omissions)

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        self.thresholds = {}
        for name in decoding.template_filler(self.schema)[1]:
            tune(self.thresholds, name, decoding.threshold_grid(name), dev_score, smooth=True)
