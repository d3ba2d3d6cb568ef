"""DREEAM (Ma et al. 2023): ATLOP with its attention supervised by the evidence sentences.

In and out are ATLOP's. It adds no parameter, but three things:
- Evidence loss: KL(v || p), where p, (entity pairs, sentences), sums the context weights q over
  each sentence, and v is the gold evidence. In self-training it is KL(the teacher's q || q).
- Predicted evidence: the sentences with p > 0.2.
- Inference fusion: each set of evidence is read again as a pseudo-document, and a relation's two
  margins are added.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from torch import Tensor

from docie_bench.documents import Document, Relation
from docie_bench.errors import DocieError
from docie_bench.zoo.extractor import Extractor, ExtractorConfig
from docie_bench.zoo.harness import infer_in_batches, move_to
from docie_bench.zoo.pairs import atlop
from docie_bench.zoo.pairs.base import PairExtractor
from docie_bench.zoo.pairs.codec import PairBatch, PairExample
from docie_bench.zoo.pairs.excerpts import Excerpt, Excerpts
from docie_bench.zoo.pairs.specs import DreeamOptions
from docie_bench.zoo.parts.batching import Floats, Integers, pad, unpack
from docie_bench.zoo.parts.entity_pairs import PairScores, unordered_pairs
from docie_bench.zoo.parts.thresholds import tune_shift
from docie_bench.zoo.system import Omissions

Evidence = Mapping[tuple[int, int], tuple[int, ...]]
"""The sentences of each entity pair that has any."""

_EVIDENCE_THRESHOLD = 0.2
_FUSION_THRESHOLDS = sorted(map(float, range(-16, 7)), key=abs)
_ONE_PASS_PENALTY = 10.0  # what a margin loses where the other pass has none
_MIN_MARGIN = 1e-3
_TINY = 1e-30


def context_weights(attention: Tensor, entity_pairs: Tensor) -> Tensor:
    """q: (documents, entity pairs, length), summing to 1 over the text."""
    chunks = [weights for _, weights in atlop.pair_attention(attention, entity_pairs)]
    return _normalized(torch.cat(chunks, dim=2))


def sentence_weights(
    attention: Tensor, entity_pairs: Tensor, sentence_of: Tensor, count: int
) -> Tensor:
    """p: (documents, entity pairs, sentences). `sentence_of` counts from 1; 0 is no sentence."""
    sums = attention.new_zeros(*entity_pairs.shape[:2], count + 1)
    for chunk, weights in atlop.pair_attention(attention, entity_pairs):
        sums = sums.scatter_add(2, sentence_of[:, None, chunk].expand_as(weights), weights)
    return _normalized(sums)[..., 1:]


def _normalized(weights: Tensor) -> Tensor:
    return weights / weights.sum(dim=2, keepdim=True).clamp_min(atlop.EPSILON)


def _kl_divergence(targets: Tensor, weights: Tensor) -> Tensor:
    return (targets.xlogy(targets) - targets * weights.clamp_min(_TINY).log()).sum()


class DreeamConfig(ExtractorConfig):
    model_type = "docie-dreeam"


class DreeamNetwork(atlop.AtlopNetwork):
    config_class = DreeamConfig
    options_class = DreeamOptions
    options: DreeamOptions

    def layer_mix(self) -> Tensor:
        return self.mean_of_last(self.options.layers)

    def forward(self, **tensors: Tensor) -> dict[str, Any]:
        """Takes the fields of a `PairBatch`, and these. Also gives p, as "sentence_weights".

        sentence_of: (documents, length). evidence: v, (pairs with evidence, sentences).
        evidence_pair_ids: the `pair_ids` of those. related_pairs: what their loss is divided by.
        teacher_weights: a teacher's q, which takes the place of the evidence.
        """
        batch = unpack(PairBatch, tensors)
        tokens, attention = self.states_and_attention(batch)
        entities = atlop.pool_mentions(tokens, batch.mentions)
        contexts = atlop.pool_contexts(tokens, attention, batch.entity_pairs)
        outputs = self.classify(batch, entities, contexts)
        if "teacher_weights" in tensors:
            both = tensors["teacher_weights"], context_weights(attention, batch.entity_pairs)
            loss = _kl_divergence(*(q.flatten(0, 1)[batch.pair_ids] for q in both))
            outputs["loss"] += self.options.evidence_weight * loss / len(batch.pair_ids)
            return outputs
        v = tensors["evidence"]
        p = sentence_weights(attention, batch.entity_pairs, tensors["sentence_of"], v.shape[1])
        if self.training:
            loss = _kl_divergence(v, p.flatten(0, 1)[tensors["evidence_pair_ids"]])
            outputs["loss"] += self.options.evidence_weight * loss / tensors["related_pairs"]
        return outputs | {"sentence_weights": p}


class Fused(NamedTuple):
    scores: PairScores
    in_both: NDArray[np.bool_]
    """Both passes predict the relation, which is then kept at any threshold."""

    def at(self, threshold: float) -> PairScores:
        margins = self.scores.margins - threshold
        margins = np.where(self.in_both, margins.clip(min=_MIN_MARGIN), margins)
        return self.scores._replace(margins=margins)


def pseudo_documents(document: Document, evidence: Evidence) -> Iterator[Excerpt]:
    """One for each distinct set of evidence, with the first sentence of an entity that it lacks."""
    excerpts = Excerpts(document)
    sentences = dict[int, set[int]]()
    for (start, _), entity in excerpts.mentions:
        sentences.setdefault(entity, set()).add(excerpts.sentence_at(start))
    sets = (
        frozenset(cited).union(min(sentences[e]) for e in ends if sentences[e].isdisjoint(cited))
        for ends, cited in evidence.items()
    )
    return map(excerpts.of_sentences, dict.fromkeys(sets))


def _rows_in(pairs: Integers, excerpt: Excerpt, excerpt_pairs: Integers) -> Integers:
    """For each pair of an excerpt, its row in the whole document's sorted `pairs`, or -1."""
    size = max(int(pairs.max()), excerpt.entities[-1]) + 1
    codes = pairs @ [size, 1]
    wanted = np.asarray(excerpt.entities)[excerpt_pairs] @ [size, 1]
    return np.where(np.isin(wanted, codes), codes.searchsorted(wanted), -1)


