"""The documents and models that the benchmarks use."""

import os
import re
import resource
from collections import Counter
from pathlib import Path
from random import Random

import torch
import transformers
from msgspec.structs import replace

import docie_bench
from docie_bench import Document, Entity, Mention, Relation, Template
from docie_bench.adapters.benchmark import DATASETS
from docie_bench.adapters.download import cache_folder
from docie_bench.files.writing import staged
from docie_bench.training.plan import match_task
from docie_bench.training.recipe import Recipe, resolve_settings
from docie_bench.zoo import MODELS
from docie_bench.zoo.hardware import Hardware, release_freed_memory
from docie_bench.zoo.harness import move_to
from docie_bench.zoo.pairs.base import PairExtractor

_LARGE = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
}
_BART = {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}.items()
}
_NARROW = {"hidden_size": 16, "num_attention_heads": 1, "intermediate_size": 16}
_SHAPES = {
    "narrow": ("roberta", {"max_position_embeddings": 514, **_LARGE, **_NARROW}),
    "roberta-base": ("roberta", {"max_position_embeddings": 514}),
    "roberta-large": ("roberta", {"max_position_embeddings": 514, **_LARGE}),
    "bart-base": (
        "bart",
        {"d_model": 768, "attention_dropout": 0.1, "activation_dropout": 0.1, **_BART},
    ),
}


def synthetic_document(number, words, entities):
    """The demo's words, with two mentions of each entity and a fact for each."""
    random = Random(number)
    vocabulary = [t for d in docie_bench.load("demo", "dev") for t in d.tokens if t.islower()]
    tokens = tuple(random.choices(vocabulary, k=words))
    places = random.sample(range(words), 2 * entities)
    found = tuple(
        Entity(tuple(Mention(tokens[p], (p, p + 1)) for p in places[2 * e : 2 * e + 2]))
        for e in range(entities)
    )
    facts = tuple(Relation(e, (e + 1) % entities, "P17") for e in range(entities))
    return Document(str(number), (tokens,), found, facts)


def redocred_documents(count):
    """Re-DocRED dev if a data folder is set, or else synthetic documents of its sizes."""
    if os.environ.get("DOCIE_BENCH_DATA"):
        return "Re-DocRED dev", docie_bench.load("redocred", f"dev[:{count}]")
    random = Random(0)
    sizes = [(random.randint(130, 330), random.randint(10, 29)) for _ in range(count)]
    return "synthetic", [synthetic_document(number, *size) for number, size in enumerate(sizes)]


def muc_documents():
    """MUC-4 train if a data folder is set, or else synthetic documents of about its sizes."""
    if os.environ.get("DOCIE_BENCH_DATA"):
        return "MUC-4 train", docie_bench.load("muc4", "train")
    random, documents = Random(0), []
    for number in range(400):
        fillers = 25 if number == 0 else random.choice([0, 0, 0, 2, 4, 7])
        document = synthetic_document(number, 50 + int(random.lognormvariate(5.6, 0.7)), fillers)
        templates = (Template({"Target": tuple(range(fillers))}),)
        documents.append(replace(document, relations=None, templates=templates))
    return "synthetic", documents


def encoder_folder(name):
    """A Hub id or folder as it is. "random:SHAPE" is built with random weights."""
    if not name.startswith("random:"):
        return name
    folder = cache_folder() / "benchmarks" / name.removeprefix("random:")
    if not folder.exists():
        kind, sizes = _SHAPES[folder.name]
        config = transformers.AutoConfig.for_model(kind, vocab_size=50265, **sizes)
        auto = transformers.AutoModelForSeq2SeqLM if kind == "bart" else transformers.AutoModel
        documents = [
            *docie_bench.load("demo", "train"),
            *redocred_documents(500)[1],
            *muc_documents()[1],
        ]
        texts = (" " + document.text + " *" for document in documents)
        tokenizer = transformers.RobertaTokenizer().train_new_from_iterator(
            texts, 30000, show_progress=False
        )
        with staged(folder) as draft:
            auto.from_config(config).save_pretrained(draft)
            tokenizer.save_pretrained(draft)
    return str(folder)


def build(model, dataset, encoder, preset="paper", precision="auto", **changes):
    """An untrained extractor on the best device, and its recipe. No encoder is the preset's."""
    spec, benchmark = match_task(MODELS[model], DATASETS[dataset])
    benchmark = benchmark.with_entity_types(docie_bench.load("demo", "train"))
    changes |= {"encoder": encoder_folder(encoder)} if encoder else {}
    changes.setdefault("min_updates", 0)  # so that an epoch is one pass
    recipe = Recipe.of(spec, resolve_settings(spec, benchmark, preset, changes))
    extractor = spec.extractor_class(recipe.options).create(
        recipe.encoder, benchmark.schema, recipe.options
    )
    if isinstance(extractor, PairExtractor):
        # As after training, few pairs pass the threshold.
        extractor.network.classifier.bias.data[0] = 5
    return move_to(extractor, Hardware.choose(precision=precision)), recipe


def fit_first_pass(extractor):
    """On 300 documents that no benchmark times. Later calls of `study` then do nothing."""
    extractor.study(redocred_documents(500)[1][200:], Counter())
    extractor.network.config.longest_document = 0  # so that each text is read whole
    extractor.study = lambda *_: None


def peak_gigabytes():
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 1e9
    status = Path("/proc/self/status")
    if status.exists():  # getrusage would start from the parent's size on Linux
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def working_gigabytes(work):
    """How far memory rises above what is held already. None where a peak cannot be reset."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    elif (reset := Path("/proc/self/clear_refs")).exists():
        release_freed_memory()
        reset.write_text("5")
    else:
        return None
    before = peak_gigabytes()
    work()
    return peak_gigabytes() - before


def examples_of(extractor, documents):
    return [example for document in documents for example in extractor.encode(document, Counter())]


def in_batches(items, size):
    return [items[first : first + size] for first in range(0, len(items), size)]
