"""The checks that catch a wrong ATLOP or GADePo."""

import json
import subprocess
import sys
from collections import Counter
from random import Random

import msgspec
import plain_pairs
import pytest
import torch
from msgspec.structs import replace
from tiny_models import build
from transformers import AutoModel

import docie_bench
from docie_bench import DocieError, Document, Entity, Extractor, Mention, Relation
from docie_bench.training.optimizers import make_optimizer
from docie_bench.zoo.parts import kernels
from docie_bench.zoo.parts.bert_layers import BERT_FAMILY

pytestmark = pytest.mark.parametrize("model", ["atlop", "gadepo"])

DEMO = docie_bench.load("demo", "train[:5]")


def entity(*spans):
    return Entity(tuple(Mention("x", span) for span in spans))


AWKWARD = Document(
    "nested, repeated, shared and blank mentions",
    (("New", "York", "Times", " ", "[SEP]", "<s>", "*", "York", "\u00a0"),),
    (
        entity((0, 3)),
        entity((0, 2), (7, 8), (7, 8)),
        entity((0, 2)),
        entity(None),
        entity((3, 4)),
        entity((9, 9)),
    ),
    (Relation(0, 1, "P159"), Relation(0, 1, "P17")),
)


def examples_of(extractor, documents):
    return [example for document in documents for example in extractor.encode(document, Counter())]


def logits_of(extractor, documents):
    with torch.no_grad():
        return extractor.network(**extractor.tensors(examples_of(extractor, documents)))["logits"]


def gradients(network, loss):
    network.zero_grad()
    loss.backward()
    # The first pass stays fixed, and so has no gradient.
    return {name: p.grad.clone() for name, p in network.named_parameters() if p.requires_grad}


