"""What the harness expects of each model's codec."""

from collections import Counter

import pytest
import torch
from msgspec.structs import replace
from tiny_models import build

import docie_bench
from docie_bench.zoo.pairs.extractor import PairExtractor

CASES = [
    *((model, "demo") for model in ("atlop", "gadepo", "dreeam", "spans")),
    *((model, "muc4") for model in ("tempgen", "tanl", "grit", "nst", "dygie", "spans")),
    ("scirex-p", "scirex"),
]


@pytest.fixture(params=CASES, ids="-".join)
def made(request, encoders, incidents):
    model, dataset = request.param
    encoder = encoders["bart" if model in ("tempgen", "tanl") else "roberta"]
    folder = None if dataset == "demo" else incidents
    return build(model, encoder, dataset)[0], docie_bench.load(
        dataset, "train[:3]", data_dir=folder
    )


def respelled(document, spell):
    return replace(document, sentences=tuple(tuple(map(spell, s)) for s in document.sentences))


def test_any_case_is_read_alike_only_after_training_without_capitals(made):
    extractor, documents = made

    def reads_alike():
        lower, upper = (
            extractor.tensors(extractor.encode(respelled(documents[0], spell), Counter()))
            for spell in (str.lower, str.upper)
        )
        return all(torch.equal(lower[name], upper[name]) for name in lower)

    extractor.study([respelled(document, str.lower) for document in documents], Counter())
    assert reads_alike()
    extractor.study([respelled(document, str.title) for document in documents], Counter())
    assert not reads_alike()


def test_empty_share_knows_the_documents_with_nothing_to_find(made):
    extractor, (full, *_) = made
    nothing = {"templates": ()} if full.relations is None else {"relations": ()}
    if not isinstance(extractor, PairExtractor):  # which is given its entities
        nothing["entities"] = ()
    empty = replace(full, id="empty", mentions=(), **nothing)
    assert not all(map(extractor.is_empty, extractor.encode(full, Counter())))
    assert all(map(extractor.is_empty, extractor.encode(empty, Counter())))
