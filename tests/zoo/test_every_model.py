"""What the harness expects of each model's codec."""

from collections import Counter

import pytest
import torch
from msgspec.structs import replace
from tiny_models import build, saved_in

import docie_bench
from docie_bench import Extractor
from docie_bench.zoo.harness import copy_for_training
from docie_bench.zoo.pairs.base import PairExtractor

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


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("model", "dataset"), CASES)
def test_weights_saved_in_half_precision_are_trained_in_fp32(
    model, dataset, dtype, encoders, tmp_path
):
    encoder = encoders[{"tempgen": "bart", "tanl": "t5"}.get(model, "roberta")]
    created, recipe = build(model, saved_in(dtype, encoder, tmp_path / "encoder"), dataset)
    created.save_pretrained(tmp_path / "model")
    loaded = Extractor.from_pretrained(saved_in(dtype, tmp_path / "model", tmp_path / "halved"))
    for extractor in (created, loaded, copy_for_training(loaded, loaded.schema, recipe.options)):
        assert {p.dtype for p in extractor.network.parameters()} == {torch.float32}


@pytest.mark.parametrize(
    ("model", "dataset", "changes", "tuned"),
    [
        ("dygie", "muc4", {"merge": "equal"}, {"shift"}),
        ("dygie", "muc4", {"merge": "nested", "threshold": "class"}, set()),
        ("dygie", "muc4", {}, {"shift", "merges_nested"}),
        ("nst", "muc4", {"merge": "equal"}, set()),
        ("atlop", "demo", {"threshold": "class"}, {"first_pass"}),
        ("atlop", "demo", {"threshold": "class", "first_pass": False}, set()),
    ],
)
def test_a_model_keeps_only_the_thresholds_that_it_tuned(model, dataset, changes, tuned, encoders):
    earlier, recipe = build(model, encoders["bert"], dataset, **changes)
    earlier.thresholds = {"shift": 2.0, "merges_nested": 1.0}
    extractor = copy_for_training(earlier, earlier.schema, recipe.options)
    extractor.calibrate(lambda: 0.0)
    assert set(extractor.thresholds) == tuned
