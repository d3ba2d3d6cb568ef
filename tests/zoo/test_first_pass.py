"""The pair models' first pass: its features, what it learns, and the pairs that it prunes."""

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

import docie_bench
from docie_bench import DocieError, Document, Entity, Extractor, Mention, Relation
from docie_bench.zoo.harness import copy_for_training
from docie_bench.zoo.pairs import first_pass
from docie_bench.zoo.pairs.features import LAYOUT_FEATURES, Layout, Names
from docie_bench.zoo.parts.lexicon import Lexicon

TRAIN = docie_bench.load("demo", "train")
DEV = docie_bench.load("demo", "dev")


@pytest.fixture(autouse=True)
def _prunes_on_few_documents(monkeypatch):
    monkeypatch.setattr(first_pass, "MIN_DOCUMENTS", 10)


def fitted(model, encoder, documents=TRAIN, **changes):
    extractor, _ = build(model, encoder, **changes)
    extractor.study(documents, Counter())
    return extractor


def examples_of(extractor, documents, omissions=None):
    omissions = Counter() if omissions is None else omissions
    return [e for document in documents for e in extractor.encode(document, omissions)]


def plain_features(mentions, types, head, tail):
    """mentions: (entity, position, sentence), in text order."""
    sentences = sorted({sentence for _, _, sentence in mentions})
    numbers = [[n for n, m in enumerate(mentions) if m[0] == e] for e in range(len(types))]
    held = [{mentions[n][2] for n in own} for own in numbers]

    def of_entity(entity):
        own = numbers[entity]
        rivals = [n for n, kind in zip(numbers, types, strict=True) if n and kind == types[entity]]
        most = max(map(len, rivals))
        return [
            *(math.log1p(len(own)), len(own) / most, len(own) == most, math.log1p(len(rivals)) / 2),
            *(1 / (1 + sorted(rivals).index(own)), 1 / (1 + own[0]), own[0] / len(mentions)),
            len(held[entity]) / len(sentences),
            *(sentences[0] in held[entity], sentences[-1] in held[entity]),
        ]

    def closeness(first, second):
        pairs = [(a, b) for a in numbers[first] for b in numbers[second] if a < b]
        subwords = min((mentions[b][1] - mentions[a][1] for a, b in pairs), default=math.inf)
        apart = min((mentions[b][2] - mentions[a][2] for a, b in pairs), default=math.inf)
        steps = min((b - a for a, b in pairs), default=math.inf)
        scaled = subwords / 4, subwords / 16, subwords / 64, 2 * apart, apart / 2, steps, steps / 4
        return [math.exp(-gap) for gap in scaled]

    shared = held[head] & held[tail]
    return [
        *(*of_entity(head), *of_entity(tail), *closeness(head, tail), *closeness(tail, head)),
        *(bool(shared), math.log1p(len(shared))),
        *(len(shared) / len(held[head]), len(shared) / len(held[tail])),
        *(sentences[0] in shared, sentences[-1] in shared),
    ]


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(1, 30), st.integers(0, 2)), max_size=12),
    st.lists(st.integers(0, 2), min_size=5, max_size=5),
)
def test_the_layout_features_equal_their_definitions(steps, types):
    entities, *gaps = np.array([(0, 1, 0), *steps, (1, 1, 0)]).T
    columns = [entities, *map(np.cumsum, gaps)]
    placed = sorted(set(entities.tolist()))
    pairs = [(head, tail) for head in placed for tail in placed if head != tail]
    found = Layout(*columns, np.array(types)).features(np.array(pairs))
    mentions = np.column_stack(columns).tolist()
    assert found.shape == (len(pairs), LAYOUT_FEATURES)
    expected = [plain_features(mentions, types, *pair) for pair in pairs]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_layout_follows_the_text_whatever_the_order_of_mentions(encoders):
    sentences = ("a", "b"), ("c",), ("d", "e")
    spans = [[(4, 5), (0, 1)], [None], [(2, 3), (2, 3), (0, 2)]]
    entities = tuple(Entity(tuple(Mention("x", span) for span in own)) for own in spans)
    (example,) = examples_of(
        build("atlop", encoders["bert"])[0], [Document("", sentences, entities)]
    )
    layout = Layout.of(example, np.zeros(3, dtype=int))
    assert (layout.entities.tolist(), layout.sentences.tolist()) == ([2, 0, 2, 0], [0, 0, 1, 2])


@pytest.mark.parametrize("directed", [True, False])
@given(st.integers(0, 1000))
def test_a_training_document_is_told_nothing_of_its_own_labels(directed, seed):
    random = Random(seed)
    pairs = np.array([(head, tail) for head in range(3) for tail in range(3) if head != tail])

    def document():
        entities = tuple(Entity((Mention(name, (0, 1)),)) for name in random.sample("abcd", 3))
        facts = tuple(Relation(*ends, "r") for ends in random.sample(pairs.tolist(), 2))
        return Document("", (("x",),), entities, facts)

    own, *others = (document() for _ in range(5))

    def lexicon_of(documents):
        return Lexicon.fit([Names(d, directed).counted(pairs) for d in documents], roles=1)

    in_training = Names(own, directed).features(pairs, lexicon_of([own, *others]))
    as_new = Names(replace(own, relations=None), directed).features(pairs, lexicon_of(others))
    np.testing.assert_array_equal(in_training, as_new)


