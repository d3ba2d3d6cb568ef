"""GADePo (Coman et al. 2024): tokens that pool entities and pairs, steered by graph edges."""

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig
from transformers import initialization as init

from docie_bench.documents import Document
from docie_bench.zoo.extractor import ExtractorConfig, Omissions
from docie_bench.zoo.pairs.batch import Batch
from docie_bench.zoo.pairs.codec import Example
from docie_bench.zoo.pairs.extractor import PairExtractor
from docie_bench.zoo.pairs.graph_attention import EDGE_TYPES, Graph
from docie_bench.zoo.pairs.network import PairNetwork
from docie_bench.zoo.pairs.specs import GadepoOptions
from docie_bench.zoo.parts import bert_layers, kernels


class GadepoConfig(ExtractorConfig):
    model_type = "docie-gadepo"


class GraphParameters(nn.Module):
    def __init__(self, layers: int, hidden: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(2, hidden))  # <ent>, <pent>
        self.edges = nn.Parameter(torch.empty(layers, len(EDGE_TYPES), hidden))
        self.norm = nn.LayerNorm(hidden)

    def gains(self) -> Tensor:
        gains: Tensor = self.norm(self.edges)
        return gains  # (layers, edge types, hidden)


class GadepoNetwork(PairNetwork):
    config_class = GadepoConfig
    options_class = GadepoOptions
    options: GadepoOptions

    def add_pooling(self, encoder_config: PreTrainedConfig) -> None:
        self.graph = GraphParameters(encoder_config.num_hidden_layers, encoder_config.hidden_size)

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, GraphParameters):
            init.normal_(module.tokens, std=0.02)
            init.normal_(module.edges, std=0.02)

    @torch.no_grad()
    def start_from_encoder(self, marker_id: int) -> None:
        self.graph.tokens.add_(self.encoder.embeddings.word_embeddings.weight[marker_id])
        if self.options.initial_gains == "one":
            # Not exactly 1: with a scale of 0 the edge embeddings would get no gradient.
            self.graph.norm.weight.fill_(0.1)
            self.graph.norm.bias.fill_(1.0)

    def pooling_tokens(self, entities: int, pairs: int) -> int:
        return entities + (pairs // 2 if self.options.pair_context else 0)

    def pool(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        documents, options = len(batch.mentions), self.options
        is_cpu = kernels.on_cpu(batch.input_ids)
        parts = [batch.alone(document) for document in range(documents)] if is_cpu else [batch]
        text = bert_layers.embed(self.encoder, [part.input_ids for part in parts])
        dtype = kernels.compute_dtype(text)
        graphs = [Graph(part, options.pair_context, options.edge_bias, dtype) for part in parts]

        states = self._with_pooling_tokens(text, graphs)
        *layers, last = self.encoder.encoder.layer
        run = kernels.recomputing(_run_layer, options.gradient_checkpointing)
        gains = self.graph.gains().to(dtype).unbind()
        for layer, layer_gains in zip(layers, gains, strict=False):
            states = run(layer, graphs, states, states, layer_gains)
        # Nothing reads the text's rows after the last layer.
        by_graph = zip(graphs, kernels.parted(states, [g.rows for g in graphs]), strict=True)
        pools = kernels.joined([rows[graph.text_rows :] for graph, rows in by_graph])
        pools = run(last, graphs, states, pools, gains[-1])

        entities, contexts = [], []
        for graph, rows in zip(graphs, pools.split([g.pool_rows for g in graphs]), strict=True):
            tokens = rows.unflatten(0, (-1, len(graph.is_pair_token)))
            entities.append(_padded(tokens[:, : graph.entities], batch.mentions.shape[1]))
            contexts.append(_padded(tokens[:, graph.entities :], batch.links.shape[1]))
        return kernels.joined(entities), kernels.joined(contexts) if options.pair_context else None

    def _with_pooling_tokens(self, text: Tensor, graphs: list[Graph]) -> Tensor:
        embeddings = self.encoder.embeddings
        tokens = self.graph.tokens + embeddings.token_type_embeddings.weight[0]
        tokens, rows = embeddings.LayerNorm(tokens), []
        for graph, text_rows in zip(graphs, text.split([g.text_rows for g in graphs]), strict=True):
            pools = tokens.index_select(0, graph.pool_kinds)
            rows += [text_rows, kernels.dropout(pools, self.options.dropout * self.training)]
        return torch.cat(rows)


def _run_layer(
    layer: nn.Module, graphs: list[Graph], states: Tensor, asking: Tensor, gains: Tensor
) -> Tensor:
    """The new states of the rows in `asking`: all, or the pooling tokens."""
    sizes = [graph.rows for graph in graphs]
    if len(asking) == len(states):
        query, key, value = bert_layers.project(layer, states, "query", "key", "value")
        queries = kernels.parted(query, sizes)
    else:
        key, value = bert_layers.project(layer, states, "key", "value")
        (query,) = bert_layers.project(layer, asking, "query")
        queries = kernels.parted(query, [graph.pool_rows for graph in graphs])
    keys, values = kernels.parted(key, sizes), kernels.parted(value, sizes)
    by_graph = zip(graphs, queries, keys, values, strict=True)
    attended = [graph.attend(layer, q, k, v, gains) for graph, q, k, v in by_graph]
    return bert_layers.finish(layer, kernels.joined(attended), asking)


def _padded(tokens: Tensor, slots: int) -> Tensor:
    return nn.functional.pad(tokens, (0, 0, 0, slots - tokens.shape[1]))


class Gadepo(PairExtractor):
    network_class = GadepoNetwork
    encoder_types = bert_layers.BERT_FAMILY

    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        """Attention grows with the fourth power of the entities, so very many pairs take turns."""
        options, examples = self.network.options, super().encode(document, omissions)
        if not options.pair_context:
            return examples
        groups = [group for e in examples for group in e.in_groups(options.max_pair_tokens)]
        omissions["documents whose pairs were scored in groups (max_pair_tokens)"] += len(
            groups
        ) > len(examples)
        return groups


AutoConfig.register(GadepoConfig.model_type, GadepoConfig)
AutoModel.register(GadepoConfig, GadepoNetwork)
