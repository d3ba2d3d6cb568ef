"""Whole processes that score, beside one that only loads the same JSON. Needs DOCIE_BENCH_DATA."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tabulate import tabulate
from timing import take_turns

DATA = Path(os.environ["DOCIE_BENCH_DATA"])
COMMAND = str(Path(sys.executable).with_name("docie-bench"))
TEST, DEV = (DATA / f"redocred/{split}_revised.json" for split in ("test", "dev"))
LOAD_ONLY = "import json, sys; kept = [json.load(open(path)) for path in sys.argv[1:]]"
# The peak of a child of a small process: Linux starts a child's peak at its parent's size.
PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], capture_output=True, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write_copies(folder, copies):
    """Re-DocRED test so many times over, and predictions that get two thirds of it right."""
    documents = json.loads(TEST.read_text())
    gold = [d | {"title": d["title"] + " " * copy} for copy in range(copies) for d in documents]
    predictions = [
        {
            "title": d["title"],
            "h_idx": f["h"],
            "t_idx": f["t"] if n % 3 else 0,
            "r": f["r"],
            "evidence": f["evidence"],
        }
        for d in gold
        for n, f in enumerate(d["labels"])
    ]
    paths = folder / f"gold{copies}.json", folder / f"predictions{copies}.json"
    for path, content in zip(paths, (gold, predictions), strict=True):
        path.write_text(json.dumps(content))
    return paths


def main(folder):
    (gold, once), (gold_tenfold, tenfold) = write_copies(folder, 1), write_copies(folder, 10)
    templates = ["--dataset", "muc4_templates", "--split", "dev"]
    subprocess.run(
        [COMMAND, "export", *templates, "--as", "gold", "--output", folder / "muc"], check=True
    )
    redocred = ["--dataset", "redocred", "--train", DEV, "--breakdown"]
    commands = {
        "json.load of test, train and predictions": [
            sys.executable,
            "-c",
            LOAD_ONLY,
            TEST,
            DEV,
            once,
        ],
        "score Re-DocRED test, every breakdown": [COMMAND, "score", once, *redocred],
        "the same with 10,000 resamples": [
            COMMAND,
            "score",
            once,
            *redocred,
            "--resamples",
            "10000",
        ],
        "score 500 documents": [COMMAND, "score", once, "--gold", gold, *redocred],
        "score 5,000 documents": [COMMAND, "score", tenfold, "--gold", gold_tenfold, *redocred],
        "gtt, MUC-4 dev against its gold": [COMMAND, "score", folder / "muc", *templates],
        "--help": [COMMAND, "--help"],
    }
    quietly = partial(subprocess.run, capture_output=True, check=True)
    seconds = take_turns({name: partial(quietly, words) for name, words in commands.items()}, 5)
    peaks = {
        name: int(quietly([sys.executable, "-c", PEAK, *words]).stdout) / 1024
        for name, words in commands.items()
    }
    print(
        tabulate(
            [[name, seconds[name], round(peaks[name])] for name in commands],
            ["", "seconds", "peak MiB"],
            floatfmt=".3f",
        )
    )
    load, score, _, small, large, *_ = commands
    print(f"\nscore / json.load: {seconds[score] / seconds[load]:.2f}")
    print(
        f"10x the documents: {seconds[large] / seconds[small]:.1f}x the time,",
        f"{peaks[large] / peaks[small]:.1f}x the memory",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
