import json
from collections import Counter

import pytest

import docie_bench
from docie_bench import Scorer
from docie_bench.metrics.source import Source


def kinds(scorer, predictions):
    metric = scorer.metric
    parsed = metric.in_gold_order(metric.parse(Source(predictions), scorer.benchmark.schema))
    return Counter(f.kind for found in enumerate(parsed) for f in metric.findings(*found))


def test_kinds_of_wrong_relation():
    scorer = Scorer("demo", "test[:1]")
    (document,) = scorer.split.documents
    fact = document.relations[0]
    triples = [
        (fact.head, fact.tail, fact.label),
        (fact.tail, fact.head, fact.label),
        (fact.head, fact.tail, "P6"),
        (0, 0, "P6"),
    ]
    records = [{"title": document.id, "h_idx": h, "t_idx": t, "r": r} for h, t, r in triples]
    missed = len(document.relations) - 1
    assert kinds(scorer, records) == {
        "right": 1,
        "reversed": 1,
        "wrong relation": 1,
        "spurious": 1,
        "missed": missed,
    }


def test_kinds_of_wrong_filler(incidents):
    fillers = {"Target": [["bank"], ["the bank"], ["bridge"], ["bomb"], ["school"]]}
    found = kinds(
        Scorer("muc4", "train[:1]", data_dir=incidents), {"doc-0": {"pred_extracts": fillers}}
    )
    assert found == {
        "right": 1,
        "duplicate": 1,
        "wrong span": 1,
        "wrong role": 1,
        "spurious": 1,
        "missed": 3,
    }


@pytest.mark.parametrize(
    ("dataset", "split", "path", "prefixes"),
    [
        ("redocred", "test", "conformance/docred/inputs/perturbed-test.json", [""]),
        ("muc4", "test", "data/predictions/grit/preds_s_t.out", [""]),
        (
            "scirex_binary",
            "dev",
            "conformance/scirex-tempgen/inputs/dev-binary-perturbed.json",
            [""],
        ),
        ("scirex", "dev", "conformance/scirex/inputs/dev-perturbed", ["binary.", "4ary."]),
    ],
)
def test_findings_add_up_to_the_metrics_counts(dataset, split, path, prefixes, reference, data_dir):
    scorer = Scorer(dataset, split, data_dir=data_dir)
    found, counts = kinds(scorer, reference / path), scorer(reference / path).counts
    expected = [sum(counts[p + key] for p in prefixes) for key in ("correct", "gold", "predicted")]
    assert [
        found["right"],
        found["right"] + found["missed"],
        found.total() - found["missed"],
    ] == expected


@pytest.mark.parametrize("dataset", ["demo", "muc4", "muc4_templates", "scirex", "scirex_4ary"])
def test_every_task_gets_a_report(dataset, incidents, cli, tmp_path):
    words = ["--dataset", dataset, "--data-dir", incidents]
    cli("export", *words, "--split", "train[:2]", "--as", "gold", "--output", tmp_path / "half")
    cli(
        "analyze",
        tmp_path / "half",
        *words,
        "--split",
        "train[:4]",
        "--output",
        tmp_path / "report.html",
    )
    page = (tmp_path / "report.html").read_text()
    assert all(f"by {what}" in page for what in ("label", "document length", "training frequency"))
    assert all(part in page for part in ('data-kind="right"', 'data-kind="missed"', "<mark>"))


def test_document_text_stays_text(tmp_path):
    mention = {"name": "</script><b>", "sent_id": 0, "pos": [0, 1]}
    gold = {
        "title": "<img src=x>",
        "sents": [["</script><b>"]],
        "vertexSet": [[mention]],
        "labels": [{"h": 0, "t": 0, "r": "<i>"}],
    }
    (tmp_path / "gold").write_text(json.dumps([gold]))
    (tmp_path / "<u>").write_text(
        json.dumps([{"title": gold["title"], "head": "<s>", "relation": "<q>", "tail": "x"}])
    )
    docie_bench.analyze(
        tmp_path / "<u>", "demo", gold=tmp_path / "gold", output=tmp_path / "report.html"
    )
    page = (tmp_path / "report.html").read_text()
    assert "<mark>&lt;/script&gt;&lt;b&gt;</mark>" in page
    assert [
        tag for tag in ("<img", "<i>", "<u>", "<s>", "<q>", "</script><b>") if tag in page
    ] == []
