"""SciREX-P's codec around its network. It trains on chunks, and predicts whole documents."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from msgspec.structs import replace
from scipy.special import expit
from torch import Tensor, nn

from docie_bench.documents import Document, Schema
from docie_bench.zoo.hardware import finite
from docie_bench.zoo.parts import bert_layers, tuning
from docie_bench.zoo.parts.assembly import for_other_tuples
from docie_bench.zoo.parts.batching import joined_rows, rows_of_runs
from docie_bench.zoo.parts.encoder import EncoderExtractor
from docie_bench.zoo.parts.worded import packed
from docie_bench.zoo.parts.words import Floats, Integers
from docie_bench.zoo.scirex_p import batch, decoding, tags
from docie_bench.zoo.scirex_p.batch import Chunk
from docie_bench.zoo.scirex_p.clustering import clusters_of
from docie_bench.zoo.scirex_p.gold import Gold, String, read_gold
from docie_bench.zoo.scirex_p.network import ScirexPNetwork
from docie_bench.zoo.system import Omissions

_THRESHOLDS = sorted(expit(np.arange(-14, 9) / 2).round(4).tolist(), key=lambda t: abs(t - 0.5))
_PAIRS_AT_ONCE, _LONGEST_PAIR = 256, 64


class Example(NamedTuple):
    chunks: list[Chunk]
    gold: Gold | None = None
    string_pairs: Sequence[tuple[String, String, bool]] = ()


class ScirexP(EncoderExtractor[Example]):
    network_class = ScirexPNetwork
    encoder_types = bert_layers.BERT_FAMILY

    @classmethod
    def create(cls, encoder: str, schema: Schema, options: Mapping[str, Any]) -> Self:
        extractor = super().create(encoder, schema, options)
        extractor.network.start_from_encoder()
        return extractor

    def relabel(self, config: Any) -> Any:
        network = super().relabel(config)
        network.start_from_encoder()
        return network

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        named = self.network.named_parameters()
        return [p for name, p in named if name.startswith(("encoder.", "pair_encoder."))]

    def for_schema(self, schema: Schema) -> Self | None:
        if adapted := for_other_tuples(self.schema, schema):
            self.schema = adapted
        return self if adapted else None

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        text, options = self.worded(document), self.network.options
        packs = packed(text.sentences(options.segment_words), options.segment_words)
        segments = [(sentences[0][0], sentences[-1][1]) for sentences in packs]
        firsts = range(0, len(segments), options.max_segments)
        chunks = [Chunk(text, segments[first : first + options.max_segments]) for first in firsts]
        if not document.is_labelled:
            return [Example(chunks)] if chunks else []
        gold = read_gold(document, text, segments, self.schema, omissions)
        return [Example([chunk], gold) for chunk in chunks]

    def vary(self, example: Example, random: Random) -> Example:
        if not (example.gold and self.network.options.coreference):
            return example
        return example._replace(
            string_pairs=example.gold.string_pairs(example.chunks[0].text, random)
        )

    def is_empty(self, example: Example) -> bool:
        return example.gold is not None and not len(example.chunks[0].holds(example.gold.mentions))

    def size(self, example: Example) -> int:
        return sum(len(chunk.text.ids(chunk.span)) for chunk in example.chunks)

    def weight(self, example: Example) -> int:
        return 1

    def _reading(self, chunks: Sequence[Chunk]) -> dict[str, Tensor]:
        segments = [(chunk.text, span) for chunk in chunks for span in chunk.segments]
        texts = [text.ids(span) for text, span in segments]
        firsts = [text.word_pieces[slice(*span), 0] for text, span in segments]
        longest = max(map(len, texts))
        rows, places = rows_of_runs([chunk.span[1] - chunk.span[0] for chunk in chunks])
        arrays = {
            "first_pieces": np.concatenate([f - f[0] + n * longest for n, f in enumerate(firsts)]),
            "chunks": rows,
            "chunk_places": places,
            "segments": rows_of_runs(list(map(len, firsts)))[0],
        }
        return self.windows(texts)._asdict() | joined_rows([arrays], {})

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        arrays = [self._targets(e.chunks[0], e.gold) for e in examples if e.gold]
        tensors = self._reading([e.chunks[0] for e in examples]) | joined_rows(
            arrays, batch.COUNTED_IN
        )
        if not self.network.options.coreference:
            return tensors
        rows = [(*pair, 1 / len(e.string_pairs)) for e in examples for pair in e.string_pairs]
        # A pair that counts for nothing still gives the second encoder a gradient.
        firsts, seconds, labels, weights = zip(
            *rows or [((0, ""), (0, ""), False, 0.0)], strict=True
        )
        targets = {
            "same_labels": torch.tensor(labels).float(),
            "same_weights": torch.tensor(weights),
        }
        return tensors | self._pair_inputs(firsts, seconds) | targets

    def _targets(self, chunk: Chunk, gold: Gold) -> dict[str, Any]:
        held, (start, end) = chunk.holds(gold.mentions), chunk.span
        mentions, owners = gold.mentions[held], [gold.entities[number] for number in held]
        clusters = [
            [np.flatnonzero([entity in found for found in owners]) for entity in entities]
            for entities in gold.clusters
        ]
        labels: dict[str, Sequence[object]] = {
            "salience": [bool(found) for found in owners],
            "tuple": [members in gold.tuples for members in product(*gold.clusters)],
        }
        arrays = batch.mention_arrays(chunk, mentions, len(clusters))
        arrays |= batch.tuple_arrays(chunk, mentions, clusters)
        arrays |= {f"{name}_labels": np.array(found, np.float32) for name, found in labels.items()}
        for name, terms in (*labels.items(), ("segment", chunk.segments)):
            arrays[f"{name}_weights"] = np.full(len(terms), 1 / max(1, len(terms)), np.float32)
        return arrays | {"tags": tags.tags_of(mentions - [start, start, 0], end - start)}

    def _pair_inputs(
        self, firsts: Sequence[String], seconds: Sequence[String]
    ) -> dict[str, Tensor]:
        labels = list(self.schema.labels)
        sides = ([f"{labels[kind]} {name}" for kind, name in side] for side in (firsts, seconds))
        inputs = self.tokenizer(
            *sides,
            padding=True,
            truncation=True,
            max_length=min(_LONGEST_PAIR, self.network.window),
            split_special_tokens=True,
            return_tensors="pt",
        )
        return {f"pair_{name}": tensor for name, tensor in inputs.items()}

    def infer(self, examples: Sequence[Example]) -> list[decoding.Found]:
        return [self._found(example.chunks) for example in examples]

    def _tagged(self, chunk: Chunk) -> tuple[Integers, Tensor, Floats]:
        """Its mentions, their vectors and their salience."""
        network, tensors = self.network, self.all_on_device(self._reading([chunk]))
        words, segments = network.word_states(tensors), tensors["segments"]
        paths = network.crf.viterbi(network.emissions(words, segments), segments >= 0)
        mentions = tags.mentions_in(np.concatenate(paths))
        mentions[:, :2] += chunk.span[0]
        tensors = self.all_on_device(batch.mention_arrays(chunk, mentions, len(self.schema.labels)))
        vectors = network.mention_vectors(words, tensors)
        salience = finite(network.salience_logits(vectors, tensors["features"])).sigmoid()
        return mentions, vectors, salience.numpy()

    def _found(self, chunks: list[Chunk]) -> decoding.Found:
        text, labels = chunks[0].text, list(self.schema.labels)
        by_chunk, vectors, salience = zip(*map(self._tagged, chunks), strict=True)
        mentions = np.concatenate(by_chunk)
        strings = [(kind, text.text_of((start, end))) for start, end, kind in mentions.tolist()]
        owners = self._clusters(strings)
        clusters = decoding.by_role(owners, mentions[:, 2], np.concatenate(salience), len(labels))

        kept = [role[: self.network.options.max_clusters] for role in clusters]
        best = np.zeros(list(map(len, kept)), dtype=np.float32)
        for chunk, own, states in zip(chunks, by_chunk, vectors, strict=True):
            held = chunk.holds(mentions)
            members = [[np.flatnonzero(np.isin(held, c.members)) for c in role] for role in kept]
            tensors = self.all_on_device(batch.tuple_arrays(chunk, own, members))
            chances = finite(self.network.tuple_logits(states, tensors)).sigmoid().numpy()
            best = np.maximum(best, chances.reshape(best.shape))
        named = [text.mention((start, end), labels[kind]) for start, end, kind in mentions.tolist()]
        return decoding.Found(named, clusters, best)

    def _clusters(self, strings: list[String]) -> Integers:
        """A cluster's number for each mention. Each distinct pair of strings is scored once."""
        keys: list[Any] = strings if self.network.options.coreference else [s[1] for s in strings]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        string_of, distinct = (
            np.array([numbers[key] for key in keys], dtype=np.int64),
            list(numbers),
        )
        if not (self.network.options.coreference and strings):
            return string_of
        kinds, names = (np.array(column) for column in zip(*distinct, strict=True))
        pairs = np.argwhere(np.triu((kinds == kinds[:, None]) | (names == names[:, None]), 1))
        distances = 1 - np.eye(len(distinct), dtype=np.float32)
        for first in range(0, len(pairs), _PAIRS_AT_ONCE):
            rows, columns = pairs[first : first + _PAIRS_AT_ONCE].T
            inputs = self._pair_inputs(*([distinct[n] for n in side] for side in (rows, columns)))
            apart = (
                (-finite(self.network.same_logits(self.all_on_device(inputs)))).sigmoid().numpy()
            )
            distances[rows, columns] = distances[columns, rows] = apart
        return clusters_of(distances, np.bincount(string_of))[string_of]

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        """End to end: salience with every tuple kept, and then the relations."""
        self.thresholds = {"relation": min(_THRESHOLDS)}
        for name in ("salience", "relation"):
            tuning.choose_among(self.thresholds, name, _THRESHOLDS, dev_score)

    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        if not examples:
            return replace(document, templates=())
        return decoding.decode(document, outputs[0], self.schema, self.thresholds, omissions)
