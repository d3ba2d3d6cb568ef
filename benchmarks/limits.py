"""Smaller measurements, by name. Those of memory run in a process of their own."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path

import torch
from common import (
    build,
    examples_of,
    fit_first_pass,
    in_batches,
    peak_gigabytes,
    redocred_documents,
    synthetic_document,
)
from msgspec.structs import replace
from pair_models import SMALL
from timing import network_clock, profile, take_turns
from transformers import AutoModel

import docie_bench
from docie_bench import Entity, Extractor
from docie_bench.adapters.benchmark import DATASETS
from docie_bench.adapters.formats.plain import plain_record
from docie_bench.files.writing import json_lines
from docie_bench.zoo.harness import inference_mode

BASE = "random:roberta-base"


def in_new_process(function, *words):
    command = [sys.executable, __file__, "--call", function.__name__, *map(str, words)]
    return subprocess.check_output(command, text=True).strip()


def overhead(_):
    """ATLOP's prediction beside transformers' bare encoder on the same windows."""
    extractor, recipe = build("atlop", "redocred", BASE)
    bare = AutoModel.from_pretrained(recipe.encoder).to(extractor.hardware.device).eval()
    source, documents = redocred_documents(8)
    batches = [extractor.tensors([example]) for example in examples_of(extractor, documents)]
    unpadded = [batch["input_ids"][:, : batch["attention_mask"][0].sum()] for batch in batches]

    @torch.no_grad()
    def encode():
        with extractor.hardware.autocast():
            return [bare(windows).last_hidden_state.sum().item() for windows in unpadded]

    seconds = take_turns(
        {"atlop": lambda: extractor.predict(documents), "bare": encode}, 2, network_clock()
    )
    print(
        f"ATLOP's prediction / the bare encoder, {source}: {seconds['atlop'] / seconds['bare']:.2f}"
    )


def crowded_document():
    """3,000 words in sentences of 25, and 150 entities with the types of real documents' ones."""
    document = synthetic_document(0, 3000, 150)
    types = (entity.type for real in redocred_documents(20)[1] for entity in real.entities)
    entities = (
        Entity(tuple(replace(mention, type=kind) for mention in entity.mentions))
        for entity, kind in zip(document.entities, types, strict=False)
    )
    sentences = tuple(in_batches(document.tokens, 25))
    return replace(document, sentences=sentences, entities=tuple(entities))


def one_crowded_document(model, first_pass):
    extractor, _ = build(model, "redocred", SMALL, first_pass=first_pass == "True")
    if extractor.first_pass:
        fit_first_pass(extractor)
    document, clock = crowded_document(), network_clock()
    start = clock()
    shares = profile(lambda: extractor.predict([document]))
    print(f"{peak_gigabytes():.2f} GB, {clock() - start:.1f} s ({shares})")


def entities(_):
    """A document of 3,000 words and 150 entities, on the small encoder."""
    for model, first_pass in product(("atlop", "gadepo"), (False, True)):
        cost = in_new_process(one_crowded_document, model, first_pass)
        print(f"{model}, {first_pass=}, 3,000 words and 150 entities: {cost}")


def predict_file(model, path):
    print(sum(1 for _ in docie_bench.predict(model, path)), peak_gigabytes())


def streaming(model):
    """Peak memory of `predict` for ten times the documents. Needs --model, a relation model."""
    records = [plain_record(d, DATASETS["redocred"].schema) for d in redocred_documents(100)[1]]
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            Path(folder, "in.jsonl").write_text(json_lines(records * copies), encoding="utf-8")
            peaks.append(
                float(in_new_process(predict_file, model, Path(folder, "in.jsonl")).split()[1])
            )
    print(f"100 documents: {peaks[0]:.2f} GB; 1,000: {peaks[1]:.2f} GB, {peaks[1] / peaks[0]:.2f}x")


def drafts(model):
    """Drafted beside token-by-token greedy search, in fp32. Needs --model, a TANL for MUC-4."""
    drafted, plain = (
        Extractor.from_pretrained(model, settings={"draft": n}, precision="fp32") for n in (63, 0)
    )
    documents, outputs = docie_bench.load("muc4", "dev[:8]"), {}
    examples = [
        example for document in documents for example in drafted.encode(document, Counter())
    ]
    ways = {
        "drafted": lambda: [drafted.infer([example])[0] for example in examples],
        "token by token, in one batch": lambda: plain.infer(examples),
        "token by token, window by window": lambda: [plain.infer([e])[0] for e in examples],
    }

    def search(name):
        with inference_mode(drafted), inference_mode(plain):
            outputs[name] = [output.tokens for output in ways[name]()]

    seconds = take_turns({name: partial(search, name) for name in ways}, 2)
    for name, taken in seconds.items():
        same = outputs[name] == outputs["drafted"]
        print(f"{name}: {taken:.1f} s, {taken / seconds['drafted']:.1f}x; same output: {same}")


if __name__ == "__main__":
    measurements = {f.__name__: f for f in (overhead, entities, streaming, drafts)}
    if sys.argv[1:2] == ["--call"]:
        globals()[sys.argv[2]](*sys.argv[3:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("names", nargs="+", choices=measurements)
        parser.add_argument("--model", help="a run folder")
        arguments = parser.parse_args()
        for name in arguments.names:
            measurements[name](arguments.model)
