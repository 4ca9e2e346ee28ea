"""Classes that were added to a large gallery without fitting it again, as a part of their own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from safetensors.torch import save
from torch import Tensor

from holue_gallery.model.model import Model
from holue_gallery.model.neighbours import Neighbours
from holue_gallery.parts import read_tensors


@dataclass(frozen=True)
class Block:
    """A row for each class, in the order of their names."""

    prototypes: Tensor
    thresholds: Tensor
    block_thresholds: Tensor
    block_tokens: Tensor
    thin: Tensor
    examples: Tensor  # μ of each distinct one
    labels: Tensor  # their classes, counted within the block
    shared_threshold: Tensor  # which the earlier classes rise to

    def pack(self) -> bytes:
        return save({name: tensor.contiguous() for name, tensor in vars(self).items()})

    @classmethod
    def unpack(cls, stored: bytes, device: str = "cpu") -> Block:
        return cls(**read_tensors(stored, device))


def extended(model: Model, blocks: Iterable[Block]) -> Model:
    """The prototypes are copied once, however many blocks there are."""
    matcher, near = model.matcher, model.matcher.neighbours
    thresholds, prototypes = matcher.thresholds, [matcher.prototypes]
    for block in blocks:
        if len(near.examples):  # a very large gallery keeps none
            labels = torch.cat([near.labels, block.labels + len(thresholds)])
            near = Neighbours(torch.cat([near.examples, block.examples]), labels, near.background)
        rise = (block.shared_threshold - thresholds).clamp(min=0)
        thresholds = torch.cat([thresholds + rise, block.thresholds])
        prototypes.append(block.prototypes)
        model = replace(
            model,
            block_thresholds=torch.cat([model.block_thresholds + rise, block.block_thresholds]),
            block_tokens=torch.cat([model.block_tokens, block.block_tokens]),
            thin=torch.cat([model.thin, block.thin]),
        )
    joined = torch.cat(prototypes) if len(prototypes) > 1 else matcher.prototypes
    return replace(
        model, matcher=replace(matcher, prototypes=joined, thresholds=thresholds, neighbours=near)
    )