def _as_in(whole: PairExample, part: PairExample) -> PairExample:
    """A pseudo-document with the pairs that its document kept, and with their first logits."""
    if whole.first_logits is None:
        return part
    rows = _rows_in(whole.pairs, part.source, part.pairs)
    return part._replace(first_logits=whole.first_logits[rows]).only(rows >= 0)


def fuse(
    whole: PairScores, parts: Iterable[tuple[Excerpt, PairScores]], labels: int, shift: float
) -> Fused:
    """Add to each margin in the whole document the relation's best margin in the excerpts."""
    # With a spare last row, for the pairs that the whole document does not have.
    first, second = np.full((2, len(whole.pairs) + 1, labels), -np.inf, dtype=np.float32)
    np.put_along_axis(first[:-1], whole.labels, whole.margins - shift, axis=1)
    for excerpt, scores in parts:
        rows = _rows_in(whole.pairs, excerpt, scores.pairs)
        np.maximum.at(second, (rows[:, None], scores.labels), scores.margins - shift)
    lower, higher = np.minimum(first, second)[:-1], np.maximum(first, second)[:-1]
    sums = higher + np.where(np.isfinite(lower), lower, np.float32(-_ONE_PASS_PENALTY))
    best = np.argsort(-sums, axis=1, kind="stable")[:, : whole.labels.shape[1]]
    kept = whole._replace(labels=best, margins=np.take_along_axis(sums, best, axis=1))
    return Fused(kept, np.take_along_axis(lower > 0, best, axis=1))


class DreeamOutput(NamedTuple):
    logits: Tensor
    evidence: Evidence
    fused: Fused | None = None


def _predicted_evidence(example: PairExample, weights: Floats) -> Evidence:
    entity_pairs = unordered_pairs(example.pairs)[0].tolist()
    evidence: dict[tuple[int, int], tuple[int, ...]] = {}
    for row, sentence in np.argwhere(weights[: len(entity_pairs)] > _EVIDENCE_THRESHOLD).tolist():
        ends = tuple(entity_pairs[row])
        evidence[ends] = (*evidence.get(ends, ()), sentence)
    return evidence


