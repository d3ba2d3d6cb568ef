"""The ATGL loss, and the threshold that is chosen on dev."""

import math
from collections import Counter

import pytest
import torch
from tiny_models import SMALL_HEAD, build

import docie_bench
from docie_bench import DocieError, Extractor
from docie_bench.adapters.benchmark import DATASETS
from docie_bench.training.recipe import Recipe, resolve_settings
from docie_bench.zoo import MODELS

pytestmark = pytest.mark.parametrize("model", ["atlop", "gadepo"])

DEV = docie_bench.load("demo", "dev[:2]")


def test_atgl_is_one_softmax_with_weighted_relations(model, encoders):
    extractor, _ = build(model, encoders["bert"], loss="atgl", atgl_alpha=6)
    (example,) = extractor.encode(DEV[0], Counter())
    output = extractor.network.train()(**extractor.tensors([example]))
    probs = output["logits"].softmax(dim=1).tolist()
    total = -sum(math.log(pair[0]) for pair in probs)
    total -= 6 * sum(math.log(probs[row][label]) for row, label in example.facts)
    assert output["loss"].item() == pytest.approx(total / len(probs), rel=1e-5)
    with pytest.raises(DocieError, match="atgl_alpha needs loss=atgl"):
        build(model, encoders["bert"], atgl_alpha=6)


@pytest.mark.parametrize(("threshold", "chosen"), [("dev", {"shift": -1.375}), ("class", {})])
def test_calibration_finds_the_best_shift(model, threshold, chosen, encoders):
    extractor, _ = build(model, encoders["bert"], threshold=threshold, first_pass=False)
    extractor.calibrate(lambda: -abs(extractor.thresholds["shift"] + 1.4))
    assert extractor.thresholds == chosen


def test_a_shift_is_saved_and_candidates_lie_below_it(model, encoders, tmp_path):
    extractor, _ = build(model, encoders["bert"], threshold="dev")
    extractor.network.classifier.bias.data[1:] = torch.tensor([1.5, 0.5, -0.5, -2, -9, -9])
    unshifted = extractor.predict(DEV)[0].relations
    extractor.thresholds["shift"] = 1.0
    extractor.save_pretrained(tmp_path)
    loaded = Extractor.from_pretrained(tmp_path, device="cpu", precision="fp32")
    shifted = loaded.predict(DEV)[0].relations
    sure = [r for r in unshifted if r.confidence > 1 / (1 + math.exp(-1))]
    assert [(r.head, r.tail, r.label) for r in shifted] == [(r.head, r.tail, r.label) for r in sure]
    loaded.gives_candidates = True
    candidates = loaded.predict(DEV)[0].relations
    assert 0 < len(shifted) < len(unshifted) < len(candidates)
    assert tuple(r for r in candidates if r.confidence >= 0.5) == shifted


def test_a_run_keeps_the_shift_that_dev_chose(model, encoders, tmp_path):
    settings = {"encoder": encoders["bert"], "epochs": 1, "loss": "atgl", "threshold": "dev"}
    splits = {"train": "train[:4]", "dev": "dev[:2]", "test": "test[:1]"}
    docie_bench.run(
        model, "demo", preset="small", settings=settings | SMALL_HEAD, output=tmp_path, **splits
    )
    loaded = Extractor.from_pretrained(tmp_path)
    chosen, scores = loaded.thresholds["shift"], []
    for shift in (chosen, 0.0, -4.0):
        loaded.thresholds["shift"] = shift
        scores.append(docie_bench.score(loaded.predict(DEV), "demo", "dev[:2]").scores["f1"])
    assert scores[0] == max(scores) > 0


def test_the_papers_recipe_shuffles_and_keeps_its_loss_and_threshold(model):
    recipe = Recipe.of(
        MODELS[model], resolve_settings(MODELS[model], DATASETS["demo"], "paper", {})
    )
    assert not recipe.batch_by_length
    assert (recipe.options["loss"], recipe.options["threshold"]) == ("atl", "class")
