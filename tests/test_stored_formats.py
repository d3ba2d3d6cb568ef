"""Models that a release saved must load, and give the same scores, in every later release.

tests/stored holds tiny ones with random weights, and their loss on a few documents when saved.
Never write them again: add a folder for each new format version.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

import docie_bench

STORED = sorted(Path(__file__).parent.glob("stored/version-*/*/"))


def loss_of(folder, incidents):
    extractor = docie_bench.Extractor.from_pretrained(folder, device="cpu", precision="fp32")
    dataset = "demo" if extractor.schema.task == "relations" else "muc4"
    documents = docie_bench.load(dataset, "train[:3]", data_dir=incidents)
    examples = [example for d in documents for example in extractor.encode(d, Counter())]
    return extractor.network.train()(**extractor.tensors(examples))["loss"].item()


@pytest.mark.parametrize("folder", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_model_gives_the_same_loss(folder, incidents):
    expected = json.loads((folder.parent / "losses.json").read_text())[folder.name]
    assert loss_of(folder, incidents) == pytest.approx(expected, rel=1e-4)