class Dreeam(PairExtractor):
    network_class = DreeamNetwork

    def __init__(self, network: Any, tokenizer: Any) -> None:
        super().__init__(network, tokenizer)
        self.codec.keeps_sentences = True
        self._fuses: bool = self.options.fusion
        if not self._fuses and "cut" in self.thresholds:
            self.calibration = None  # which was fitted to the fused margins
        self._related_share = 1.0
        self._teacher: Any = None

    def learn_from(self, teacher: Extractor[Any]) -> None:
        is_alike = teacher.tokenizer.get_vocab() == self.tokenizer.get_vocab()
        if not is_alike or teacher.network.window < self.network.window:
            raise DocieError(
                "The teacher has another vocabulary, or a shorter window, than this model. "
                "Give both the same --encoder and window."
            )
        self._teacher = move_to(teacher, self.hardware).network

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        super().study(documents, omissions)
        if not self._teacher and not any(r.evidence for d in documents for r in d.relations or ()):
            omissions["document(s) taught no evidence, as the data marks none"] += len(documents)

    def begin_training(self, examples: Sequence[PairExample]) -> None:
        """Epochs are compared without fusion, which costs several times a single pass."""
        super().begin_training(examples)
        related = sum(len(np.unique(example.facts[:, 0])) for example in examples)
        self._related_share = max(1, related) / max(1, sum(map(self.weight, examples)))
        self._fuses = False
        self.thresholds = {}

    def collate(self, examples: Sequence[PairExample]) -> dict[str, Tensor]:
        tensors = super().collate(examples)
        count = max(len(e.sentence_starts) for e in examples)
        numbers = [
            np.r_[0, np.searchsorted(e.sentence_starts, range(len(e.subwords)), "right")]
            for e in examples
        ]
        cited = np.concatenate([self._evidence_counts(example, count) for example in examples])
        rows = np.flatnonzero(cited.any(axis=1))
        return tensors | {
            "sentence_of": torch.from_numpy(pad(numbers, tensors["window_counts"].shape[1])),
            "evidence": torch.from_numpy(cited[rows] / cited[rows].sum(axis=1, keepdims=True)),
            "evidence_pair_ids": tensors["pair_ids"][rows],
            "related_pairs": torch.tensor(self._related_share * len(cited)),
        }

    def _evidence_counts(self, example: PairExample, sentences: int) -> Any:
        """(pairs, sentences): how many of the pair's facts cite each."""
        counts = np.zeros((len(example.pairs), sentences), dtype=np.float32)
        related = {tuple(example.pairs[row].tolist()): row for row in example.facts[:, 0]}
        for r in example.source.document.relations or ():
            orders = [(r.head, r.tail), (r.tail, r.head)][: 1 if self.schema.directed else 2]
            for row in (related[ends] for ends in orders if ends in related):
                counts[row, sorted(set(r.evidence))] += 1
        return counts

    def tensors(self, examples: Sequence[PairExample]) -> dict[str, Tensor]:
        tensors = super().tensors(examples)
        if self._teacher and self.network.training:
            batch = unpack(PairBatch, tensors)
            with torch.no_grad(), self.hardware.autocast():
                _, attention = self._teacher.states_and_attention(batch)
                tensors["teacher_weights"] = context_weights(attention, batch.entity_pairs)
        return tensors

    def infer(self, examples: Sequence[PairExample]) -> list[DreeamOutput]:
        outputs = self._single_pass(examples)
        return list(map(self._with_fusion, examples, outputs)) if self._fuses else outputs

    def _single_pass(self, examples: Sequence[PairExample]) -> list[DreeamOutput]:
        outputs = self.network(**self.tensors(examples))
        logits = self.by_example(examples, outputs["logits"])
        evidence = map(_predicted_evidence, examples, outputs["sentence_weights"].cpu().numpy())
        return list(map(DreeamOutput, logits, evidence))

    def _with_fusion(self, example: PairExample, output: DreeamOutput) -> DreeamOutput:
        document = example.source.document
        excerpts = pseudo_documents(document, output.evidence)
        encoded = (self.codec.example(excerpt, None, Counter()) for excerpt in excerpts)
        short = [part for part in (_as_in(example, e) for e in encoded) if len(part.pairs)]
        second = infer_in_batches(self, self._single_pass, short, [document.id] * len(short))
        parts = (
            (part.source, self.top_relations(part, found.logits))
            for part, found in zip(short, second, strict=True)
        )
        whole = self.top_relations(example, output.logits)
        return output._replace(fused=fuse(whole, parts, len(self.codec.labels), self.shift))

    def calibrate_search(self, dev_score: Callable[..., float]) -> None:
        if self._fuses:
            self.thresholds["cut"] = 0.0
            dev_score()
            tune_shift(self.thresholds, "cut", lambda: dev_score(infer=False), _FUSION_THRESHOLDS)

    def relations_in(self, example: PairExample, output: DreeamOutput) -> list[Relation]:
        if output.fused is None:
            relations = super().relations_in(example, output.logits)
        elif "cut" in self.thresholds:
            scores = output.fused.at(self.thresholds["cut"])
            relations = self.codec.decode(scores, 0, self.gives_candidates)
        else:
            raise DocieError(
                "This model has no threshold for fusion: only a run with fusion=true tunes one, at "
                "its end. Use --set fusion=false."
            )
        cited = (output.evidence.get((min(r.head, r.tail), max(r.head, r.tail))) for r in relations)
        return [replace(r, evidence=found or ()) for r, found in zip(relations, cited, strict=True)]
