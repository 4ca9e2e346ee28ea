"""Writes a BERT-family model as an ONNX graph on packed sequences: only attention sees padding.

Built from the weights, not traced, and meant to run with the optimiser off: on a CPU, its fused
SkipLayerNormalization takes five times as long as the two operators that it replaces.
"""

from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from holue.encoder.layers import Layer, read_weights
from holue_gallery.errors import HolueError

MAX_BYTES = 2**31 - 2**20  # of a protocol buffer
INT8_RANGE = 63  # seven bits: with eight, x86 without VNNI overflows in its 16-bit sums
ZERO = torch.tensor(128, dtype=torch.uint8)  # of a rounded input
INPUTS = {
    "ids": (TensorProto.INT64, ["tokens"]),
    "positions": (TensorProto.INT64, ["tokens"]),
    "cells": (TensorProto.INT64, ["tokens"]),  # each token's place in the padded grid, flattened
    "grid": (TensorProto.INT64, ["rows", "longest"]),  # each cell's token; for padding, any
    "mask": (TensorProto.FLOAT, ["rows", 1, "longest", "longest"]),  # added to attention's logits
}


class _Graph:
    def __init__(self, int8: bool) -> None:
        self._int8 = int8
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def add(self, operator: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._weight(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_linears(self, x: str, *modules: Any) -> list[str]:
        """Each of the same input. In int8, every token and every output has its own scale."""
        if not self._int8:
            return [self.add("Gemm", x, each.weight.T, each.bias) for each in modules]
        rounded, token_scales = self._add_rounding(x)

        def product(module: Any) -> str:
            scales = module.weight.abs().amax(1).clamp(min=1e-12) / INT8_RANGE
            weight = (module.weight.T / scales).round().to(torch.int8)
            inputs = rounded, weight, torch.tensor(1.0), scales, ZERO
            y = self.add("MatMulIntegerToFloat", *inputs, domain="com.microsoft")
            return self.add("Add", self.add("Mul", y, token_scales), module.bias)

        return list(map(product, modules))

    def add_norm(self, x: str, skip: str, norm: Any) -> str:
        x = self.add("Add", x, skip)
        return self.add("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)

    def add_layer(self, x: str, layer: Layer, heads: int) -> str:
        padded = [self.add("Gather", each, "grid") for each in self.add_linears(x, *layer[:3])]
        mixed = self.add("Attention", *padded, "mask", q_num_heads=heads, kv_num_heads=heads)
        mixed = self.add("Gather", self.add("Flatten", mixed, axis=2), "cells")
        x = self.add_norm(self.add_linears(mixed, layer.out)[0], x, layer.first_norm)
        wide = self.add("Gelu", *self.add_linears(x, layer.up))
        return self.add_norm(self.add_linears(wide, layer.down)[0], x, layer.second_norm)

    def _add_rounding(self, x: str) -> tuple[str, str]:
        """One scale for a whole pass is quicker, but lets a text's scores depend on the others."""
        peaks = self.add("ReduceMax", self.add("Abs", x), torch.tensor([1]))
        scales = self.add("Max", self.add("Div", peaks, torch.tensor(127.0)), torch.tensor(1e-12))
        flat = self.add("Reshape", scales, torch.tensor([-1]))
        zeros = self.add("Expand", ZERO, self.add("Shape", flat))
        return self.add("QuantizeLinear", x, flat, zeros, axis=0), scales

    def _weight(self, tensor: Tensor) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(tensor.detach().contiguous().numpy(), name))
        return name


def build_graph(model: Any, *, int8: bool) -> bytes:
    """Its output is the last layer's state of each token."""
    if 4 * model.num_parameters() > MAX_BYTES:
        raise HolueError("the onnx backend takes no model over 2 GB")
    graph, (words, positions, norm, layers, heads) = _Graph(int8), read_weights(model)
    x = graph.add_norm(
        graph.add("Gather", words, "ids"), graph.add("Gather", positions, "positions"), norm
    )
    for layer in layers:
        x = graph.add_layer(x, layer, heads)

    inputs = [helper.make_tensor_value_info(name, *form) for name, form in INPUTS.items()]
    outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)]
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(graph.nodes, "backbone", inputs, outputs, graph.weights)
    return helper.make_model(whole, opset_imports=opsets, ir_version=10).SerializeToString()
