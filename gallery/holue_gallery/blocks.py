"""Classes that joined a large gallery, or grew, without its being fitted again."""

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


def extended(model: Model, blocks: Iterable[tuple[Block, list[int]]], classes: int) -> Model:
    """Each block comes with its classes' numbers: new ones, or those that it replaces.

    The prototypes are copied once, however many blocks there are.
    """

    def grown(rows: Tensor) -> Tensor:
        return torch.cat([rows, rows.new_zeros((classes - len(rows), *rows.shape[1:]))])

    matcher, near = model.matcher, model.matcher.neighbours
    prototypes, thresholds = grown(matcher.prototypes), grown(matcher.thresholds)
    blocking, tokens, thin = map(grown, (model.block_thresholds, model.block_tokens, model.thin))
    for block, numbers in blocks:
        places = near.labels.new_tensor(numbers)
        if len(near.examples):  # a very large gallery keeps none
            stay = ~torch.isin(near.labels, places)
            labels = torch.cat([near.labels[stay], places[block.labels]])
            near = Neighbours(
                torch.cat([near.examples[stay], block.examples]), labels, near.background
            )
        rise = (block.shared_threshold - thresholds).clamp(min=0)
        thresholds, blocking = thresholds + rise, blocking + rise
        prototypes[places], thresholds[places] = block.prototypes, block.thresholds
        blocking[places], tokens[places], thin[places] = (
            block.block_thresholds,
            block.block_tokens,
            block.thin,
        )
    return replace(
        model,
        matcher=replace(matcher, prototypes=prototypes, thresholds=thresholds, neighbours=near),
        block_thresholds=blocking,
        block_tokens=tokens,
        thin=thin,
    )