@pytest.mark.parametrize("on_cpu", [True, False], ids=["unpadded", "as on a GPU"])
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("bert", {}),
        ("roberta", {"window": 40}),
        ("xlm-roberta", {"window": 24}),
        ("bert", {"window": 32, "pair_context": False, "gradient_checkpointing": True}),
        ("electra", {"window": 40}),
        ("mpnet", {"window": 40, "gradient_checkpointing": True}),
        ("deberta-v2", {"window": 40}),
        ("modernbert", {"window": 64, "gradient_checkpointing": True}),
    ],
)
def test_fast_path_equals_the_plain_equations(model, kind, changes, on_cpu, encoders, monkeypatch):
    monkeypatch.setattr(kernels, "on_cpu", lambda _: on_cpu)
    if model == "gadepo":
        if kind not in BERT_FAMILY:
            with pytest.raises(DocieError, match="works with: bert, roberta, xlm-roberta"):
                build(model, encoders[kind])
            return
        changes = changes | {"initial_gains": "random", "edge_bias": 2.0 * (kind != "roberta")}
    extractor, _ = build(model, encoders[kind], **changes)
    network = extractor.network.train()
    for parameter in network.classifier.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    examples = examples_of(extractor, [*DEMO[:3], AWKWARD])

    fast = network(**extractor.tensors(examples))
    fast_gradients = gradients(network, fast["loss"])
    plain_logits = plain_pairs.logits_of(extractor, examples)
    plain_loss = plain_pairs.loss_of(plain_logits, examples)

    torch.testing.assert_close(
        fast["logits"], plain_logits - plain_logits[:, :1], atol=1e-4, rtol=1e-4
    )
    torch.testing.assert_close(fast["loss"], plain_loss)
    torch.testing.assert_close(fast_gradients, gradients(network, plain_loss), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
def test_plain_encoder_is_the_pretrained_one(model, kind, encoders):
    extractor, _ = build(model, encoders[kind])
    ids, _ = plain_pairs.windows_of(extractor, examples_of(extractor, DEMO[:1])[0])[0]
    inputs = [plain_pairs.embed(extractor.network, ids)]
    states, _ = plain_pairs.encode(extractor.network, inputs, torch.ones(1, 1, len(ids)).bool())
    expected = AutoModel.from_pretrained(encoders[kind])(torch.tensor([ids])).last_hidden_state
    torch.testing.assert_close(states, expected, atol=1e-4, rtol=1e-4)


def test_a_tiny_model_memorises(model, encoders):
    extractor, recipe = build(model, encoders["bert"], learning_rate=5e-3, new_learning_rate=1e-2)
    optimizer, batch = make_optimizer(extractor, recipe), examples_of(extractor, DEMO)
    extractor.network.train()
    for _ in range(80):
        extractor.network(**extractor.tensors(batch))["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert docie_bench.score(extractor.predict(DEMO), "demo", "train[:5]").scores["f1"] == 1


@pytest.mark.parametrize("window", [128, 40])
def test_scores_do_not_depend_on_batch_or_padding(model, window, encoders):
    extractor, _ = build(model, encoders["roberta"], window=window)
    documents = [AWKWARD, *DEMO]
    alone = torch.cat([logits_of(extractor, [document]) for document in documents])
    torch.testing.assert_close(logits_of(extractor, documents), alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("document", [DEMO[0], AWKWARD], ids=["demo", "awkward"])
def test_scores_do_not_depend_on_the_order_of_entities(model, document, encoders):
    extractor, _ = build(model, encoders["bert"], window=32)
    count = len(document.entities)
    order = Random(1).sample(range(count), count)
    shuffled = replace(
        document, entities=tuple(document.entities[i] for i in order), relations=None
    )
    pairs, moved = (examples_of(extractor, [d])[0].pairs.tolist() for d in (document, shuffled))
    rows = [pairs.index([order[head], order[tail]]) for head, tail in moved]
    torch.testing.assert_close(
        logits_of(extractor, [shuffled]),
        logits_of(extractor, [document])[rows],
        atol=1e-5,
        rtol=1e-4,
    )


def test_a_new_process_predicts_the_same(model, encoders, tmp_path):
    extractor, _ = build(model, encoders["roberta"], dataset="redocred")
    extractor.save_pretrained(tmp_path / "model")
    script = (
        "import sys, msgspec, docie_bench as d;"
        "m = d.Extractor.from_pretrained(sys.argv[1], device='cpu', precision='fp32');"
        "print(msgspec.json.encode(m.predict(d.load('demo', 'train[:5]'))).decode())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    expected = extractor.predict(DEMO)
    assert any(document.relations for document in expected)
    assert json.loads(output) == json.loads(msgspec.json.encode(expected))
    assert str(encoders.root) not in "".join(p.read_text() for p in tmp_path.glob("model/*.json"))


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_loading_keeps_every_score(model, kind, encoders, tmp_path):
    extractor, _ = build(model, encoders[kind])
    extractor.save_pretrained(tmp_path)
    loaded = Extractor.from_pretrained(tmp_path, device="cpu", precision="fp32")
    assert torch.equal(logits_of(loaded, [AWKWARD, *DEMO]), logits_of(extractor, [AWKWARD, *DEMO]))


def test_labels_play_no_part_in_prediction(model, encoders):
    extractor, _ = build(model, encoders["bert"])
    stripped = [replace(document, relations=None) for document in DEMO]
    assert extractor.predict(stripped) == extractor.predict(DEMO)
    assert torch.equal(logits_of(extractor, stripped), logits_of(extractor, DEMO))


def test_documents_with_no_entity_one_entity_or_no_fact(model, encoders):
    extractor, _ = build(model, encoders["bert"])
    empty, lonely = Document("empty", ()), Document("one", (("Oslo",),), (entity((0, 1)),))
    predicted = extractor.predict([empty, DEMO[0], lonely])
    assert [predicted[0].relations, predicted[2].relations] == [(), ()]
    assert predicted[1] == extractor.predict([DEMO[0]])[0]
    factless = extractor.tensors(examples_of(extractor, [replace(DEMO[0], relations=())]))
    assert extractor.network.train()(**factless)["loss"] > 0


def test_the_last_entity_of_a_long_document_is_read(model, encoders):
    extractor, _ = build(model, encoders["bert"])

    def ending_in(word):
        tokens = ("town",) * 2000 + (word,)
        return Document("long", (tokens,), (entity((0, 1)), entity((2000, 2001))))

    torch.nn.init.normal_(extractor.network.classifier.weight)
    difference = logits_of(extractor, [ending_in("company")]) - logits_of(
        extractor, [ending_in("rival")]
    )
    assert difference.abs().max() > 1e-4
