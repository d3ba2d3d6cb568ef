"""The baselines beside their bare encoder, and DREEAM beside ATLOP. Needs DOCIE_BENCH_DATA."""

import argparse
from collections import Counter
from random import Random

import torch
from common import build, examples_of, in_batches, peak_gigabytes
from timing import network_clock, take_turns
from transformers import AutoModel

import docie_bench
from docie_bench.text import text_document

CASES = {"nst": "muc4", "dygie": "muc4", "grit": "muc4", "scirex-p": "scirex"}


def work_of(model, dataset, documents, encoder, **changes):
    """A model, and its passes over the documents: forward and backward, and prediction."""
    extractor, recipe = build(model, dataset, encoder, "small", **changes)
    extractor.study(documents, Counter())
    examples = [extractor.vary(example, Random(0)) for example in examples_of(extractor, documents)]

    def train():
        for batch in in_batches(examples, recipe.batch_size):
            tensors = extractor.tensors(batch)
            with extractor.hardware.autocast():
                loss = extractor.network.train()(**tensors)["loss"]
            loss.backward()

    return (
        extractor,
        recipe,
        {"training": train, "prediction": lambda: extractor.predict(documents)},
    )


def encoder_inputs(extractor, work):
    """The windows that `work` has the encoder read."""
    read, windows = [], extractor.windows
    extractor.windows = lambda texts: read.append(windows(texts)) or read[-1]
    work()
    del extractor.windows
    return read


def overhead(model, encoder):
    """The bare one is transformers', on the same windows and with the same weights trained."""
    documents = docie_bench.load(CASES[model], "train[:1]" if model == "scirex-p" else "train[:12]")
    extractor, recipe, passes = work_of(model, CASES[model], documents, encoder)
    bare = AutoModel.from_pretrained(recipe.encoder, attention_probs_dropout_prob=0)
    bare.to(extractor.hardware.device)
    trained = {n for n, p in extractor.network.encoder.named_parameters() if p.requires_grad}
    for name, parameter in bare.named_parameters():
        parameter.requires_grad_(name in trained)
    for name, work in passes.items():

        def encode(inputs=encoder_inputs(extractor, work), learns=name == "training" and trained):  # noqa: B008
            for windows in inputs:
                given = (tensor.to(bare.device) for tensor in (windows.input_ids, windows.is_text))
                with torch.set_grad_enabled(bool(learns)), extractor.hardware.autocast():
                    total = bare.train(bool(learns))(*given).last_hidden_state.sum()
                total.backward() if learns else total.item()

        seconds = take_turns({"ours": work, "bare": encode}, 2, network_clock())
        print(f"{model}, {name}: {seconds['ours'] / seconds['bare']:.2f}x the bare encoder's time")


def evidence(encoder):
    documents = docie_bench.load("redocred", "dev[:12]")
    atlop = work_of("atlop", "redocred", documents, encoder)[2]
    dreeam = work_of("dreeam", "redocred", documents, encoder, fusion=False)[2]
    for name in atlop:
        seconds = take_turns({"atlop": atlop[name], "dreeam": dreeam[name]}, 3, network_clock())
        print(f"dreeam, {name}: {seconds['dreeam'] / seconds['atlop']:.2f}x ATLOP's time")


def length(run):
    """A trained SciREX model on one paper, and on ten end to end."""
    model, clock = docie_bench.Extractor.from_pretrained(run), network_clock()
    for papers in (1, 10):
        text = " ".join(paper.text for paper in docie_bench.load("scirex", f"dev[:{papers}]"))
        start = clock()
        model.predict([text_document("long", text)])
        print(f"{len(text.split()):,} words: {clock() - start:.1f} s, {peak_gigabytes():.1f} GB")


def mentions(run):
    """The exact F1 of a SciREX model's typed mentions, which no official metric has."""
    papers = docie_bench.load("scirex", "dev")
    gold, found = (
        {
            (d.id, span, mention.type)
            for d in documents
            for every in [[*d.mentions, *(m for entity in d.entities for m in entity.mentions)]]
            for mention, span in zip(every, d.character_spans(every), strict=True)
            if span
        }
        for documents in (papers, docie_bench.Extractor.from_pretrained(run).predict(papers))
    )
    print(f"mention F1: {200 * len(gold & found) / (len(gold) + len(found)):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", help="by default the small preset's")
    parser.add_argument("--length", metavar="RUN", help="only the time of a long paper")
    parser.add_argument("--mentions", metavar="RUN", help="only SciREX-P's mention F1")
    arguments = parser.parse_args()
    if arguments.length:
        length(arguments.length)
    elif arguments.mentions:
        mentions(arguments.mentions)
    else:
        for case in CASES:
            overhead(case, arguments.encoder)
        evidence(arguments.encoder)
