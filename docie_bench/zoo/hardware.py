"""Choosing a device and a precision by asking the hardware."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from msgspec import Struct

from docie_bench.errors import DocieError, unknown_name
from docie_bench.runs.processes import take_gpu, world_size

_DEVICES = ("auto", "cpu", "cuda")
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Hardware(Struct, frozen=True):
    device: str
    precision: str
    is_precision_automatic: bool = False

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        if device not in _DEVICES:
            raise unknown_name("device", device, _DEVICES)
        if precision not in ("auto", *_DTYPES):
            raise unknown_name("precision", precision, ("auto", *_DTYPES))
        has_gpu = device != "cpu" and take_gpu()
        if device == "cuda" and not has_gpu:
            raise DocieError(
                f"--device cuda was asked for, but PyTorch {torch.__version__} finds no GPU. "
                "Use --device cpu, or check the driver and that PyTorch is a CUDA build."
            )
        device = "cuda" if has_gpu else "cpu"
        if is_automatic := precision == "auto":
            precision = "bf16" if has_bf16(device) else "fp16" if device == "cuda" else "fp32"
        if (device, precision) == ("cpu", "fp16"):
            raise DocieError("fp16 needs a GPU. On a CPU use --precision bf16 or fp32.")
        if (device, precision) == ("cuda", "bf16") and not has_bf16(device):
            raise DocieError("This GPU has no bf16. Use --precision fp16 or fp32.")
        return cls(device, precision, is_automatic)

    def without_fp16(self) -> "Hardware":
        if self.precision != "fp16":
            return self
        if not self.is_precision_automatic:
            raise DocieError("This model overflows in fp16. Use --precision bf16 or fp32.")
        return Hardware(self.device, "fp32", True)

    @contextmanager
    def attention(self) -> Iterator[None]:
        """Without cuDNN's kernel, which plans anew for each shape. Ours change at every step."""
        was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:
            yield
        finally:
            torch.backends.cuda.enable_cudnn_sdp(was_enabled)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """For every forward pass."""
        is_mixed = self.precision != "fp32"
        dtype = _DTYPES[self.precision] if is_mixed else None
        with self.attention(), torch.autocast(self.device, dtype, is_mixed):
            yield

    def describe(self) -> str:
        processes = world_size()
        cpu = f"{_processor()}, {torch.get_num_threads()} threads"
        one = torch.cuda.get_device_name() if self.device == "cuda" else cpu
        return one if processes == 1 else f"{processes} x {one}"


def scores_not_finite() -> DocieError:
    return DocieError("The model's scores are not finite. Try --precision fp32.")


def finite(scores: torch.Tensor) -> torch.Tensor:
    """Checked, and on the CPU."""
    scores = scores.cpu()
    if not scores.isfinite().all():
        raise scores_not_finite()
    return scores


def has_bf16(device: str) -> bool:
    """In hardware. Emulated bf16 is many times slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
