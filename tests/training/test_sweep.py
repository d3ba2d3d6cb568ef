import json
import re
from pathlib import Path

import pytest

SHIPPED = sorted((Path(__file__).parents[2] / "sweeps").glob("*.toml"))
GRID = """seeds = [1, 2]
[settings]
model = "atlop"
dataset = "demo"
preset = "small"
epochs = 1
dev = "dev[:2]"
test = "test[:2]"
classifier_width = 16
block_size = 8
[grid]
train = ["train[:25%]", "train[:4]"]
"""


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_sweeps_pass_a_dry_run(path, cli):
    assert "settings, each with the seeds" in cli("sweep", path, "--dry-run").stdout


def test_a_sweep_runs_and_skips_what_is_finished(encoders, cli, tmp_path):
    (tmp_path / "grid.toml").write_bytes(GRID.replace("\n", "\r\n").encode("utf-8-sig"))
    words = [
        "sweep",
        tmp_path / "grid.toml",
        "--set",
        f"encoder={encoders['bert']}",
        "--output",
        tmp_path / "out",
    ]
    first, again = cli(*words), cli(*words)
    assert [outcome.stderr.count("Training atlop") for outcome in (first, again)] == [4, 0]
    assert "on 12 documents" in first.stderr
    assert first.stdout == again.stdout
    assert len((tmp_path / "out/table.csv").read_text().splitlines()) == 3
    assert (tmp_path / "out/plot.svg").read_text().count("<circle") == 2
    for seed, score in {1: 0.125, 2: 0.375}.items():
        for path in tmp_path.glob(f"out/*/seed-{seed}/result.json"):
            fields = json.loads(path.read_text())
            fields["run"]["epochs"][0]["f1"] = score
            path.write_text(json.dumps(fields))
    assert cli(*words).stdout.count("25.00") == 2
    assert re.search(r"Dev score.*25\.0", (tmp_path / "out/plot.svg").read_text(), re.DOTALL)


def test_a_wrong_encoder_of_any_point_stops_the_sweep_before_it_trains(encoders, cli, tmp_path):
    (tmp_path / "grid.toml").write_text(GRID + f"encoder = ['{encoders['bert']}', '{tmp_path}']")
    assert "config.json" in cli.error("sweep", tmp_path / "grid.toml", "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_missing_data_of_any_point_stops_the_sweep_before_it_trains(encoders, cli, tmp_path):
    grid = GRID + f"encoder = ['{encoders['bert']}']\ndataset = ['demo', 'redocred']"
    (tmp_path / "grid.toml").write_text(grid)
    where = "--output", tmp_path / "out", "--data-dir", tmp_path
    assert "train_revised.json" in cli.error("sweep", tmp_path / "grid.toml", *where)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epoch", 'Did you mean "epochs"'),
        ("train[:4]", "trian", 'train=trian: "trian" is neither'),
        ("seeds", "seed", "unknown field `seed`"),
        ("[grid]", "[grid", "not valid TOML"),
    ],
)
def test_a_faulty_sweep_is_refused_before_any_run(old, new, message, cli, tmp_path):
    (tmp_path / "grid.toml").write_text(GRID.replace(old, new))
    assert message in cli.error("sweep", tmp_path / "grid.toml", "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()
