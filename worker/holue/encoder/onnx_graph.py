"""Writes a BERT-family model as an ONNX graph on packed sequences: only attention sees padding.

Built from the weights, not traced, and meant to run with the optimiser off: on a CPU, its fused
SkipLayerNormalization takes five times as long as the two operators that it replaces.
"""

from collections.abc import Mapping
from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn.functional import pad

from holue.encoder.layers import Layer, Weights
from holue_gallery.errors import HolueError

MAX_BYTES = 2**31 - 2**20  # of a protocol buffer
INPUTS = {
    "embedded": (TensorProto.FLOAT, ["tokens", "width"]),  # each token's word's embedding
    "positions": (TensorProto.INT64, ["tokens"]),
    "cells": (TensorProto.INT64, ["tokens"]),  # each token's place in the padded grid, flattened
    "grid": (TensorProto.INT64, ["rows", "longest"]),  # each cell's token; for padding, any
    "mask": (TensorProto.FLOAT, ["rows", 1, "longest", "longest"]),  # added to attention's logits
}

REACH = 127  # the steps on either side of zero that a byte has
MIDDLE = 128  # inputs are unsigned, and this byte stands for zero
LEAST_GELU, GELU_ZERO = -0.17, 16  # GELU is hardly ever negative, so its zero is a low byte
TINY = 1e-12


class FloatGraph:
    """Its output is the last layer's state of each token."""

    def __init__(self, weights: Weights) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        positions = self._add("Gather", weights.positions, "positions")
        self._output = self._norm("embedded", positions, weights.norm)
        for layer in weights.layers:
            self._output = self._layer(self._output, layer, weights.heads)

    def serialised(self) -> bytes:
        if sum(each.ByteSize() for each in self._constants) > MAX_BYTES:
            raise HolueError("the onnx backend takes no model whose layers have over 2 GB")
        inputs = [helper.make_tensor_value_info(name, *form) for name, form in INPUTS.items()]
        outputs = [helper.make_tensor_value_info(self._output, TensorProto.FLOAT, None)]
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        whole = helper.make_graph(self._nodes, "backbone", inputs, outputs, self._constants)
        return helper.make_model(whole, opset_imports=opsets, ir_version=10).SerializeToString()

    def _layer(self, x: str, layer: Layer, heads: int) -> str:
        projected = self._linears(x, layer.query, layer.key, layer.value)
        padded = [self._add("Gather", each, "grid") for each in projected]
        mixed = self._add("Attention", *padded, "mask", q_num_heads=heads, kv_num_heads=heads)
        mixed = self._add("Gather", self._add("Flatten", mixed, axis=2), "cells")
        (attended,) = self._linears(mixed, layer.out)
        x = self._norm(attended, x, layer.first_norm)
        (wide,) = self._linears(x, layer.up)
        narrow = self._linear_after_gelu(self._add("Gelu", wide), layer.down)
        return self._norm(narrow, x, layer.second_norm)

    def _linears(self, x: str, *modules: Any) -> list[str]:
        """Each of the same input."""
        return [self._add("Gemm", x, each.weight.T, each.bias) for each in modules]

    def _linear_after_gelu(self, x: str, module: Any) -> str:
        return self._linears(x, module)[0]

    def _norm(self, x: str, skip: str, norm: Any) -> str:
        x = self._add("Add", x, skip)
        return self._add("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)

    def _add(self, operator: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, tensor: Tensor) -> str:
        name = f"weight{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(tensor.detach().contiguous().numpy(), name))
        return name


class Int8Graph(FloatGraph):
    """Multiplies in bytes. Every token and every output has a scale of its own.

    One scale for a whole pass would be quicker, but lets a text's scores depend on the others.
    `peaks` has, for some linear layers, the largest size that each input had on a sample.
    """

    def __init__(self, weights: Weights, peaks: Mapping[Any, Tensor]) -> None:
        self._peaks = peaks
        super().__init__(weights)

    def _linears(self, x: str, *modules: Any) -> list[str]:
        weights = [each.weight for each in modules]
        if modules[0] in self._peaks:
            factors = _smoothing(self._peaks[modules[0]], torch.cat(weights))
            x = self._add("Mul", x, 1 / factors)
            weights = [each * factors for each in weights]
        scales = self._token_scales(self._add("Abs", x), REACH, TINY)
        rounded = self._rounded(x, scales, MIDDLE)
        return [
            self._product(rounded, scales, MIDDLE, weight, module.bias)
            for weight, module in zip(weights, modules, strict=True)
        ]

    def _linear_after_gelu(self, x: str, module: Any) -> str:
        scales = self._token_scales(x, 255 - GELU_ZERO, -LEAST_GELU / GELU_ZERO)
        rounded = self._rounded(x, scales, GELU_ZERO)
        return self._product(rounded, scales, GELU_ZERO, module.weight, module.bias)

    def _token_scales(self, sizes: str, steps: int, least: float) -> str:
        """A column: for each token, the size of a step if its largest value takes so many."""
        largest = self._add("ReduceMax", sizes, torch.tensor([1]))
        step = self._add("Div", largest, torch.tensor(float(steps)))
        return self._add("Max", step, torch.tensor(least))

    def _rounded(self, x: str, scales: str, zero: int) -> str:
        flat = self._add("Reshape", scales, torch.tensor([-1]))
        zeros = self._add("Expand", _byte(zero), self._add("Shape", flat))
        return self._add("QuantizeLinear", x, flat, zeros, axis=0)

    def _product(self, rounded: str, scales: str, zero: int, weight: Tensor, bias: Tensor) -> str:
        stored, steps = rounded_weights(weight)
        inputs = rounded, stored.T, torch.tensor(1.0), steps, _byte(zero)
        product = self._add("MatMulIntegerToFloat", *inputs, domain="com.microsoft")
        return self._add("Add", self._add("Mul", product, scales), bias)


def rounded_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """In signed bytes, with the size of each output's step.

    x86 without VNNI adds each two neighbouring products in 16 bits. That cannot overflow while
    the two weights add up to 128 at most.
    """
    pairs = pad(weight, (0, weight.shape[1] % 2)).unflatten(1, (-1, 2)).sum(2)
    largest = torch.cat([weight, pairs], 1).abs().amax(1)
    steps = largest.clamp(min=TINY) / REACH
    return (weight / steps[:, None]).round().to(torch.int8), steps


def _smoothing(peaks: Tensor, weight: Tensor) -> Tensor:
    """What to divide each input by, and multiply its weights by, which leaves the product alone.

    A few inputs are always far larger than the rest, and would take up most of a token's steps.
    This shares their size evenly with the weights.
    """
    typical_weights = weight.square().mean(0).sqrt()
    return (peaks.clamp(min=1e-2) / typical_weights.clamp(min=1e-4)).sqrt()


def _byte(value: int) -> Tensor:
    return torch.tensor(value, dtype=torch.uint8)
