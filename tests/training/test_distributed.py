import os
import socket
import subprocess
import sys

import pytest
import record_gradients
import torch

import docie_bench
from docie_bench import Result


def launch(processes, *words):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        processes,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    command = [sys.executable, *(torchrun if processes > 1 else []), *words]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    outcome = subprocess.run(
        list(map(str, command)),
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert outcome.returncode == 0, outcome.stderr
    return outcome


@pytest.mark.parametrize("model", ["gadepo", "tempgen"])
def test_two_processes_give_the_gradient_and_predictions_of_one(
    model, encoders, incidents, tmp_path
):
    """Batches of 3 and a last one of 1, so that one process has fewer examples, or none."""
    settings = {"batch_size": 3, "dropout": 0, "token_budget": 1, "warmup": 0, "epochs": 2}
    if model == "gadepo":
        data = [
            "--dataset",
            "demo",
            "--train",
            "train[:7]",
            "--dev",
            "dev[:3]",
            "--test",
            "test[:5]",
        ]
        settings |= {"encoder": encoders["bert"], "classifier_width": 32, "block_size": 8}
    else:
        data = ["--dataset", "muc4", "--data-dir", incidents]
        settings |= {"encoder": encoders["bart"], "max_target": 64}
    words = [
        "run",
        model,
        *data,
        "--preset",
        "small",
        "--device",
        "cpu",
        "--precision",
        "fp32",
        "--save-every",
        "0",
    ]
    words += [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    for count in (1, 2):
        outcome = launch(
            count,
            record_gradients.__file__,
            tmp_path / f"{count}.pt",
            *words,
            "--output",
            tmp_path / str(count),
        )
        assert outcome.stdout.count("overall") == 1
    torch.testing.assert_close(
        torch.load(tmp_path / "2.pt"), torch.load(tmp_path / "1.pt"), atol=1e-5, rtol=1e-3
    )
    one, two = Result.load(tmp_path / "1"), Result.load(tmp_path / "2")
    assert one.predictions_fingerprint == two.predictions_fingerprint
    assert [e["loss"] for e in two.run.epochs] == pytest.approx(
        [e["loss"] for e in one.run.epochs], rel=1e-4
    )


def test_two_processes_predict_each_document_once(runs, cli, tmp_path):
    docie_bench.export("demo", "train[:7]", tmp_path / "in.jsonl")
    words = [
        "predict",
        runs["atlop"],
        tmp_path / "in.jsonl",
        "--device",
        "cpu",
        "--precision",
        "fp32",
    ]
    launch(2, "-m", "docie_bench", *words, "--output", tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == cli(*words).stdout != ""
