"""A BERT-family encoder on packed sequences: no padding, and variable-length attention."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag, gelu, linear, scaled_dot_product_attention

from holue.encoder.backbone import Backbone, check_against
from holue.encoder.files import BackboneFiles
from holue.encoder.layers import check_architecture, read_weights
from holue.encoder.rows import Rows
from holue.encoder.torch_backbone import TorchBackbone
from holue_gallery.tensors import upload

TOLERANCE = {"cpu": 1e-3, "cuda": 2e-2}  # relative: on CUDA, both sides are in half precision


class PackedBackbone(Backbone):
    """For CUDA. On a CPU it runs with a plain stand-in for the attention kernel, to be tested."""

    def __init__(self, files: BackboneFiles, plain: TorchBackbone) -> None:
        super().__init__(plain.device)
        check_architecture(files.config)
        self._weights = read_weights(plain.model)
        self._qkv = [
            tuple(
                torch.cat([getattr(each, part).detach() for each in layer[:3]])
                for part in ("weight", "bias")
            )
            for layer in self._weights.layers
        ]
        self.token_budget = 65_536 if plain.device == "cuda" else 512
        check_against(plain, self, files, TOLERANCE[plain.device])

    def next_pass(self, lengths: np.ndarray, total: int) -> int:
        return int(lengths.cumsum().searchsorted(self.token_budget, "right"))

    @torch.no_grad()
    def sums(self, passes: Sequence[Rows]) -> Tensor:
        return torch.cat([self._run(rows) for rows in passes])

    def _run(self, rows: Rows) -> Tensor:
        offsets, longest = np.append(rows.starts, len(rows.ids)), int(rows.lengths.max())
        arrays = [rows.ids, rows.positions, offsets, rows.range_tokens, rows.bags]
        sent = upload(np.concatenate(arrays).astype(np.int32), self.device)  # one copy for all
        ids, positions, starts, picked, bag_starts = sent.split([len(each) for each in arrays])

        weights = self._weights
        x = weights.norm(embedding(ids, weights.words) + embedding(positions, weights.positions))
        for layer, (weight, bias) in zip(weights.layers, self._qkv, strict=True):
            query, key, value = linear(x, weight, bias).view(len(x), 3, weights.heads, -1).unbind(1)
            mixed = _attend(query, key, value, starts, longest)
            x = layer.first_norm(layer.out(mixed.flatten(1)).add_(x))
            x = layer.second_norm(layer.down(gelu(layer.up(x))).add_(x))
        return embedding_bag(picked, x.float(), bag_starts, mode="sum")


def _attend(query: Tensor, key: Tensor, value: Tensor, starts: Tensor, longest: int) -> Tensor:
    """Each is tokens × heads × width; a token attends to those of its own sequence."""
    if not query.is_cpu:
        starts = starts.clone()  # aligned, as a slice of the upload is not
        # Flash attention by name. torch's `varlen_attn` is missing from older releases, and in
        # newer ones prefers cuDNN, which builds and keeps a plan for each new shape.
        return torch.ops.aten._flash_attention_forward(
            query, key, value, starts, starts, longest, longest,
            dropout_p=0.0, is_causal=False, return_debug_mask=False,
        )[0]  # fmt: skip
    owner = torch.repeat_interleave(starts.diff())
    query, key, value = (each.transpose(0, 1) for each in (query, key, value))
    return scaled_dot_product_attention(query, key, value, owner[:, None] == owner).transpose(0, 1)
