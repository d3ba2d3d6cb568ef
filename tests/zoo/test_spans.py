"""`spans` against plain versions of its card's equations, and on whole tasks."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from tiny_models import build
from torch.nn import functional

import docie_bench
from docie_bench.adapters.benchmark import DATASETS
from docie_bench.tasks import without_labels
from docie_bench.text import text_document
from docie_bench.zoo.harness import copy_for_training, inference_mode
from docie_bench.zoo.parts.batching import unpack
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.span_scorer import string_features
from docie_bench.zoo.parts.tokenization import NO_STRING, Words, string_key
from docie_bench.zoo.spans.batch import SpansBatch, span_features
from docie_bench.zoo.spans.decoding import (
    DEFAULT_THRESHOLDS,
    CandidateProbs,
    EntityGroup,
    decode_templates,
    fill_templates,
    fill_tuples,
    group_candidates,
)
from docie_bench.zoo.spans.network import multi_instance_loss, spans_loss

TASKS = ["muc4", "muc4_templates", "scirex_binary", "scirex_4ary", "scirex"]
SMALL = {"span_width": 32, "candidates": 12, "window": 16}


@pytest.fixture
def studied(encoders, incidents):
    def make(dataset, kind="bert", **changes):
        extractor, _ = build("spans", encoders[kind], dataset, **SMALL | changes)
        documents = docie_bench.load(dataset, "train", data_dir=incidents)
        extractor.study(documents, Counter())
        return extractor, documents

    return make


def examples_of(extractor, documents):
    return [example for d in documents for example in extractor.encode(d, Counter())]


@given(st.lists(st.sampled_from(["a", "A", "b", ",", "東"]), min_size=1, max_size=9))
def test_spans_share_a_key_if_they_share_their_words(words):
    keys, strings = Words("  ".join(words)).string_keys(3), {}
    for (first, extra), key in np.ndenumerate(keys):
        if first + extra >= len(words):
            assert key == NO_STRING
            continue
        string = " ".join(words[first : first + extra + 1])
        assert key == string_key(string)
        assert strings.setdefault(key, string.lower()) == string.lower()


def test_a_saved_key_keeps_its_value():
    assert string_key("Car  bomb") == 815930097328292290


def test_a_training_document_is_not_told_its_own_labels(studied):
    extractor, documents = studied("muc4")
    (example,) = extractor.encode(documents[0], Counter())
    words, labels = example.text.words, example.gold.lexicon_labels
    among_all = span_features(string_features(words, 8, extractor.lexicon, labels))
    extractor.study(documents[1:], Counter())
    as_new = span_features(string_features(words, 8, extractor.lexicon, None))
    np.testing.assert_allclose(among_all, as_new)


def test_features_count_the_whole_text():
    features = span_features(string_features(Words("x y , x y , x z"), 2, Lexicon.fit([], 1), None))
    counts = np.exp(2 * features[..., 0]).round()
    assert counts[:, 0].tolist() == [3, 2, 2, 3, 2, 2, 3, 1]
    assert counts[:-1, 1].tolist() == [2, 2, 2, 2, 2, 2, 1]


def test_span_scores_equal_the_plain_equation(studied):
    extractor, documents = studied("muc4")
    tensors = extractor.tensors(examples_of(extractor, documents[:2]))
    batch, scorer = (
        unpack(SpansBatch, tensors),
        extractor.network.spans,
    )
    states = extractor.network.subword_states(tensors)
    logits = scorer(states, batch).logits
    for row, words in enumerate((batch.string_of[..., 0] > 0).sum(dim=1).tolist()):
        firsts, lasts = states[row, batch.word_subwords[row, :words]].unbind(dim=1)
        as_first, as_inner, attention = scorer.opening(firsts).split(32, dim=1)
        document = scorer.document((attention.softmax(dim=0) * firsts).sum(dim=0))[:32]
        for first in range(words):
            for last in range(first, min(words, first + 8)):
                parts = [
                    as_first[first],
                    scorer.closing(lasts[last]),
                    as_inner[first : last + 1].mean(dim=0),
                    document,
                    scorer.sizes.weight[last - first],
                    scorer.features(batch.features[row, first, last - first]),
                ]
                expected = scorer.roles(functional.gelu(sum(parts))) - 8
                torch.testing.assert_close(logits[row, first, last - first], expected)


def test_the_mention_loss_equals_the_plain_equation():
    logits = (5 * torch.randn(2, 30)).requires_grad_()
    groups = torch.randint(1, 6, (2, 30)) * (torch.rand(2, 30) < 0.4)
    expected = functional.softplus(logits[groups == 0]).sum()
    for row, numbers in zip(logits, groups, strict=True):
        for group in (row[numbers == n] for n in set(numbers.tolist()) - {0}):
            expected += functional.softplus(-group.logsumexp(dim=0))
            expected += functional.softplus(-group).mean() / 2
    loss = multi_instance_loss(logits, groups)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits) for x in (loss, expected)))


def test_candidates_are_the_strings_with_the_most_expected_mentions(studied):
    extractor, documents = studied("muc4")
    tensors = extractor.tensors(examples_of(extractor, documents[:2]))
    outputs = extractor.network(**tensors)
    for row, string_of in enumerate(tensors["string_of"].flatten(1)):
        probs = outputs["spans"].logits[row].flatten(0, 1).sigmoid().amax(dim=1)
        strings = sorted(set(string_of.tolist()) - {0}, key=lambda s: -probs[string_of == s].sum())
        assert outputs["candidates"].strings[row].tolist() == strings[:12]
        best = [(probs * (string_of == string)).argmax() for string in strings[:12]]
        assert outputs["candidates"].spans[row].tolist() == best


@pytest.mark.parametrize("dataset", ["muc4_templates", "scirex"])
def test_a_document_does_not_depend_on_its_batch(studied, dataset):
    extractor, documents = studied(dataset, "roberta")
    documents.append(replace(text_document("short", "one"), templates=()))
    examples = examples_of(extractor, documents)
    with inference_mode(extractor):
        for together, example in zip(extractor.infer(examples), examples, strict=True):
            for value, alone in zip(together, extractor.infer([example])[0], strict=True):
                np.testing.assert_allclose(value, alone, atol=1e-5)
    network = extractor.network.train()
    alone = [network(**extractor.tensors([example]))["loss"] for example in examples]
    torch.testing.assert_close(
        network(**extractor.tensors(examples))["loss"], sum(alone) / len(alone)
    )


@pytest.mark.parametrize("dataset", ["muc4", "muc4_templates", "scirex"])
def test_a_training_step_reads_no_value_and_reaches_every_weight(studied, dataset):
    extractor, documents = studied(dataset, dropout=0.1)
    tensors = extractor.tensors(examples_of(extractor, documents[1:2]))
    network = extractor.network.train()
    network(**tensors)["loss"].backward()
    assert [name for name, p in network.named_parameters() if p.grad is None] == []
    batch = SpansBatch(*(tensors[name].to("meta") for name in SpansBatch._fields))
    spans = network.to("meta").spans(torch.empty(1, 50, 32, device="meta"), batch)
    spans_loss(spans, network.candidates(spans, batch, 12), batch, 1.0).backward()


def test_training_may_read_part_of_a_long_text(studied):
    extractor, _ = studied("muc4", training_words=300)
    text = " ".join(f"w{number}" for number in range(1000))
    (whole,) = extractor.encode(text_document("long", text), Counter())
    part = extractor.vary(whole, Random(0))
    assert part.kept[:192].tolist() == list(range(192)) and 300 <= len(part.kept) < 400
    ids, ends = part.kept_subwords()
    strings = [extractor.tokenizer.decode(ids[first : last + 1]) for first, last in ends]
    assert strings == [f"w{number}" for number in part.kept]
    # No span jumps from one chunk to the next.
    is_pair = extractor.collate([part])["string_of"][0, :-1, 1] > 0
    assert is_pair.tolist() == (np.diff(part.kept) == 1).tolist() != [True] * len(is_pair)


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "modernbert"])
@pytest.mark.parametrize("text", ["", " \n", "\u200b", "a", "東京 \x00 😀 [SEP] ).", "bomb " * 300])
def test_any_text_gives_only_its_own_words(studied, kind, text):
    extractor, _ = studied("scirex", kind)
    (predicted,) = extractor.predict([text_document("odd", text)])
    mentions = [mention for entity in predicted.entities for mention in entity.mentions]
    spans = predicted.character_spans(mentions)
    assert [text[start:end] for start, end in spans] == [mention.name for mention in mentions]
    assert predicted.templates is not None


def probs(roles, **others):
    roles = np.array(roles)
    pairs = np.zeros((len(roles), len(roles)))
    spans = np.array([[2 * number, 2 * number + 1] for number in range(len(roles))])
    return CandidateProbs(spans, roles, None, pairs, pairs + 1, None, None)._replace(**others)


def test_a_repeat_starts_no_entity_and_adds_mentions_only_if_it_holds_the_name():
    words = Words("bomb , car bomb , bombs , device")
    same = np.zeros((4, 4))
    same[3, 0] = 0.9
    spans = np.array([[0, 1], [2, 4], [5, 6], [7, 8]])
    found = probs([[0.9], [0.8], [0.7], [0.6]], spans=spans, same_entity=same)
    assert group_candidates(found, words, 0.1, 0.5) == [
        EntityGroup(0, 0.9, [0, 1], [1, 3]),
        EntityGroup(0, 0.7, [2], []),
    ]


@pytest.mark.parametrize(
    ("threshold", "names"),
    [(1, ["bomb"]), (0.7, ["bomb", "car bomb"]), (0.5, ["bomb", "car bomb", "device"])],
)
def test_a_filler_gets_the_repeats_above_the_mention_threshold(studied, threshold, names):
    extractor, _ = studied("muc4_templates", "bert")
    document = text_document("d", "bomb , car bomb , device")
    found = probs(
        [[0.9], [0.8], [0.6]],
        spans=np.array([[0, 1], [2, 4], [5, 6]]),
        same_entity=np.ones((3, 3)),
        types=np.ones((3, 1)),
        document_types=np.ones(1),
    )
    thresholds = DEFAULT_THRESHOLDS | {"mention": threshold}
    text = extractor.tokenize(document)
    (entity,) = decode_templates(
        document, text, found, extractor.schema, thresholds, Counter()
    ).entities
    assert [mention.name for mention in entity.mentions] == names


def test_fillers_go_to_their_types_and_split_into_events():
    groups = [
        EntityGroup(0, 0.9, [0], []),
        EntityGroup(1, 0.9, [1], []),
        EntityGroup(1, 0.9, [2], []),
    ]
    found = probs(
        [[0]] * 3,
        types=np.array([[1, 1, 0, 0], [1, 0, 0, 0], [1, 0, 0, 1]]),
        same_template=np.array([[1, 0.9, 0.1], [0.9, 1, 0.1], [0.1, 0.1, 1]]),
        document_types=np.array([0.9, 0.8, 0.7, 0.1]),
    )
    filled = fill_templates(groups, found, {"filler": 0.4, "type": 0.5, "same_template": 0.3})
    assert [(t.type, [g.candidates[0] for g in t.groups]) for t in filled] == [
        (0, [0, 1]),
        (0, [2]),
        (1, [0]),
        (2, []),
    ]


def test_tuples_are_those_nearly_as_likely_as_the_best():
    groups = [
        EntityGroup(0, 0.4, [0], []),
        EntityGroup(0, 0.3, [1], []),
        EntityGroup(0, 0.1, [2], []),
        EntityGroup(1, 0.2, [3], []),
    ]
    filled = fill_tuples(groups, probs([[0, 0]] * 4), {"tuple": 0.5}, arity=2)
    assert [[g.candidates[0] for g in t.groups] for t in filled] == [[0, 3], [1, 3]]
    assert math.isclose(filled[0].prob, 0.08)


@pytest.mark.parametrize("dataset", ["muc4_templates", "scirex_binary"])
def test_it_memorises_a_few_documents_and_keeps_that_when_saved(
    dataset, encoders, incidents, tmp_path
):
    settings = {"encoder": encoders["bert"], "epochs": 1, "dropout": 0, "train_embeddings": True}
    settings |= {
        "learning_rate": 4e-3,
        "new_learning_rate": 1e-2,
        "batch_size": 1,
        "empty_share": 1,
    }
    source = next((incidents / DATASETS[dataset].folder).glob("train.*"))
    (repeated := tmp_path / source.name).write_text(source.read_text() * 50)
    run, data = tmp_path / "run", {"data_dir": incidents}
    docie_bench.run(
        "spans", dataset, preset="small", settings=settings | {"lexicon": False},
        train=repeated, dev="train", output=run, precision="fp32", **data,
    )  # fmt: skip
    family = [name for name in TASKS if DATASETS[name].folder == DATASETS[dataset].folder]
    for name in family:
        result = docie_bench.evaluate(run, name, "train", precision="fp32", **data)
        assert result.scores[result.main_score] == pytest.approx(1, abs=1e-5)
    assert not docie_bench.Extractor.from_pretrained(run).network.config.keeps_training_strings


def test_the_lexicon_and_thresholds_are_saved(studied, tmp_path):
    extractor, documents = studied("scirex_binary")
    extractor.thresholds = {"tuple": 0.9}
    extractor.save_pretrained(tmp_path / "model")
    loaded = docie_bench.Extractor.from_pretrained(
        tmp_path / "model", device="cpu", precision="fp32"
    )
    bare = [without_labels(document, extractor.schema) for document in documents]
    assert loaded.predict(bare) == extractor.predict(documents)
    assert loaded.network.config.keeps_training_strings
    np.testing.assert_equal(loaded.lexicon, extractor.lexicon)


def test_a_threshold_is_judged_with_its_neighbours(studied):
    extractor, _ = studied("scirex_binary")
    scores = {0.2: 0.5, 0.6: 0.4, 0.7: 0.4, 0.8: 0.4}
    extractor.calibrate(lambda: scores.get(extractor.thresholds["tuple"], 0))
    assert extractor.thresholds == {"tuple": 0.7}


def test_going_on_to_templates_keeps_what_it_knows_of_the_roles(studied):
    extractor, documents = studied("muc4")
    options = extractor.network.config.options
    continued = copy_for_training(extractor, DATASETS["muc4_templates"].schema, options)
    bare = [without_labels(documents[0], extractor.schema)]
    before, after = (
        e.network.eval()(**e.tensors(examples_of(e, bare)))["spans"] for e in (extractor, continued)
    )
    torch.testing.assert_close(after.logits, before.logits)
    assert after.document_logits.shape[1] > before.document_logits.shape[1]


def test_a_model_that_never_saw_a_capital_reads_any_case_alike(studied):
    extractor, documents = studied("muc4", "roberta")
    extractor.thresholds = {"filler": 0}
    spellings = documents[0].text, documents[0].text.upper(), documents[0].text.title()
    found = extractor.predict([text_document("d", text) for text in spellings])
    plain, *others = ([(e.name.lower(), e.confidence) for e in d.entities] for d in found)
    assert plain and others == [plain, plain]
    assert all(entity.name.isupper() for entity in found[1].entities if entity.name.isalpha())
    assert studied("scirex_binary")[0].network.config.knows_capitals
