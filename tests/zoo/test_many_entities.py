from collections import Counter

import torch
from tiny_models import build

import docie_bench
from docie_bench.zoo.pairs import atlop
from docie_bench.zoo.parts import encoder_outputs, pair_classifier

DOCUMENTS = docie_bench.load("demo", "train[:3]")


def test_chunks_change_neither_atlops_scores_nor_its_gradient(encoders, monkeypatch):
    extractor, _ = build("atlop", encoders["bert"], window=32)
    tensors = extractor.tensors(
        [e for document in DOCUMENTS for e in extractor.encode(document, Counter())]
    )

    def outcome():
        output = extractor.network.train()(**tensors)
        # The first pass stays fixed, and so has no gradient.
        trained = [p for p in extractor.network.parameters() if p.requires_grad]
        return output["logits"], torch.autograd.grad(output["loss"], trained)

    whole = outcome()
    monkeypatch.setattr(atlop, "_PRODUCTS_AT_ONCE", 1)
    monkeypatch.setattr(pair_classifier, "_CPU_PAIRS", 7)
    monkeypatch.setattr(pair_classifier, "_CPU_HEAD_ROWS", 3)
    monkeypatch.setattr(encoder_outputs, "_CPU_TOKENS", 64)
    torch.testing.assert_close(outcome(), whole)


def test_gadepos_groups_hold_every_pair_and_fact_once(encoders):
    def content(examples):
        pairs = sorted(tuple(pair) for e in examples for pair in e.pairs.tolist())
        return pairs, sorted(
            (*e.pairs[row].tolist(), label) for e in examples for row, label in e.facts.tolist()
        )

    exact, grouped = (build("gadepo", encoders["bert"], max_pair_tokens=n)[0] for n in (5000, 4))
    omissions = Counter()
    groups = grouped.encode(DOCUMENTS[0], omissions)
    assert content(groups) == content(exact.encode(DOCUMENTS[0], omissions))
    assert max(len(group.pairs) for group in groups) <= 8
    assert omissions.total() == 1
    with torch.no_grad():
        grouped.network.classifier.bias[1] = 100
    (predicted,) = grouped.predict(DOCUMENTS[:1])
    assert [(r.head, r.tail) for r in predicted.relations if r.label == "P17"] == content(groups)[0]
