import pytest
from tiny_models import build

import docie_bench
from docie_bench.training.updates import Updates


@pytest.mark.parametrize("model", ["tempgen", "tanl"])
def test_every_target_token_weighs_the_same_whatever_its_batch(model, encoders, incidents):
    extractor, recipe = build(model, encoders["bart"], "muc4", batch_size=1)
    updates = Updates(
        extractor, docie_bench.load("muc4", "train", data_dir=incidents), recipe, seed=0
    )
    steps = [updates.at(step) for step in range(updates.per_epoch)]
    per_token = [
        share / len(own[i].target) for own in steps for i, share in updates.shares(own).items()
    ]
    assert per_token == pytest.approx([per_token[0]] * 4)


def test_an_epoch_has_each_example_once_in_a_new_order(encoders):
    extractor, recipe = build("atlop", encoders["bert"], batch_size=5)
    updates = Updates(extractor, docie_bench.load("demo", "train"), recipe, seed=0)
    first, second = (
        [index for batch in updates.batches(epoch) for index in batch] for epoch in (0, 1)
    )
    assert sorted(first) == sorted(second) == list(range(48))
    assert first != second
