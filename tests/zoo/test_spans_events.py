"""`spans` on events: its targets, its argument scores against the plain equation, and decoding."""

from collections import Counter
from itertools import permutations
from random import Random

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch.nn import functional

from docie_bench import DocieError, Extractor
from docie_bench.documents import Entity, Schema, Template
from docie_bench.text import Locator, text_document
from docie_bench.zoo.parts.tokenization import Words
from docie_bench.zoo.spans.decoding import DEFAULT_THRESHOLDS
from docie_bench.zoo.spans.events import gold, network
from docie_bench.zoo.spans.events.augmentation import concatenate_events, replace_mentions
from docie_bench.zoo.spans.events.decoding import Anchor, EventDecoder, EventProbs, Link
from docie_bench.zoo.spans.specs import SPANS

FROM_TEXT = Schema("templates", {"Buyer": "Buyer", "Target": "Target"}, template_types=("deal",))
GIVEN = replace(FROM_TEXT, task="arguments")
TWO_DEALS = "the bank took the farm. it was late. the town took the mill."


def labelled(text, *events, triggers=False):
    """Each event names its buyer, trigger and target by their positions among the words."""
    document, words = text_document(text, text), Words(text)

    def mention(word):
        return Locator(document).mention_at(int(words.starts[word]), int(words.ends[word]))

    entities, templates = [], []
    for number, (buyer, trigger, target) in enumerate(events):
        slots = {"Buyer": (len(entities),), "Target": (len(entities) + 1,)}
        entities += [Entity((mention(buyer),)), Entity((mention(target),))]
        marked = mention(trigger) if triggers else None
        templates.append(Template(slots, "deal", trigger=marked, id=f"E{number}"))
    return replace(document, entities=tuple(entities), templates=tuple(templates))


def two_deals(triggers=False):
    return labelled(TWO_DEALS, (1, 2, 4), (11, 12, 14), triggers=triggers)


def filled(document):
    return [
        [(a.role, *document.character_spans([a.mention])) for a in document.arguments(event)]
        for event in document.templates
    ]


def anchors_of(document, schema=FROM_TEXT):
    """For each event, the words that are its anchors."""
    rows = gold.argument_table(
        gold.with_triggers_as_fillers(document),
        Words(document.text),
        8,
        gold.with_trigger_role(schema),
        Counter(),
    )
    rows = rows[rows[:, gold.ANCHORED] > 0]
    events = np.unique(rows[:, gold.EVENT])
    return [rows[rows[:, gold.EVENT] == event, gold.FIRST_WORD].tolist() for event in events]


@pytest.fixture
def studied(encoders):
    def make(schema, documents, grouping="anchors"):
        options = {"span_width": 32, "dropout": 0.0, "attention_dropout": 0.0, "lexicon": False}
        options = SPANS.complete(options | {"grouping": grouping})
        torch.manual_seed(0)
        extractor = SPANS.extractor_class(options).create(str(encoders["bert"]), schema, options)
        extractor.study(documents, Counter())
        return extractor

    return make


def test_an_anchor_is_what_no_other_event_has():
    assert anchors_of(two_deals()) == [[1, 4], [11, 14]]
    assert anchors_of(two_deals(triggers=True)) == [[2], [12]]
    shared = labelled("bank took farm and mill", (0, 1, 2), (0, 1, 4), triggers=True)
    assert anchors_of(shared) == [[2], [4]]
    assert anchors_of(shared, GIVEN) == [[1]]
    assert anchors_of(labelled("bank took farm", (0, 1, 2), (2, 1, 0))) == [[0], [2]]


def test_a_negative_has_only_sentences_without_an_event(studied):
    document = two_deals()
    extractor = studied(FROM_TEXT, [document])
    whole, negative = extractor.encode(document, Counter())
    assert [extractor.is_empty(example) for example in (whole, negative)] == [False, True]
    tensors = extractor.collate([extractor.vary(negative, Random(0))])
    assert tensors["word_positions"].tolist() == [[6, 7, 8, 9]]
    assert not any(tensors[name].any() for name in ("bags", "fills", "types", "arguments"))
    empty = replace(text_document("empty", "it was late."), templates=())
    assert len(studied(FROM_TEXT, [document, empty]).encode(document, Counter())) == 1


@pytest.mark.parametrize("triggers", [False, True])
def test_concatenated_documents_keep_their_events(triggers):
    first = labelled("the bank took the farm.", (1, 2, 4), triggers=triggers)
    second = labelled("it was late. the town took the mill.", (5, 6, 8), triggers=triggers)
    both, expected = concatenate_events(first, second), two_deals(triggers)
    assert (both.text, filled(both)) == (expected.text, filled(expected))
    assert anchors_of(both) == anchors_of(expected)


