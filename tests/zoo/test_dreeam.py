"""What DREEAM adds to ATLOP: three layers, the evidence loss, fusion and a teacher."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from tiny_models import LEARNS_QUICKLY, build
from transformers import AutoModel

import docie_bench
from docie_bench import DocieError, Extractor
from docie_bench.zoo.pairs import atlop, dreeam
from docie_bench.zoo.pairs.excerpts import Excerpt
from docie_bench.zoo.parts.entity_pairs import PairScores

DEMO = docie_bench.load("demo", "train[:4]")


def plain_weights(extractor, encoder, example):
    """Each pair's q, from transformers' own attention; and the states."""
    eager = AutoModel.from_pretrained(encoder, attn_implementation="eager")
    eager.load_state_dict(extractor.network.encoder.state_dict(), strict=False)
    ids = extractor.windows([example.subwords]).input_ids[:, : len(example.subwords) + 2]
    output = eager(ids, output_attentions=True, output_hidden_states=True)
    attention = torch.stack(output.attentions[-2:]).mean(dim=0)[0]
    entities = [attention[:, np.add(markers, 1)].mean(dim=1) for markers in example.markers]
    products = torch.stack([(entities[h] * entities[t]).mean(dim=0) for h, t in example.pairs])
    states = torch.stack(output.hidden_states[-2:]).mean(dim=0)
    return products / products.sum(dim=1, keepdim=True), states


@pytest.mark.parametrize("kind", ["bert", "electra"])
def test_the_evidence_loss_equals_the_plain_equation(kind, encoders, monkeypatch):
    monkeypatch.setattr(atlop, "_PRODUCTS_AT_ONCE", 1)
    guided, free = (build("dreeam", encoders[kind], evidence_weight=w)[0] for w in (1, 0))
    first, *others = DEMO[0].relations
    documents = [replace(DEMO[0], relations=(replace(first, evidence=()), *others)), DEMO[1]]
    examples = [example for d in documents for example in guided.encode(d, Counter())]
    guided.begin_training(examples)
    free.begin_training(examples)
    terms = []
    for document, example in zip(documents, examples, strict=True):
        weights, states = plain_weights(guided, encoders[kind], example)
        windows = guided.windows([example.subwords])
        torch.testing.assert_close(windows.mean_states(guided.network.run_encoder(windows)), states)
        boundaries = np.add([*example.sentence_starts, len(example.subwords)], 1)
        for q, pair in zip(weights, example.pairs.tolist(), strict=True):
            if facts := [r for r in document.relations if [r.head, r.tail] == pair]:
                cited = Counter(sentence for fact in facts for sentence in fact.evidence)
                v = {sentence: count / cited.total() for sentence, count in cited.items()}
                p = {
                    sentence: q[boundaries[sentence] : boundaries[sentence + 1]].sum()
                    for sentence in v
                }
                terms.append(sum(v[s] * (v[s] / p[s]).log().item() for s in v))
    losses = [e.network.train()(**e.tensors(examples))["loss"].item() for e in (guided, free)]
    assert losses[0] - losses[1] == pytest.approx(sum(terms) / len(terms), rel=1e-3)
    assert 0 in terms and sum(terms) > 0


def test_a_teachers_attention_is_the_target_for_every_pair(encoders):
    student, free, teacher = (
        build("dreeam", encoders["bert"], evidence_weight=w)[0] for w in (1, 0, 1)
    )
    for parameter in teacher.network.encoder.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    student.learn_from(teacher)
    (example,) = student.encode(DEMO[0], Counter())
    theirs, ours = (plain_weights(e, encoders["bert"], example)[0] for e in (teacher, student))
    losses = [e.network.train()(**e.tensors([example]))["loss"].item() for e in (student, free)]
    expected = (theirs * (theirs / ours).log()).sum(dim=1).mean().item()
    assert losses[0] - losses[1] == pytest.approx(expected, rel=1e-2)
    with pytest.raises(DocieError, match="another vocabulary"):
        student.learn_from(build("dreeam", encoders["roberta"])[0])


def test_fusion_follows_its_rule():
    def ranked(pairs, labels, margins):
        return PairScores(np.array(pairs), np.array(labels), np.array(margins, dtype=np.float32))

    whole = ranked([[0, 1], [0, 2], [2, 0]], [[0], [1], [1]], [[0.5], [4], [3]])
    parts = [
        (Excerpt(None, [0, 2], []), ranked([[0, 1]], [[1]], [[-3]])),
        (
            Excerpt(None, [0, 1, 2, 3], []),
            ranked([[0, 1], [0, 2], [3, 0]], [[0], [1], [1]], [[0.25], [-1], [9]]),
        ),
    ]
    fused = dreeam.fuse(whole, parts, labels=2, shift=0)
    assert fused.scores.margins[:, 0].tolist() == [0.75, 3, -7]
    accepted = [(fused.at(cut).margins[:, 0] > 0).tolist() for cut in (5, 0, -8)]
    assert accepted == [[True, False, False], [True, True, False], [True, True, True]]


def test_a_set_of_evidence_gains_the_first_sentence_of_an_entity_that_it_lacks():
    sentences = [{m.sentence for m in entity.mentions} for entity in DEMO[0].entities]
    other, cited = next((n, min(s)) for n, s in enumerate(sentences) if s.isdisjoint(sentences[0]))
    (excerpt,) = dreeam.pseudo_documents(DEMO[0], {(0, other): (cited,)})
    assert list(excerpt.sentences) == sorted([min(sentences[0]), cited])
    assert excerpt.document.sentences == tuple(DEMO[0].sentences[n] for n in excerpt.sentences)


def test_it_memorises_and_its_evidence_reaches_files_and_rows(runs, tmp_path):
    options = {"precision": "fp32", "output": tmp_path / "p.json"}
    result = docie_bench.evaluate(runs["dreeam"], "demo", "train[:4]", **options)
    assert docie_bench.Result.load(runs["dreeam"]).run.epochs[-1]["f1"] == 1  # without fusion
    # Fusion also reads excerpts, which the model has not memorised. Its threshold has the best F1,
    # which may be had by losing a few facts or by adding a few.
    assert result.scores["precision"] > 0.9 and result.scores["recall"] > 0.9
    assert result.scores["evidence_f1"] > 0.6
    assert "cut" in Extractor.from_pretrained(runs["dreeam"]).thresholds
    docie_bench.export("demo", "train[:4]", tmp_path / "in.jsonl")
    rows = list(docie_bench.predict(runs["dreeam"], tmp_path / "in.jsonl", precision="fp32"))
    cited = [len(fact.get("evidence", ())) for fact in json.loads(options["output"].read_text())]
    assert sum(len(r["evidence"]) for r in rows if r["evidence_source"] == "cited") == sum(cited)


def test_self_training_records_its_teacher(runs, encoders, cli, tmp_path):
    settings = {"encoder": encoders["bert"], "epochs": 1, "fusion": False, **LEARNS_QUICKLY}
    options = {"settings": settings, "teacher": runs["dreeam"], "dev": "dev[:1]"}
    student = docie_bench.run(
        "dreeam", "demo", train="train[4:8]", test="test[:1]", output=tmp_path, **options
    )
    assert student.run.teacher == "folder:dreeam" and not student.run.official_training
    assert "no threshold for fusion" in cli.error(
        "evaluate", tmp_path, "--dataset", "demo", "--set", "fusion=true"
    )
    with pytest.raises(DocieError, match="test documents"):
        docie_bench.Plan("dreeam", "demo", train="train[4:8]", test="train[:4]", **options)
    with pytest.raises(DocieError, match="Leave --teacher out"):
        docie_bench.Plan("atlop", "demo", teacher=runs["dreeam"])
