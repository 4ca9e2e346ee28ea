"""Scores every text under a projection and prototypes that were fitted without it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.fitting.data import FOLDS, Data
from holue_gallery.fitting.geometry import Geometry, MakeGeometry
from holue_gallery.probes import Probes
from holue_kernels import TOP, Prior, score


@dataclass(frozen=True)
class Folds:
    geometries: list[Geometry]
    classes: Tensor  # for each probe, its best few classes
    cosines: Tensor
    own: Tensor  # for each example, the cosine to its class; NaN if it has no sibling


def score_folds(data: Data, weight: Tensor, probes: Probes, make: MakeGeometry) -> Folds:
    shape = len(probes.owner), min(TOP, data.classes)
    classes, cosines = torch.zeros(shape, dtype=torch.long), torch.zeros(shape)
    own = torch.full_like(weight, torch.nan)
    geometries = []
    for fold in range(FOLDS):
        held = data.fold == fold
        # A class that lies wholly in this fold stays, or ordinary texts would not be tried on it.
        stays = data.is_example & (data.per_class(weight * ~held) == 0)[data.label]
        geometry = make(weight * (~held | stays))
        geometries.append(geometry)

        rows = held[probes.owner]
        mu, _ = geometry.space.project(probes.vectors[rows])
        level = torch.zeros(data.classes)
        found = score(mu, torch.ones(len(mu)), geometry.prototypes, level, Prior(1, 0.5, 1))
        classes[rows], cosines[rows] = found.classes, found.cosines

        # Variants of one message are tried on each other instead.
        rows = held & data.is_example
        own[rows] = to_siblings(data, geometry.mu, geometry.weight, rows)
    return Folds(geometries, classes, cosines, own)


def to_siblings(data: Data, mu: Tensor, weight: Tensor, rows: Tensor) -> Tensor:
    """Each of these examples' cosine to the rest of its class; NaN if there is none."""
    totals = data.per_class(mu * weight[:, None])
    others = totals[data.label[rows]] - mu[rows] * weight[rows, None]
    return (mu[rows] * normalize(others)).sum(1).masked_fill(others.norm(dim=1) < 1e-4, torch.nan)
