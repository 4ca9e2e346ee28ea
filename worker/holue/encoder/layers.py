"""The weights of a BERT-family model, under one set of names."""

from typing import Any, NamedTuple

from torch import Tensor

from holue_gallery.errors import HolueError

ARCHITECTURES = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
# In the order of `Layer`.
BERT = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
)
DISTILBERT = (
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm"
)


class Layer(NamedTuple):
    query: Any
    key: Any
    value: Any
    out: Any
    first_norm: Any
    up: Any
    down: Any
    second_norm: Any


class Weights(NamedTuple):
    words: Tensor
    positions: Tensor  # with the one token type's embedding added
    norm: Any
    layers: list[Layer]
    heads: int


def check_architecture(config: dict[str, Any]) -> None:
    if (kind := config.get("model_type")) not in ARCHITECTURES:
        raise HolueError(f"the fast backends do not know the architecture {kind}")


def read_weights(model: Any) -> Weights:
    embeddings, distilled = model.embeddings, model.config.model_type == "distilbert"
    if hasattr(model, "embeddings_project"):
        raise HolueError("the fast backends take no model with narrow embeddings")
    # RoBERTa numbers positions from just after its padding token.
    positions = embeddings.position_embeddings.weight[getattr(embeddings, "padding_idx", -1) + 1 :]
    if hasattr(embeddings, "token_type_embeddings"):
        positions = positions + embeddings.token_type_embeddings.weight[0]
    layers = [
        Layer(*map(layer.get_submodule, (DISTILBERT if distilled else BERT).split()))
        for layer in (model.transformer if distilled else model.encoder).layer
    ]
    heads = model.config.num_attention_heads
    return Weights(
        embeddings.word_embeddings.weight, positions.detach(), embeddings.LayerNorm, layers, heads
    )