@pytest.mark.parametrize("triggers", [False, True])
def test_mention_replacement_changes_names_and_keeps_the_events(triggers):
    document, texts = two_deals(triggers), set()
    vocabulary = ["".join(letters) for letters in permutations("abcdefg", 5)]
    for seed in range(20):
        varied = replace_mentions(document, vocabulary, Random(seed))
        assert anchors_of(varied) == anchors_of(document)
        for mention in (m for entity in varied.entities for m in entity.mentions):
            assert varied.tokens[mention.span[0] : mention.span[1]] == (mention.name,)
        assert varied.text.count("took") == 2 or not triggers
        texts.add(varied.text)
    assert len(texts) > 10


def test_no_window_is_much_longer_than_the_training_texts(studied, tmp_path):
    extractor = studied(FROM_TEXT, [two_deals()])
    extractor.network.window = 512
    extractor.begin_training(extractor.encode(two_deals(), Counter()))
    extractor.save_pretrained(tmp_path / "model")
    assert Extractor.from_pretrained(tmp_path / "model").options.window == 64


def test_argument_scores_equal_the_plain_equation(monkeypatch):
    monkeypatch.setattr(network, "NEIGHBOURS", 6)
    torch.manual_seed(0)
    scorer = network.EventScorer(hidden=5, size=4, widths=2, roles=3, types=2, dropout=0)
    logits = torch.randn(30, 2, 3)
    logits[-1, 1] = -1e4  # past the end
    passage = network.Passage(
        torch.randn(30, 2, 5), torch.arange(30), torch.arange(30) // 7, torch.randn(60, 4),
        logits.flatten(0, 1), torch.randn(5), torch.zeros(0, 7, dtype=torch.int64),
    )  # fmt: skip
    mentions = scorer.mentions(passage, passage.arguments, passage.arguments)
    anchors, types = torch.tensor([0, 13, len(mentions.spans) - 1]), torch.tensor([0, 1, 0])
    near, found = scorer.arguments(passage, mentions, anchors, types)
    assert near[1].tolist() == list(range(10, 16))

    def bucket(distance, sizes):
        return len(sizes) + int(np.sign(distance)) * sum(abs(distance) >= size for size in sizes)

    as_between = scorer.words(passage.states[:, 0])[:, 4:]
    first, last = mentions.first.tolist(), mentions.last.tolist()
    for a, kind, neighbours, scores in zip(anchors.tolist(), types, near, found, strict=True):
        anchor = scorer.as_anchor(mentions.vectors[a] + scorer.anchor_type(kind))
        for m, score in zip(neighbours.tolist(), scores, strict=True):
            argument = scorer.as_argument(mentions.vectors[m])
            left, right = sorted((a, m))
            words = as_between[last[left] + 1 : first[right]]
            gap = int(np.sign(m - a)) * max(0, first[right] - last[left])
            parts = [
                anchor[:4] + argument[:4] + anchor[4:] * argument[4:],
                words.sum(dim=0) / max(1, len(words)),
                scorer.crossed(2 * mentions.logits[left + 1 : right].sigmoid().sum(dim=0).log1p()),
                scorer.word_distance.weight[-1 if a == m else bucket(gap, network.WORD_BUCKETS)],
                scorer.sentence_distance.weight[
                    bucket(first[m] // 7 - first[a] // 7, network.SENTENCE_BUCKETS)
                ],
            ]
            pair = functional.gelu(sum(parts))
            expected = scorer.argument_output(pair + functional.gelu(scorer.hidden(pair)))
            torch.testing.assert_close(score, expected + mentions.logits[m].clamp_max(0))


@pytest.mark.parametrize("schema", [FROM_TEXT, GIVEN], ids=["from text", "given"])
def test_a_step_reaches_every_weight_and_does_not_depend_on_the_batch(studied, schema):
    documents = [two_deals(triggers=True), replace(text_document("short", "one"), templates=())]
    extractor = studied(schema, documents)
    examples = [extractor.encode(document, Counter())[0] for document in documents]
    model = extractor.network.train()
    alone = [model(**extractor.tensors([example]))["loss"] for example in examples]
    torch.testing.assert_close(model(**extractor.tensors(examples))["loss"], sum(alone) / 2)
    alone[1].backward()  # several processes need a gradient for each weight, even without events
    assert [name for name, p in model.named_parameters() if p.grad is None] == []


@pytest.mark.parametrize(
    ("schema", "triggers"),
    [(FROM_TEXT, False), (FROM_TEXT, True), (GIVEN, True)],
    ids=["learnt anchors", "found triggers", "given triggers"],
)
def test_it_learns_to_keep_two_events_apart(studied, schema, triggers, tmp_path):
    document = two_deals(triggers)
    extractor = studied(schema, [document])
    tensors = extractor.tensors(extractor.encode(document, Counter()))
    optimizer = torch.optim.Adam(extractor.network.train().parameters(), 1e-2)
    for _ in range(50):
        optimizer.zero_grad()
        extractor.network(**tensors)["loss"].backward()
        optimizer.step()
    extractor.save_pretrained(tmp_path / "model")
    loaded = Extractor.from_pretrained(tmp_path / "model", device="cpu", precision="fp32")
    calls = []
    loaded.network.spans.register_forward_hook(lambda *_: calls.append(1))
    (predicted,) = loaded.predict([document])
    assert filled(predicted) == filled(document)
    assert [t.trigger and t.trigger.span for t in predicted.templates] == [
        t.trigger and t.trigger.span for t in document.templates
    ]
    assert calls == [1]
    assert [predicted] == extractor.predict([document])


def test_given_events_come_back_in_order_whatever_their_type(studied):
    document = two_deals(triggers=True)
    extractor, omissions = studied(GIVEN, [document]), Counter()
    first, second = document.templates
    part_of_a_word = replace(second.trigger, name="too")
    given = (
        second,
        replace(first, type="merger"),
        replace(second, id="E2", trigger=part_of_a_word),
    )
    (predicted,) = extractor.predict([replace(document, templates=given)], omissions=omissions)
    assert [(t.id, t.type, t.trigger.span) for t in predicted.templates] == [
        (t.id, t.type, t.trigger.span) for t in given
    ]
    assert +omissions == {"event(s) had a type that the model has not learnt": 1}


def test_given_triggers_do_not_take_counts_out_of_the_lexicon(studied):
    document = two_deals(triggers=True)
    extractor = studied(GIVEN, [document])
    (example,) = extractor.encode(extractor.task.model_input(document), Counter())
    assert example.gold.lexicon_labels is None
    assert len(extractor.encode(document, Counter())[0].gold.lexicon_labels)


@pytest.mark.parametrize("text", ["", "\u200b", "a", "東京 \x00 😀 [SEP] ).", "bank " * 700])
def test_any_text_can_be_read(studied, text):
    extractor = studied(FROM_TEXT, [two_deals()])
    assert extractor.predict([text_document("odd", text)])[0].templates == ()


@pytest.mark.parametrize(
    ("schema", "grouping"), [(GIVEN, "pairs"), (Schema("roles", {"A": "A"}), "anchors")]
)
def test_a_grouping_that_cannot_do_the_task_is_refused(studied, schema, grouping):
    with pytest.raises(DocieError, match=f"grouping={grouping} cannot do"):
        studied(schema, [], grouping)


def decoder(text, roles, anchors, document_types=(0.0,), **thresholds):
    """Each word is a mention in one of `roles`. An anchor is a word, a probability and links."""
    words = Words(text)
    probs = EventProbs(
        [(word, word + 1) for word in range(len(words))],
        np.eye(3)[roles],
        np.arange(len(words)),
        np.zeros((len(words), len(words))),
        np.array(document_types),
        [
            Anchor(word, 0, prob, [Link(m, roles[m], p) for m, p in links.items()])
            for word, prob, links in anchors
        ],
    )
    return EventDecoder(probs, words, DEFAULT_THRESHOLDS | thresholds)


def words_of(events):
    return [[[link.mention for link in filler] for filler in event.fillers] for event in events]


def test_an_event_takes_its_own_anchors_and_leaves_the_others():
    anchors = [
        (0, 0.8, {0: 1.0, 1: 0.9}),
        (1, 0.9, {0: 0.8, 1: 1.0, 3: 0.1}),
        (3, 0.9, {2: 0.9, 3: 1.0}),
    ]
    events = decoder("bank farm town mill", [0, 1, 0, 1], anchors).find_events(2)
    assert words_of(events) == [[[1], [0]], [[3], [2]]]
    # The anchor, each filler, and that the best other mention is not one. The first event may
    # also hold the second one's anchor.
    assert [event.confidence for event in events] == pytest.approx([0.9 * 0.8 * 0.9, 0.81 * 0.9])


def test_an_event_has_no_fewer_fillers_than_training_had():
    lone = decoder("bank", [0], [(0, 0.9, {0: 1.0})])
    assert (words_of(lone.find_events(1)), lone.find_events(2)) == ([[[0]]], [])
    only_a_type = decoder("bank", [0], [(0, 0.01, {})], document_types=(0.7,))
    assert (words_of(only_a_type.find_events(0)), only_a_type.find_events(1)) == ([[]], [])


def test_a_filler_is_a_whole_cluster_only_if_the_threshold_says_so():
    anchors = [(0, 1.0, {0: 0.9, 1: 0.7, 2: 0.6})]
    for thresholds, expected in [({}, [0]), ({"mention": 0.5}, [0, 1])]:
        found = decoder("front fmln front", [0, 0, 0], anchors, **thresholds)
        found.probs.same_entity[:] = 0.9
        assert words_of(found.find_events(1)) == [[expected]]


def test_events_on_one_trigger_share_out_its_fillers_in_the_order_of_the_text():
    anchors = [(1, 1.0, {0: 0.9, 1: 1.0, 2: 0.6, 3: 0.8})]
    found = decoder("bank took farm mill", [0, 2, 1, 1], anchors)
    (anchor,) = found.probs.anchors
    assert words_of(found.fill_given(anchor, 2)) == [[[0], [2]], [[0], [3]]]
    assert words_of(found.fill_given(anchor, 1)) == [[[0], [3], [2]]]
