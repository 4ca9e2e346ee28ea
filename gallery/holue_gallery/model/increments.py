"""The prototypes that a quick fit adds to a model, or replaces in it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from holue_gallery.model.model import Model
from holue_gallery.space.neighbours import Neighbours
from holue_gallery.tensors import read_tensors, write_tensors


@dataclass(frozen=True)
class Increment:
    """A row for each class, in the order of their names."""

    prototypes: Tensor
    thresholds: Tensor
    block_thresholds: Tensor
    block_tokens: Tensor
    thin: Tensor
    examples: Tensor  # μ of each distinct one
    labels: Tensor  # their classes, counted within the increment

    def pack(self) -> bytes:
        return write_tensors(vars(self))

    @classmethod
    def unpack(cls, stored: bytes, device: str = "cpu") -> Increment:
        return cls(**read_tensors(stored, device))


def extended(
    model: Model, increments: Iterable[tuple[Increment, list[int]]], labels: Sequence[str]
) -> Model:
    """Each increment comes with its classes' numbers: new ones, or those that it replaces.

    The prototypes are copied once, however many increments there are.
    """

    def grown(rows: Tensor) -> Tensor:
        return torch.cat([rows, rows.new_zeros((len(labels) - len(rows), *rows.shape[1:]))])

    matcher, near = model.matcher, model.matcher.neighbours
    prototypes, thresholds = grown(matcher.prototypes.directions), grown(matcher.thresholds)
    blocking, tokens, thin = map(grown, (model.block_thresholds, model.block_tokens, model.thin))
    for each, numbers in increments:
        places = each.labels.new_tensor(numbers)
        if near and len(near.examples):  # a very large gallery keeps none
            stay = ~torch.isin(near.labels, places)
            owners = torch.cat([near.labels[stay], places[each.labels]])
            near = Neighbours(
                torch.cat([near.examples[stay], each.examples]), owners, near.background
            )
        prototypes[places] = each.prototypes.to(prototypes.dtype)
        thresholds[places] = each.thresholds
        blocking[places] = each.block_thresholds
        tokens[places] = each.block_tokens
        thin[places] = each.thin
    stacker = matcher.stacker
    if stacker:
        first = {label: number for number, label in reversed(list(enumerate(labels)))}
        is_second = thin.new_tensor([first[label] != n for n, label in enumerate(labels)])
        stacker = stacker.grown((thin | is_second) & ~tokens.isfinite())
    placed = replace(matcher.prototypes, directions=prototypes)
    return replace(
        model,
        matcher=replace(
            matcher,
            prototypes=placed,
            thresholds=thresholds,
            is_tight=tokens.isfinite(),
            neighbours=near,
            stacker=stacker,
        ),
        block_thresholds=blocking,
        block_tokens=tokens,
        thin=thin,
    )
