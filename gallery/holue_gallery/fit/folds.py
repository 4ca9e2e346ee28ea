"""Scores every text under a projection and prototypes that were fitted without it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.fit.data import Data
from holue_gallery.fit.geometry import Geometry
from holue_gallery.model.stacker import Stacker
from holue_gallery.probes import Probes
from holue_gallery.space.cohort import Cohort
from holue_kernels import TOP, Prior, score

MakeGeometry = Callable[[Tensor], Geometry]  # from a weight for each text


@dataclass(frozen=True)
class Folds:
    geometries: list[Geometry]
    own: Tensor  # for each example, the cosine to its class; NaN if it cannot be tried

    def score(
        self, data: Data, probes: Probes, terms: Sequence[Stacker] | Sequence[Cohort] | None
    ) -> tuple[Tensor, Tensor]:
        """For each of these probes of the data's texts, its best few classes and their scores."""
        shape = len(probes.owner), min(TOP, data.classes)
        classes, scores = torch.zeros(shape, dtype=torch.long), torch.zeros(shape)
        for fold, geometry in enumerate(self.geometries):
            rows = data.fold[probes.owner] == fold
            held = probes.where(rows)
            mu = geometry.prototypes.space.project(held.vectors)[0]
            targets, bias, each = geometry.prototypes.directions, None, terms and terms[fold]
            if isinstance(each, Stacker):
                targets, bias = each.prototypes(targets), each.bias(each.columns(held))
            elif isinstance(each, Cohort):
                bias = each.bias(mu, held)
            level = torch.zeros(data.classes)
            found = score(mu, torch.ones(len(mu)), targets, level, Prior(1, 0.5, 1), bias=bias)
            classes[rows], scores[rows] = found.classes, found.cosines
        return classes, scores


def fit_folds(data: Data, weight: Tensor, make: MakeGeometry) -> Folds:
    geometries, own = [], torch.full_like(weight, torch.nan)
    for fold in range(data.folds):
        held = data.fold == fold
        # A class that lies wholly in this fold stays, or ordinary texts would not be tried on it.
        stays = data.is_example & (data.per_class(weight * ~held) == 0)[data.label]
        geometry = make(weight * (~held | stays))
        geometries.append(geometry)
        # Variants of one message are tried on each other instead.
        rows = held & data.is_example
        own[rows] = to_siblings(data, geometry.mu, geometry.weight, rows)
    return Folds(geometries, own.masked_fill(data.tuned, torch.nan))


def to_siblings(data: Data, mu: Tensor, weight: Tensor, rows: Tensor) -> Tensor:
    """Each of these examples' cosine to the rest of its class; NaN if there is none."""
    totals = data.per_class(mu * weight[:, None])
    others = totals[data.label[rows]] - mu[rows] * weight[rows, None]
    return (mu[rows] * normalize(others)).sum(1).masked_fill(others.norm(dim=1) < 1e-4, torch.nan)
