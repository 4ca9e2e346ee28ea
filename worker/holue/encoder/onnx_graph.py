"""Writes a BERT-family model as a graph of ONNX Runtime's fused operators.

Built from the weights, not traced: the runtime's optimiser fuses a traced graph only when it
recognises the patterns, and those change with each release of transformers.
"""

from collections.abc import Sequence
from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from holue.encoder.layers import read_weights
from holue_gallery.errors import HolueError

FUSED = {
    "Attention", "BiasGelu", "DynamicQuantizeMatMul", "EmbedLayerNormalization",
    "MultiHeadAttention", "SkipLayerNormalization",
}  # fmt: skip
MAX_BYTES = 2**31 - 2**20  # of a protocol buffer
INT8_RANGE = 63  # seven bits: with eight, x86 without VNNI overflows in its 16-bit sums


class _Graph:
    def __init__(self, int8: bool) -> None:
        self._int8 = int8
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def add(self, operator: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._weight(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        domain = "com.microsoft" if operator in FUSED else ""
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def add_product(self, x: str, weight: Tensor, *bias: Tensor) -> str:
        """In int8, each output has its own scale; the input's is found when it runs."""
        if not self._int8:
            return self.add("MatMul", x, weight.T)
        scales = weight.abs().amax(1).clamp(min=1e-12) / INT8_RANGE
        rounded = (weight.T / scales).round().to(torch.int8)
        return self.add("DynamicQuantizeMatMul", x, rounded, scales, "", *bias)

    def add_attention(self, x: str, qkv: Sequence[Any], heads: int) -> str:
        if self._int8:
            products = (self.add_product(x, each.weight, each.bias) for each in qkv)
            return self.add("MultiHeadAttention", *products, "", "lengths", num_heads=heads)
        weight, bias = torch.cat([p.weight for p in qkv]).T, torch.cat([p.bias for p in qkv])
        return self.add("Attention", x, weight, bias, "lengths", num_heads=heads)

    def add_residual(self, x: str, skip: str, linear: Any, norm: Any) -> str:
        x = self.add_product(x, linear.weight)
        tensors = norm.weight, norm.bias, linear.bias
        return self.add("SkipLayerNormalization", x, skip, *tensors, epsilon=norm.eps)

    def _weight(self, tensor: Tensor) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(tensor.detach().contiguous().numpy(), name))
        return name


def build_graph(model: Any, *, int8: bool) -> bytes:
    """Inputs `ids` (rows × longest) and `lengths`; the output is the last layer's token states."""
    if 4 * model.num_parameters() > MAX_BYTES:
        raise HolueError("the onnx backend takes no model over 2 GB")
    graph, (words, positions, norm, layers, heads) = _Graph(int8), read_weights(model)
    tables = words, positions, "", norm.weight, norm.bias
    x = graph.add("EmbedLayerNormalization", "ids", "", *tables, epsilon=norm.eps)
    graph.nodes[-1].output.append("unused")
    for layer in layers:
        x = graph.add_residual(
            graph.add_attention(x, layer[:3], heads), x, layer.out, layer.first_norm
        )
        wide = graph.add("BiasGelu", graph.add_product(x, layer.up.weight), layer.up.bias)
        x = graph.add_residual(wide, x, layer.down, layer.second_norm)

    inputs = [
        helper.make_tensor_value_info("ids", TensorProto.INT32, ["rows", "longest"]),
        helper.make_tensor_value_info("lengths", TensorProto.INT32, ["rows"]),
    ]
    outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(graph.nodes, "backbone", inputs, outputs, graph.weights)
    return helper.make_model(whole, opset_imports=opsets, ir_version=9).SerializeToString()
