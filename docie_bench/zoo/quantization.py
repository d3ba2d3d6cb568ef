"""An encoder's linear layers in int8, for prediction on a CPU.

A transformer's activations have a few outliers, which in int8 leave little resolution for the
rest. So each token has its own scale, and inputs and weights are first rotated by a Hadamard
matrix, which spreads the outliers and leaves the product as it is (as in QuaRot, Ashkboos et al.
2024). ONNX Runtime multiplies the integers.
"""

import math
import os
from functools import cache
from pathlib import Path
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from docie_bench.errors import DocieError
from docie_bench.zoo.extractor import Extractor
from docie_bench.zoo.hardware import Hardware
from docie_bench.zoo.harness import move_to
from docie_bench.zoo.parts.encoder import EncoderNetwork

_ROTATED_TOGETHER = 32  # a larger block costs more, and is no more exact
_LARGEST_WEIGHT = 63  # 7 bits, since a CPU without VNNI adds pairs of products in 16 bits
PRODUCT_GRAPH = Path(__file__).with_name("int8_product.onnx")
"""One DynamicQuantizeMatMul, whose source is in its test. Importing onnx to parse that is slow."""


@cache
def _session(threads: int) -> Any:
    """One for all layers, since each session has threads of its own."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or its import reports to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # PyTorch's threads need the cores between two products.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(PRODUCT_GRAPH, options, ["CPUExecutionProvider"])


class Int8Linear(nn.Module):
    """Stands in for an `nn.Linear`. It keeps the fp32 parameters, which are what is saved."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = linear.weight
        self.bias = linear.bias
        block = math.gcd(linear.in_features, _ROTATED_TOGETHER)
        self.rotation = torch.from_numpy(hadamard(block)).float() / math.sqrt(block)
        rows, peaks = self._normalized(linear.weight.detach())
        self.quantized = {
            "weight": (rows * _LARGEST_WEIGHT).round().to(torch.int8).T.contiguous().numpy(),
            "scales": (peaks[:, 0] / _LARGEST_WEIGHT).numpy(),
        }

    def _normalized(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The rows, rotated and divided by their largest magnitudes; and those, (rows, 1)."""
        blocks = rows.reshape(-1, len(self.rotation))
        rotated = (blocks @ self.rotation).view(-1, rows.shape[-1])
        peaks = rotated.abs().amax(dim=1, keepdim=True).clamp_min(1e-12)
        return rotated.div_(peaks), peaks

    def forward(self, inputs: Tensor) -> Tensor:
        rows, peaks = self._normalized(inputs.detach())
        session = _session(torch.get_num_threads())
        (products,) = session.run(None, {"inputs": rows.numpy(), **self.quantized})
        outputs = torch.from_numpy(products).mul_(peaks).view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs.add_(self.bias)


def _encoder_linears(extractor: Extractor[Any]) -> dict[str, nn.Linear]:
    """None of a sequence-to-sequence model, whose own loop reads their weights."""
    network = extractor.network
    layers = network.encoder.named_modules() if isinstance(network, EncoderNetwork) else ()
    return {name: layer for name, layer in layers if type(layer) is nn.Linear}


def encoder_width(extractor: Extractor[Any]) -> int:
    """The fewest inputs of a layer that can be quantized; 0 if there is no such layer."""
    return min((layer.in_features for layer in _encoder_linears(extractor).values()), default=0)


def quantize(extractor: Extractor[Any]) -> None:
    """Put the encoder into int8, and run the rest in fp32. The model can then only predict."""
    if not encoder_width(extractor):
        raise DocieError("int8 is for models that are built on an encoder. Leave --precision out.")
    move_to(extractor, Hardware("cpu", "fp32"))
    _session(torch.get_num_threads())  # so that the first prediction does not wait for it
    for name, layer in _encoder_linears(extractor).items():
        extractor.network.encoder.set_submodule(name, Int8Linear(layer))
