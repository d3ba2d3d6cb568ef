"""A training step reads no value back from its device, so a GPU is never waited for.

PyTorch's meta device has shapes and no values: a read fails there, and so does mixing it with a
tensor that was left on the CPU.
"""

from collections import Counter
from contextlib import nullcontext

import pytest
import torch
from tiny_models import build

import docie_bench


@pytest.fixture(autouse=True)
def _without_autocast(monkeypatch):
    """Which the meta device lacks."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())


@pytest.mark.parametrize(
    ("model", "kind", "changes"),
    [
        ("atlop", "bert", {}),
        ("gadepo", "roberta", {}),
        ("tempgen", "bart", {}),
        ("tempgen", "bart", {"copy": "sagcopy"}),
        ("tanl", "bart", {"source_vocabulary": False}),
        ("tanl", "t5", {}),
    ],
)
@pytest.mark.parametrize("window", [16, 128])
def test_forward_and_backward_need_no_values(model, kind, changes, window, encoders, incidents):
    dataset = "demo" if model in ("atlop", "gadepo") else "muc4"
    extractor, _ = build(model, encoders[kind], dataset, window=window, dropout=0.1, **changes)
    documents = docie_bench.load(dataset, "train[:4]", data_dir=incidents)
    examples = [example for d in documents for example in extractor.encode(d, Counter())]
    network = extractor.network.to("meta").train()
    network(**extractor.tensors(examples))["loss"].backward()
    without_gradient = [name for name, p in network.named_parameters() if p.grad is None]
    # The first pass is fitted beforehand, and then stays fixed.
    assert [name for name in without_gradient if not name.startswith("first_pass.")] == []
