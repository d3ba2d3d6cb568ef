"""The options that shape how relation models learn: prior bias, negative sampling and novelty."""

import math
from collections import Counter
from random import Random

import pytest
import torch
from msgspec.structs import replace
from tiny_models import build

import docie_bench
from docie_bench.adapters.benchmark import DATASETS
from docie_bench.training.recipe import resolve_settings
from docie_bench.zoo import MODELS

TRAIN = docie_bench.load("demo", "train[:4]")


def examples_of(extractor, documents=TRAIN):
    return [e for document in documents for e in extractor.encode(document, Counter())]


def test_a_new_classifier_starts_at_each_relations_log_odds(encoders):
    extractor, _ = build("atlop", encoders["bert"], first_pass=False)
    examples = examples_of(extractor)
    extractor.begin_training(examples)
    pairs = sum(len(example.pairs) for example in examples)
    counts = Counter(r.label for document in TRAIN for r in document.relations)
    odds = [(counts[label] + 1) / (pairs - counts[label] + 1) for label in extractor.schema.labels]
    bias = extractor.network.classifier.bias
    assert bias.tolist() == pytest.approx([0, *map(math.log, odds)], abs=1e-5)
    trained = bias.tolist()
    extractor.begin_training(examples[:1])  # as with --from
    assert bias.tolist() == trained


@pytest.mark.parametrize("model", ["atlop", "gadepo", "dreeam", "spans"])
def test_negative_sampling_keeps_every_fact(model, encoders):
    def targets(share):
        extractor, _ = build(model, encoders["bert"], negative_share=share, prior_bias=True)
        examples = examples_of(extractor)
        extractor.begin_training(examples)
        tensors = extractor.tensors([extractor.vary(e, Random(1)) for e in examples])
        assert extractor.network.train()(**tensors)["loss"].isfinite()
        return tensors["labels"]

    every, sampled = targets(1), targets(0.1)
    assert len(sampled) < len(every)
    assert torch.equal(sampled[sampled.any(dim=1)], every[every.any(dim=1)])


@pytest.mark.parametrize("model", ["atlop", "gadepo", "dreeam"])
def test_novelty_is_learnt_and_predicted(model, encoders):
    kinds = ["Novel", "No"] * len(TRAIN[0].relations)
    facts = [replace(r, novelty=kind) for r, kind in zip(TRAIN[0].relations, kinds, strict=False)]
    document = replace(TRAIN[0], relations=tuple(facts))
    changes = {"fusion": False} if model == "dreeam" else {}
    extractor, _ = build(model, encoders["bert"], novelty=True, **changes)
    tensors = extractor.tensors(examples_of(extractor, [document]))
    optimizer = torch.optim.Adam(extractor.network.train().parameters(), 4e-3)
    for _ in range(80):
        optimizer.zero_grad()
        extractor.network(**tensors)["loss"].backward()
        optimizer.step()
    (found,) = extractor.predict([document])
    assert {replace(r, evidence=(), confidence=None) for r in found.relations} == {
        replace(r, evidence=()) for r in facts
    }


@pytest.mark.parametrize(
    ("dataset", "preset", "expected"),
    [
        ("cdr", "paper", {"encoder": "allenai/scibert_scivocab_cased", "novelty": False}),
        ("biored", "small", {"novelty": True, "learning_rate": 5e-5, "rules": False}),
        ("redocred", "small", {"learning_rate": 2e-4, "negative_share": 1}),
        ("redocred_incomplete", "base", {"rules": True, "encoder": "FacebookAI/roberta-base"}),
    ],
)
def test_presets_follow_the_dataset(dataset, preset, expected):
    settings = resolve_settings(MODELS["gadepo"], DATASETS[dataset], preset, {})
    assert {key: settings[key] for key in expected} == expected
