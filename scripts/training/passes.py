"""Texts as the passes that a worker would make of them, and those as tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, gelu, linear, normalize, pad
from torch.nn.utils.rnn import pad_sequence

from holue.encoder import windows
from holue.encoder.layers import Weights
from holue.encoder.tokenizer import Tokenization

LONGEST = windows.PASSAGE + (windows.WINDOW - 1) * windows.PASSAGE_STEP  # tokens: one window
Passes = list[list[int]]


def passes_of(ids: list[int], tokenizer: Tokenization) -> Passes:
    passes = tokenizer.plan(np.array([min(len(ids), LONGEST)])).passes
    cuts = zip(passes.start, passes.end, strict=True)
    return [tokenizer.prefix + ids[start:end] + tokenizer.suffix for start, end in cuts]


class Packed(NamedTuple):
    """Passes end to end, shortest first. Only attention sees padding, among passes of a length."""

    ids: Tensor
    positions: Tensor
    lengths: Tensor  # of each pass
    owner: Tensor  # each pass's text
    groups: list[Tensor]  # for each: passes × its longest, true where there is a token

    @classmethod
    def of(cls, texts: Sequence[Passes]) -> "Packed":
        owned = sorted((len(ids), n, ids) for n, passes in enumerate(texts) for ids in passes)
        lengths, owner, rows = zip(*owned, strict=True)
        groups: list[list[int]] = []
        for length in lengths:
            if not groups or length > 1.5 * groups[-1][0] + 4:
                groups.append([])
            groups[-1].append(length)
        return cls(
            torch.tensor([token for row in rows for token in row]),
            torch.cat([torch.arange(length) for length in lengths]),
            torch.tensor(lengths),
            torch.tensor(owner),
            [pad_sequence([torch.ones(n, dtype=torch.bool) for n in g], True) for g in groups],
        )


def encode(weights: Weights, words: Tensor, packed: Packed) -> Tensor:
    """Each text's unit vector. `words` has the embedding of each of its tokens."""
    x = weights.norm(words + embedding(packed.positions, weights.positions))
    # A matrix product is compiled for each new shape, so the tokens are padded to a few sizes.
    x = pad(x, (0, 0, 0, -len(x) % 32)).to(weights.layers[0].query.weight.dtype)
    for layer in weights.layers:
        joint = linear(
            x, *(torch.cat([getattr(m, p) for m in layer[:3]]) for p in ("weight", "bias"))
        )
        x = layer.first_norm(x + layer.out(_attend(joint, packed, weights.heads)))
        x = layer.second_norm(x + layer.down(gelu(layer.up(x))))
    of_pass = torch.repeat_interleave(packed.lengths)
    sums = torch.zeros(len(packed.lengths), x.shape[1]).index_add(
        0, of_pass, x[: len(words)].float()
    )
    texts = torch.zeros(int(packed.owner.max()) + 1, x.shape[1])
    return normalize(texts.index_add(0, packed.owner, normalize(sums)))


def _attend(joint: Tensor, packed: Packed, heads: int) -> Tensor:
    mixed = []
    sizes = [int(real.sum()) for real in packed.groups]
    *of_groups, padding = joint.split([*sizes, len(joint) - sum(sizes)])
    for real, rows in zip(packed.groups, of_groups, strict=True):
        grid = rows.index_select(0, real.flatten().cumsum(0) - 1).view(*real.shape, 3, heads, -1)
        query, key, value = grid.float().permute(2, 0, 3, 1, 4)  # bf16 is slower here
        logits = query @ key.mT * query.shape[-1] ** -0.5 - 1e4 * ~real[:, None, None]
        found = logits.softmax(-1) @ value
        cells = real.flatten().nonzero()[:, 0]
        mixed.append(found.transpose(1, 2).reshape(real.numel(), -1).index_select(0, cells))
    return pad(torch.cat(mixed).to(joint.dtype), (0, 0, 0, len(padding)))
