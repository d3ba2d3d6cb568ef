"""Choosing a device and a precision by asking the hardware, and running out of its memory."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
        if precision == "int8":
            raise DocieError("int8 is for predict and evaluate. Train with another --precision.")
        if precision not in ("auto", *_DTYPES):
            raise unknown_name("precision", precision, ("auto", *_DTYPES, "int8"))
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
        """cuDNN's settings, for forward and backward passes.

        Its attention kernel is off, since it plans anew for each shape and ours change at every
        step. Its LSTMs and convolutions default to TF32, whose mantissa has only 10 bits.
        """
        had_attention = torch.backends.cuda.cudnn_sdp_enabled()
        cudnn: Any = torch.backends.cudnn
        precisions = cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision
        torch.backends.cuda.enable_cudnn_sdp(False)
        if self.precision == "fp32":
            cudnn.rnn.fp32_precision = cudnn.conv.fp32_precision = "ieee"
        try:
            yield
        finally:
            torch.backends.cuda.enable_cudnn_sdp(had_attention)
            cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision = precisions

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
    """The scores on the CPU. Raises DocieError if any is NaN or infinite."""
    scores = scores.cpu()
    if not scores.isfinite().all():
        raise scores_not_finite()
    return scores


def has_bf16(device: str) -> bool:
    """Whether the device has it natively. Emulated bf16 is many times slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


_REFUSED = re.compile(
    # PyTorch's allocator, C++, the system, and oneDNN (whose other failures name a descriptor).
    r"DefaultCPUAllocator|std::bad_alloc|Cannot allocate memory|could not create a primitive$"
    # CUDA's runtime and driver, as an AcceleratorError, and its libraries' workspaces.
    r"|(CUDA|HIP)( driver)? error: out of memory|CU[A-Z]+_STATUS_\w*ALLOC(ATION)?_FAILED"
)


def is_out_of_memory(error: Exception) -> bool:
    """Only PyTorch's GPU allocator has an exception for it; all others have a message."""
    is_typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return is_typed or _REFUSED.search(str(error)) is not None


@contextmanager
def needing_memory(what: str) -> Iterator[None]:
    """Report running out of memory for `what`, which no smaller batch would help."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise DocieError(
            f"Out of memory for {what}. Repeat the command with more memory, "
            "or use a smaller encoder."
        ) from None


def release_freed_memory() -> None:
    """Hand glibc's free pages back, which otherwise pile up as tensors of new sizes come."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def limit_kernel_cache() -> None:
    """oneDNN keeps a compiled kernel for each of up to 1,024 shapes. Read at its first use."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
