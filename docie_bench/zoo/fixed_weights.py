"""Work on the weights that prediction does once, where training has to do it at every step."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

Value = TypeVar("Value")

_USUAL_ROWS = 256  # only a hint for the layout
_kept: ContextVar[dict[Hashable, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def fixed_weights() -> Iterator[None]:
    """A promise that no weight changes, and that no gradient is wanted."""
    token = _kept.set({})
    try:
        with torch.no_grad():
            yield
    finally:
        _kept.reset(token)


def once(key: Hashable, make: Callable[[], Value]) -> Value:
    """`make()`, which is called only the first time while the weights are fixed."""
    kept = _kept.get()
    if kept is None:
        return make()
    if key not in kept:
        kept[key] = make()
    value: Value = kept[key]
    return value


@cache
def _can_pack(dtype: torch.dtype) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    is_bf16 = dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return is_bf16 or dtype == torch.float32


def linear(states: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """`functional.linear`, whose CPU kernel rearranges the weight on every call, in `dtype`.

    These are the operators that torch.compile lowers a frozen layer to; it cannot take them in.
    """
    is_fixed = not torch.compiler.is_compiling() and _kept.get() is not None
    if not (is_fixed and states.is_cpu and _can_pack(dtype)):
        return functional.linear(states, weight, bias)

    def pack() -> tuple[Tensor, Tensor | None, Tensor]:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _USUAL_ROWS)
        # The weight is kept too, so that no other tensor gets its address.
        return packed, None if bias is None else bias.to(dtype), weight

    packed, own_bias, _ = once((weight.data_ptr(), weight.shape, dtype), pack)
    output: Tensor = torch.ops.mkldnn._linear_pointwise(
        states.to(dtype), packed, own_bias, "none", [], ""
    )
    return output
