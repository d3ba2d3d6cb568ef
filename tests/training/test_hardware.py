import warnings
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file
from tiny_models import build, saved_in

from docie_bench import DocieError, Plan
from docie_bench.runs import processes
from docie_bench.training.optimizers import FusedRAdam
from docie_bench.training.trainer import Trainer
from docie_bench.zoo.hardware import Hardware
from docie_bench.zoo.harness import move_to
from docie_bench.zoo.pairs.atlop import AtlopNetwork


def warning(message, count):
    def probe():
        warnings.warn(message, stacklevel=1)
        return count

    return probe


OLD_DRIVER = warning("CUDA initialization: The NVIDIA driver is too old", False)
NO_NVML = warning("Can't initialize NVML", 0)


@pytest.fixture
def kernel_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_KERNEL_GPUS", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("is_available", "count", "error", "message"),
    [
        (OLD_DRIVER, lambda: 1, "", "too old.*cu126"),
        (warning("Error 804: forward compatibility", False), NO_NVML, "", "Error 804"),
        (lambda: False, lambda: 1, "", "not start.*cu126"),
        (lambda: True, lambda: 1, "no kernel image", "no kernel.*cu126"),
        (lambda: True, lambda: 1, "CUDA error: out of memory", "full or in use"),
        (lambda: True, lambda: 1, "CUDA error: CUBLAS_STATUS_ALLOC_FAILED", "full or in use"),
        (lambda: True, lambda: 1, "CUDA error: invalid device ordinal", "no more processes"),
    ],
)
def test_an_unusable_gpu_is_not_passed_over(
    is_available, count, error, message, kernel_gpus, monkeypatch
):
    (kernel_gpus / "0000:01:00.0").mkdir()
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "device_count", count)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError(error)))
    for device in ("auto", "cuda"):
        with pytest.raises(DocieError, match=f"{message}.*--device cpu"):
            Hardware.choose(device)
    assert Hardware.choose("cpu").device == "cpu"


@pytest.mark.usefixtures("kernel_gpus")
@pytest.mark.parametrize(
    "is_available", [lambda: False, warning("Error 34: CUDA driver is a stub library", False)]
)
def test_nvidias_libraries_without_a_gpu_mean_the_cpu(is_available, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "device_count", NO_NVML)
    assert Hardware.choose().device == "cpu"


def test_cudnn_attention_and_tf32_are_off_for_our_calls_alone(train, monkeypatch):
    def settings():
        return torch.backends.cuda.cudnn_sdp_enabled(), torch.backends.cudnn.rnn.fp32_precision

    seen, forward = set(), AtlopNetwork.forward

    def watched(self, **tensors):
        seen.add((self.training, *settings()))
        return forward(self, **tensors)

    monkeypatch.setattr(AtlopNetwork, "forward", watched)
    train()
    assert seen == {(True, False, "ieee"), (False, False, "ieee")}
    assert settings() == (True, "tf32")
    assert torch.backends.cudnn.allow_tf32  # which raises if the settings were left mixed


def test_a_gpu_gets_a_larger_budget_unless_one_is_set():
    plan, chosen = Plan("atlop", "demo"), Plan("atlop", "demo", settings={"token_budget": 99})
    assert [plan.recipe_on(device).token_budget for device in ("cpu", "cuda")] == [4096, 16384]
    assert chosen.recipe_on("cuda").token_budget == 99


def test_a_model_that_overflows_is_kept_out_of_fp16(encoders):
    extractor, _ = build("atlop", encoders["bert"])
    extractor.fits_fp16 = False
    assert move_to(extractor, Hardware("cpu", "fp16", True)).hardware.precision == "fp32"
    with pytest.raises(DocieError, match="overflows in fp16"):
        move_to(extractor, Hardware("cpu", "fp16"))


def test_radam_skips_a_step_that_overflowed():
    weight, scaler = torch.ones(2, requires_grad=True), torch.GradScaler("cpu")
    optimizer = FusedRAdam([{"params": [weight], "lr": 0.1, "weight_decay": 0}])
    for slope, expected in ((torch.inf, 1.0), (1.0, 0.9)):
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        assert weight.tolist() == pytest.approx([expected] * 2)


def test_a_half_precision_encoder_trains_and_resumes_in_fp32(
    train, encoders, tmp_path, monkeypatch
):
    settings = {"encoder": saved_in(torch.float16, encoders["bert"], tmp_path / "encoder")}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "_end_epoch", lambda _: 1 / 0)
        train(settings=settings)
    folder = train(settings=settings)
    assert "Resuming after step 2" in (folder / "log.txt").read_text()
    weights = load_file(folder / "model/model.safetensors")
    # The first pass's lexicon is integers.
    assert {t.dtype for t in weights.values() if t.is_floating_point()} == {torch.float32}