@pytest.mark.parametrize("model", ["atlop", "gadepo", "dreeam"])
def test_it_prunes_pairs_and_is_saved_with_the_model(model, encoders, tmp_path):
    extractor = fitted(model, encoders["bert"], pair_recall=0.9)
    extractor.thresholds["cut"] = 0.0
    extractor.gives_candidates = True
    omissions = Counter()
    kept = examples_of(extractor, TRAIN, omissions)
    facts = sum(len(document.relations) for document in TRAIN)
    lost = omissions["relation(s) were not learnt, as pair_recall prunes them"]
    assert lost == facts - sum(len(example.facts) for example in kept)
    assert 0 < lost <= 0.1 * facts + 1

    extractor.save_pretrained(tmp_path)
    loaded = Extractor.from_pretrained(tmp_path, device="cpu", precision="fp32")
    loaded.gives_candidates = True
    assert loaded.predict(DEV[:2]) == extractor.predict(DEV[:2])
    assert loaded.network.config.keeps_training_strings
    every = examples_of(Extractor.from_pretrained(tmp_path, settings={"pair_recall": 1}), TRAIN)
    assert sum(len(example.facts) for example in every) == facts
    assert sum(len(e.pairs) for e in kept) < sum(len(e.pairs) for e in every) / 2


def test_few_documents_prune_nothing(encoders):
    extractor = fitted("atlop", encoders["bert"], TRAIN[:9], pair_recall=0.5)
    omissions = Counter()
    for example, document in zip(examples_of(extractor, DEV, omissions), DEV, strict=True):
        assert len(example.pairs) == len(document.entities) * (len(document.entities) - 1)
    assert [n for why, n in omissions.items() if "despite pair_recall" in why] == [len(DEV)]


@pytest.mark.parametrize("weight", [0.0, 0.45, 0.9])
def test_its_logits_are_averaged_with_the_networks_by_the_weight_that_dev_prefers(encoders, weight):
    extractor = fitted("atlop", encoders["bert"])
    extractor.calibrate(lambda: -abs(extractor.thresholds.get("first_pass", 1) - weight))
    (example,) = examples_of(extractor, DEV[:1])
    with torch.no_grad():
        (logits,) = extractor.infer([example])
    mean = (1 - weight) * logits.numpy() + weight * example.first_logits.astype(np.float32)
    margins = extractor.top_relations(example, logits).margins
    np.testing.assert_allclose(margins[:, 0], mean[:, 1:].max(axis=1), atol=1e-5)
    assert not any(p.requires_grad for p in extractor.network.first_pass.parameters())


def test_fine_tuning_goes_on_from_its_weights_unless_the_labels_are_new(encoders):
    trained = fitted("atlop", encoders["bert"], pair_recall=1)

    def logits(extractor):
        return np.concatenate([example.first_logits for example in examples_of(extractor, DEV)])

    options = trained.network.config.options
    tuned = copy_for_training(trained, trained.schema, options)
    tuned.study(TRAIN[:1], Counter())
    new = fitted("atlop", encoders["bert"], TRAIN[:1], pair_recall=1)
    errors = [np.abs(logits(model) - logits(trained)).mean() for model in (tuned, new)]
    assert errors[0] < errors[1] / 2

    relabelled = copy_for_training(trained, replace(trained.schema, labels={"P17": "in"}), options)
    assert not relabelled.first_pass.is_fitted
    relabelled.study(TRAIN, Counter())
    assert logits(relabelled).shape[1] == 2


def test_an_unknown_type_is_counted_and_a_lexicon_is_optional(encoders):
    extractor = fitted("atlop", encoders["bert"], lexicon=False)
    assert not extractor.network.config.keeps_training_strings
    first, *others = DEV[0].entities
    retyped = Entity(tuple(replace(mention, type="GENE") for mention in first.mentions))
    spelled_out = {"PER": "Person", "ORG": "organization", "LOC": "GPE"}
    others = [
        Entity(tuple(replace(m, type=spelled_out.get(m.type, m.type)) for m in entity.mentions))
        for entity in others
    ]
    omissions = Counter()
    extractor.predict([replace(DEV[0], entities=(retyped, *others))], omissions=omissions)
    assert +omissions == {
        "entity(ies) had a type that the model has not learnt, and were read without one": 1
    }
    with pytest.raises(DocieError, match="need first_pass=true"):
        build("atlop", encoders["bert"], first_pass=False, lexicon=False)
