"""Encoders small enough to train in a test, with tokenizers learned from the demo's text."""

import torch
import transformers

import docie_bench
from docie_bench.adapters import DATASETS
from docie_bench.training.recipe import make_recipe
from docie_bench.zoo import MODELS

_TOKENIZERS = {
    "bert": "BertTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}
_SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "max_position_embeddings": 130,
    "initializer_range": 0.2,
}
SMALL_HEAD = {"classifier_width": 32, "block_size": 8}


class Encoders(dict):
    def __init__(self, root):
        self.root = root

    def __missing__(self, kind):
        texts = [document.text + " *" for document in docie_bench.load("demo", "train")]
        blank = getattr(transformers, _TOKENIZERS[kind])()
        tokenizer = blank.train_new_from_iterator(texts, 700, show_progress=False)
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **_SIZES
        )
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(self.root / kind)
        tokenizer.save_pretrained(self.root / kind)
        self[kind] = str(self.root / kind)
        return self[kind]


def build(model, encoder, dataset="demo", **changes):
    """An untrained extractor, and its recipe."""
    benchmark = DATASETS[dataset]
    head = SMALL_HEAD if benchmark.schema.task == "relations" else {}
    settings = {"encoder": encoder, "dropout": 0.0, "train_embeddings": True, **head, **changes}
    recipe = make_recipe(MODELS[model], benchmark, "small", settings)
    torch.manual_seed(0)
    return MODELS[model].extractor_class().create(encoder, benchmark.schema, recipe.options), recipe
