"""DREEAM's codec: evidence as targets, as predictions, and as input to a second pass."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Relation
from docie_bench.errors import DocieError
from docie_bench.zoo.extractor import Extractor, Prepared
from docie_bench.zoo.pairs import fusion
from docie_bench.zoo.pairs.batch import Batch
from docie_bench.zoo.pairs.codec import Example
from docie_bench.zoo.pairs.dreeam import DreeamNetwork, context_weights
from docie_bench.zoo.pairs.extractor import PairExtractor
from docie_bench.zoo.pairs.ranking import Ranked
from docie_bench.zoo.parts.batching import pad
from docie_bench.zoo.parts.tuning import choose_shift
from docie_bench.zoo.system import Omissions

_CITED = 0.2  # of a pair's attention, on one sentence


class Found(NamedTuple):
    ranked: Ranked
    citations: fusion.Citations
    fused: fusion.Fused | None = None


class Dreeam(PairExtractor):
    network_class = DreeamNetwork

    def __init__(self, network: DreeamNetwork, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(network, tokenizer)
        self.codec.keeps_sentences = True
        self._fuses, self._related_share = network.options.fusion, 1.0
        self._teacher: Any = None

    def learn_from(self, teacher: Extractor[Any]) -> None:
        is_alike = teacher.tokenizer.get_vocab() == self.tokenizer.get_vocab()
        if not is_alike or teacher.network.window < self.network.window:
            raise DocieError(
                "The teacher reads other pieces, or shorter windows, than this model. "
                "Give both the same --encoder and window."
            )
        self._teacher = teacher.use(self.hardware).network

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        if not self._teacher and not any(r.evidence for d in documents for r in d.relations or ()):
            omissions["documents with no evidence to learn, as none has any"] += len(documents)

    def begin_training(self, examples: Sequence[Example]) -> None:
        """Epochs are compared without fusion, which costs several times a first pass."""
        related = sum(len(np.unique(example.facts[:, 0])) for example in examples)
        self._related_share = max(1, related) / max(1, sum(map(self.weight, examples)))
        self._fuses, self.thresholds = False, {}

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        tensors, count = super().collate(examples), max(len(e.sentence_starts) for e in examples)
        numbers = [
            np.r_[0, np.searchsorted(e.sentence_starts, range(len(e.pieces)), "right")]
            for e in examples
        ]
        cited = np.concatenate([self._citing_facts(example, count) for example in examples])
        rows = np.flatnonzero(cited.any(axis=1))
        return tensors | {
            "sentence_of": torch.from_numpy(pad(numbers, tensors["copies"].shape[1])),
            "evidence": torch.from_numpy(cited[rows] / cited[rows].sum(axis=1, keepdims=True)),
            "cited_links": tensors["pair_links"][rows],
            "related_pairs": torch.tensor(self._related_share * len(cited)),
        }

    def _citing_facts(self, example: Example, sentences: int) -> Any:
        """(pairs, sentences): how many of the pair's facts cite each."""
        counts = np.zeros((len(example.pairs), sentences), dtype=np.float32)
        related = {tuple(example.pairs[row].tolist()): row for row in example.facts[:, 0]}
        for r in example.source.document.relations or ():
            orders = [(r.head, r.tail), (r.tail, r.head)][: 1 if self.schema.directed else 2]
            for row in (related[ends] for ends in orders if ends in related):
                counts[row, sorted(set(r.evidence))] += 1
        return counts

    def tensors(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        tensors = super().tensors(examples)
        if self._teacher and self.network.training:
            batch = Batch(*(tensors[name] for name in Batch._fields))
            with torch.no_grad(), self.hardware.autocast():
                tensors["taught"] = context_weights(self._teacher.attention_of(batch), batch.links)
        return tensors

    def infer(self, examples: Sequence[Example]) -> list[Found]:
        outputs, found = self.network(**self.tensors(examples)), []
        every = examples, self.ranked(examples, outputs["logits"]), outputs["shares"].cpu().numpy()
        for example, ranked, shares in zip(*every, strict=True):
            links, citations = example.links()[0].tolist(), dict[Any, tuple[int, ...]]()
            for link, sentence in np.argwhere(shares[: len(links)] > _CITED).tolist():
                ends = tuple(links[link])
                citations[ends] = (*citations.get(ends, ()), sentence)
            found.append(Found(ranked, citations))
        return found

    def outputs(self, prepared: Prepared[Example], progress: bool = False) -> list[list[Any]]:
        outputs = super().outputs(prepared, progress)
        for (_, examples), found in zip(prepared, outputs, strict=True):
            found[:] = map(self._fused, examples, found) if self._fuses else found
        return outputs

    def _fused(self, example: Example, found: Found) -> Found:
        document = example.source.document
        excerpts = fusion.cited_excerpts(document, found.citations)
        short = [
            e for part in excerpts if len((e := self.codec.example(part, None, Counter())).pairs)
        ]
        (second,) = super().outputs([(document, short)])
        parts = ((e.source, output.ranked) for e, output in zip(short, second, strict=True))
        fused = fusion.fuse(found.ranked, parts, len(self.codec.labels), self.shift)
        return found._replace(fused=fused)

    def calibrate_search(self, dev_score: Callable[..., float]) -> None:
        if self._fuses:
            self.thresholds["cut"] = 0.0
            dev_score()
            choose_shift(self.thresholds, "cut", lambda: dev_score(infer=False), fusion.CUTS)

    def relations_in(self, example: Example, output: Found) -> list[Relation]:
        if output.fused is None:
            relations = super().relations_in(example, output.ranked)
        elif "cut" in self.thresholds:
            ranked = output.fused.at(self.thresholds["cut"])
            relations = self.codec.decode(ranked, 0, self.gives_candidates)
        else:
            raise DocieError(
                "This model has chosen no cut for fusion, which a run with fusion=true does at "
                "its end. Use --set fusion=false."
            )
        cited = (
            output.citations.get((min(r.head, r.tail), max(r.head, r.tail))) for r in relations
        )
        return [replace(r, evidence=found or ()) for r, found in zip(relations, cited, strict=True)]
