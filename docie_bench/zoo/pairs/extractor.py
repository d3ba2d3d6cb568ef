"""The extractor around a pair classifier."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from msgspec.structs import replace
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Relation, Schema
from docie_bench.errors import DocieError
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.pairs.batch import collate
from docie_bench.zoo.pairs.codec import Example, PairCodec
from docie_bench.zoo.pairs.network import PairNetwork
from docie_bench.zoo.pairs.ranking import Ranked
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.tuning import choose_shift
from docie_bench.zoo.parts.windows import Window, cut_windows
from docie_bench.zoo.system import Omissions


class PairExtractor(EncoderExtractor[Example]):
    def __init__(self, network: PairNetwork, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(network, tokenizer)
        self.codec = PairCodec(tokenizer, self.schema, network.options.max_labels, self.as_read)

    @classmethod
    def create(cls, encoder: str, schema: Schema, options: Mapping[str, Any]) -> Self:
        extractor = super().create(encoder, schema, options)
        extractor.network.start_from_encoder(extractor.codec.marker_id)
        return extractor

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        are_placed = [
            all(any(m.span for m in d.entities[end].mentions) for end in (r.head, r.tail))
            for d in documents
            for r in d.relations or ()
        ]
        if are_placed and not any(are_placed):
            raise DocieError(
                "No relation of the training data joins two entities that have a position in the "
                "text, so the model cannot read any. Give the mentions their positions."
            )

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        return self.codec.encode(document, omissions)

    def relabel(self, config: Any) -> Any:
        network = self.network_class(config)
        fresh = {
            "classifier.weight": network.classifier.weight,
            "classifier.bias": network.classifier.bias,
        }
        network.load_state_dict(self.network.state_dict() | fresh)
        return network

    def cut(self, pieces: int) -> list[Window]:
        """Full windows, as ATLOP's code has them."""
        most = self.network.window - 2
        return cut_windows(pieces, most, overlap=most // 4, full=True)

    def is_empty(self, example: Example) -> bool:
        return not len(example.facts)

    def size(self, example: Example) -> int:
        pooling: int = self.network.pooling_tokens(len(example.markers), len(example.pairs))
        return self.tokens_read(len(example.pieces)) + pooling

    def weight(self, example: Example) -> int:
        return len(example.pairs)

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        windows = self.windows([example.pieces for example in examples])
        return collate(examples, windows, len(self.codec.labels) + 1)._asdict()

    def infer(self, examples: Sequence[Example]) -> list[Any]:
        return self.ranked(examples, self.network(**self.tensors(examples))["logits"])

    def ranked(self, examples: Sequence[Example], logits: Tensor) -> list[Ranked]:
        by_example = finite(logits).split([len(example.pairs) for example in examples])
        return [self.codec.rank(e.pairs, s) for e, s in zip(examples, by_example, strict=True)]

    @property
    def shift(self) -> float:
        return self.thresholds.get("shift", 0.0) if self.network.options.threshold == "dev" else 0.0

    def relations_in(self, example: Example, output: Any) -> list[Relation]:
        return self.codec.decode(output, self.shift, self.gives_candidates)

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        """A fact that several excerpts hold is taken from the one that is surest of it."""
        found = [
            example.source.in_whole(relation)
            for example, output in zip(examples, outputs, strict=True)
            for relation in self.relations_in(example, output)
        ]
        found.sort(key=lambda relation: relation.confidence or 0)
        order = {label: number for number, label in enumerate(self.codec.labels)}
        surest = {(r.head, r.tail, order[r.label]): r for r in found}
        return replace(document, relations=tuple(surest[key] for key in sorted(surest)))

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        """With threshold=dev, by how much a relation has to outscore the threshold class."""
        if self.network.options.threshold == "dev":
            choose_shift(self.thresholds, "shift", dev_score)
