"""Writes a BERT-family model as a graph of ONNX Runtime's fused operators.

Built from the weights, not traced: the runtime's optimiser fuses a traced graph only when it
recognises the patterns, and those change with each release of transformers.
"""

from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from holue_gallery.errors import HolueError

FUSED = {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"}
MAX_BYTES = 2**31 - 2**20  # of a protocol buffer
# Query, key, value, output and its norm; then the two feed-forward layers and their norm.
BERT = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
)
DISTILBERT = (
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm"
)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def add(self, operator: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._weight(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        domain = "com.microsoft" if operator in FUSED else ""
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def add_residual(self, x: str, skip: str, linear: Any, norm: Any) -> str:
        x = self.add("MatMul", x, linear.weight.T)
        tensors = norm.weight, norm.bias, linear.bias
        return self.add("SkipLayerNormalization", x, skip, *tensors, epsilon=norm.eps)

    def _weight(self, tensor: Tensor) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(tensor.detach().contiguous().numpy(), name))
        return name


def build_graph(model: Any) -> bytes:
    """Inputs `ids` (rows × longest) and `lengths`; the output is the last layer's token states."""
    config, embeddings = model.config, model.embeddings
    if 4 * model.num_parameters() > MAX_BYTES or hasattr(model, "embeddings_project"):
        raise HolueError("the onnx backend takes no model over 2 GB or with narrow embeddings")
    # RoBERTa numbers positions from just after its padding token.
    positions = embeddings.position_embeddings.weight[getattr(embeddings, "padding_idx", -1) + 1 :]
    if hasattr(embeddings, "token_type_embeddings"):
        positions = positions + embeddings.token_type_embeddings.weight[0]

    graph, norm = _Graph(), embeddings.LayerNorm
    tables = embeddings.word_embeddings.weight, positions, "", norm.weight, norm.bias
    x = graph.add("EmbedLayerNormalization", "ids", "", *tables, epsilon=norm.eps)
    graph.nodes[-1].output.append("unused")
    distilled = config.model_type == "distilbert"
    for layer in (model.transformer if distilled else model.encoder).layer:
        parts = map(layer.get_submodule, (DISTILBERT if distilled else BERT).split())
        *qkv, out, first_norm, up, down, second_norm = parts
        weight, bias = torch.cat([p.weight for p in qkv]).T, torch.cat([p.bias for p in qkv])
        heads = config.num_attention_heads
        mixed = graph.add("Attention", x, weight, bias, "lengths", num_heads=heads)
        x = graph.add_residual(mixed, x, out, first_norm)
        wide = graph.add("BiasGelu", graph.add("MatMul", x, up.weight.T), up.bias)
        x = graph.add_residual(wide, x, down, second_norm)

    inputs = [
        helper.make_tensor_value_info("ids", TensorProto.INT32, ["rows", "longest"]),
        helper.make_tensor_value_info("lengths", TensorProto.INT32, ["rows"]),
    ]
    outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(graph.nodes, "backbone", inputs, outputs, graph.weights)
    return helper.make_model(whole, opset_imports=opsets, ir_version=9).SerializeToString()
