import csv
import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

import docie_bench
from docie_bench.reports import leaderboard
from docie_bench.reports.leaderboard.entries import checksum

COMMITTED = Path(__file__).parents[2] / "leaderboard"
NASTY = r"=1+1 <script>alert(1)</script> a|b 5% x_y \input{secret} {{7*7}} [z](w)"
ABOUT = {"paper": "https://example.org/a_(b)", "trained_on": "official train"}


@pytest.fixture
def board(tmp_path):
    for name, split in {"Whole": "test", NASTY: "test[:6]"}.items():
        path = tmp_path / f"{len(name)}.json"
        docie_bench.export("demo", split, path, form="gold")
        leaderboard.add(path, tmp_path / "board", dataset="demo", name=name, **ABOUT)
    return tmp_path / "board"


def statuses(board, data_dir=None):
    return sorted(verdict.status for verdict in leaderboard.verify(board, data_dir))


def test_a_changed_digit_fails_even_with_a_new_checksum(board, cli):
    assert "2 verified" in cli("leaderboard", "verify", "--board", board).stdout
    path = board / "entries/demo-test-docred-whole.json"
    fields = json.loads(path.read_text())
    fields["scores"]["recall"] = 0.9
    path.write_text(json.dumps(fields))
    assert "was changed after it was added" in cli.error("leaderboard", "verify", "--board", board)
    assert "was changed" in cli.error("leaderboard", "build", "--board", board)
    fields["entry"]["checksum"] = checksum(fields)
    path.write_text(json.dumps(fields))
    assert "scores.recall is 0.9, but its predictions give 1.0" in cli.error(
        "leaderboard", "verify", "--board", board
    )


def test_a_changed_prediction_fails(board):
    path = board / "entries/demo-test-docred-whole.predictions.gz"
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b"P17", b"P19", 1)))
    assert statuses(board) == ["failed", "verified"]


@pytest.mark.parametrize("dataset", ["muc4", "scirex"])
def test_without_gold_an_entry_is_not_checked(dataset, incidents, cli, tmp_path):
    docie_bench.export(dataset, "train", tmp_path / "gold", form="gold", data_dir=incidents)
    leaderboard.add(
        tmp_path / "gold",
        tmp_path,
        dataset=dataset,
        split="train",
        data_dir=incidents,
        name="x",
        **ABOUT,
    )
    assert statuses(tmp_path, incidents) == ["verified"]
    assert "1 not checked" in cli("leaderboard", "verify", "--board", tmp_path).stdout
    assert "1 not checked" in cli.error("leaderboard", "verify", "--board", tmp_path, "--strict")


def test_add_refuses_what_it_cannot_show_or_would_overwrite(board, cli):
    words = ["leaderboard", "add", board.parent / "5.json", "--board", board, "--dataset", "demo"]
    assert "needs --name, --paper, --trained-on" in cli.error(*words)
    words += ["--name", "whole", "--trained-on", "x", "--paper"]
    assert "not a web address" in cli.error(*words, "javascript:alert(1)")
    assert "exists already" in cli.error(*words, "https://example.org")


def test_signatures_are_never_ranked_together(board):
    leaderboard.add(
        board.parent / "5.json",
        board,
        dataset="demo",
        train="test[:5]",
        name="Other facts",
        **ABOUT,
    )
    leaderboard.build(board)
    tables = (board / "tables.md").read_text().split("### ")[1:]
    assert sorted(("Whole" in table, "Other facts" in table) for table in tables) == [
        (False, True),
        (True, False),
    ]


def test_text_stays_text_and_the_bytes_repeat(board, tmp_path):
    paths = leaderboard.build(board)
    assert [p.read_bytes() for p in paths] == [
        p.read_bytes() for p in leaderboard.build(board, tmp_path / "again")
    ]
    markdown, latex, html, _ = (path.read_text() for path in paths)
    assert r"&lt;script&gt;alert(1)&lt;/script&gt; a\|b 5% x\_y \\input" in markdown
    assert "**100.00**" in markdown
    assert "(https://example.org/a_%28b%29)" in markdown
    assert r"a\textbar{}b 5\% x\_y \textbackslash{}input\{secret\}" in latex
    assert r"$^\dagger$" in latex
    assert "&lt;script&gt;alert(1)" in html
    assert "<script>alert" not in html
    with paths[3].open(newline="") as file:
        assert [row["System"] for row in csv.DictReader(file)] == ["Whole", f"'{NASTY}"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(board):
    leaderboard.build(board)
    for source in (board / "tables.tex", COMMITTED / "tables.tex"):
        words = ["pdflatex", "-halt-on-error", "-interaction=batchmode", source]
        assert subprocess.run(words, cwd=board, capture_output=True).returncode == 0


def test_the_committed_tables_are_what_build_gives(cli):
    cli("leaderboard", "build", "--board", COMMITTED, "--check")


def test_stale_tables_fail_the_check(board, cli):
    leaderboard.build(board)
    (board / "entries/demo-test-docred-whole.json").unlink()
    assert "out of date" in cli.error("leaderboard", "build", "--board", board, "--check")


def test_the_committed_entries_verify(data_dir):
    assert set(statuses(COMMITTED, data_dir)) == {"verified"}


@pytest.mark.parametrize("figure", ['"775"', '"abc"', "77.5"])
def test_a_quoted_figure_is_a_percentage(figure, board, cli):
    fields = "".join(f'{key} = "x"\n' for key in ("dataset", "metric", "system", "source", "url"))
    (board / "quoted.toml").write_text(f"[[figure]]\n{fields}f1 = {figure}")
    assert "a percentage in quotes" in cli.error("leaderboard", "build", "--board", board)
