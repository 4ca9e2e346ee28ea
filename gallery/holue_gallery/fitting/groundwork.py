"""The part of a fit that no threshold depends on: spaces and prototypes, in and out of fold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from holue_gallery.fitting.arcface import train_head
from holue_gallery.fitting.data import FOLDS, Data
from holue_gallery.fitting.folds import Folds, score_folds
from holue_gallery.fitting.geometry import Geometry, MakeGeometry, place, whiten
from holue_gallery.fitting.kappa import fit_kappa_head
from holue_gallery.fitting.stowaways import find_stowaways
from holue_gallery.model.space import Whitening
from holue_gallery.policy import Policy


@dataclass(frozen=True)
class Groundwork:
    data: Data
    folds: Folds
    geometries: list[Geometry]  # of each fold, then of all the texts
    ordinary: Tensor  # the background texts that rates are measured on
    set_aside: Tensor
    stand_in: bool  # the background is not real traffic, so no match can be trusted


def lay_groundwork(
    data: Data, policy: Policy, *, stand_in: bool = False, device: str = "cpu"
) -> Groundwork:
    background = ~data.is_example & (data.weight > 0)
    set_aside = background & data.enrolled & ~data.corrected
    if not stand_in and data.rest is None:  # sampled classes do not show how the rest score
        set_aside |= find_stowaways(data, background & data.typical & ~set_aside, policy.fpir)
    weight = data.weight * ~set_aside
    make = _geometry_maker(data, policy, stand_in, device)
    folds = score_folds(data, weight, data.probes, make)
    geometries = _with_kappa_heads(data, folds, [*folds.geometries, make(weight)])
    ordinary = background & data.typical & ~set_aside
    return Groundwork(data, folds, geometries, ordinary, set_aside, stand_in)


def _geometry_maker(data: Data, policy: Policy, stand_in: bool, device: str) -> MakeGeometry:
    if policy.head == "whitening":
        # Pooled probes are calibrated on stand-in classes, whose prototypes are plain means.
        sharpen = policy.kind == "topic"
        return lambda weight: place(
            data, whiten(data, weight, stand_in=stand_in), weight, sharpen=sharpen
        )
    apart = train_head(*data.training, device) if data.training else None

    def make(weight: Tensor) -> Geometry:
        rows = data.is_example & (weight > 0)
        return place(
            data, apart or train_head(data.vectors[rows], data.label[rows], device), weight
        )

    return make


def _with_kappa_heads(data: Data, folds: Folds, geometries: list[Geometry]) -> list[Geometry]:
    """Each whitening gets a κ head that has not seen its fold. A trained space has its own."""
    rows = folds.own.isfinite()
    fold, own, weight = data.fold[rows], folds.own[rows], data.weight[rows]
    length = torch.stack([geometry.length[rows] for geometry in geometries[:FOLDS]])
    length = length.gather(0, fold[None])[0]

    def with_head(number: int, geometry: Geometry) -> Geometry:
        if not isinstance(geometry.space, Whitening):
            return geometry
        inputs = geometry.space.head_inputs(data.vectors[rows], length, data.tokens[rows])
        seen = fold != number
        head = fit_kappa_head(inputs[seen], own[seen], weight[seen], data.vectors.shape[1])
        return replace(geometry, space=replace(geometry.space, kappa_head=head))

    return [with_head(*each) for each in enumerate(geometries)]
