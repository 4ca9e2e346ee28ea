"""The part of a fit that no threshold depends on: the evidence, in and out of fold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from holue_gallery.evidence.starter import Starter
from holue_gallery.fit.authors.cohort import fit_cohort
from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.contamination import Look, find_contamination, find_known_abuse
from holue_gallery.fit.data import Data
from holue_gallery.fit.folds import Folds, MakeGeometry, fit_folds
from holue_gallery.fit.geometry import Geometry
from holue_gallery.fit.kappa import fit_kappa_head
from holue_gallery.fit.limits import class_floors
from holue_gallery.fit.paper.arcface import train_head
from holue_gallery.fit.stacking import fit_stackers, level_with_cosines, stacked_classes
from holue_gallery.fit.whitening import fit_whitening
from holue_gallery.model.stacker import Stacker
from holue_gallery.policy import Policy
from holue_gallery.space.cohort import Cohort
from holue_gallery.space.whitening import Whitening

# A packaged example is easier than a real one, so it counts for little in a prototype or the fuser.
PACKAGED_WORTH = 0.1


@dataclass(frozen=True)
class FoldModels:
    data: Data
    config: FitConfig
    geometries: list[Geometry]  # of each fold, then of all the texts
    stackers: list[Stacker] | None  # likewise
    cohorts: list[Cohort] | None
    classes: Tensor  # for each probe, its best few classes out of fold
    scores: Tensor
    own: Tensor  # as in `Folds`
    ordinary: Tensor  # the background texts that rates are measured on
    set_aside: Tensor
    default_background: bool  # the ordinary texts are not the platform's traffic


def fit_fold_models(
    data: Data,
    policy: Policy,
    config: FitConfig,
    starter: Starter | None = None,
    device: str = "cpu",
) -> FoldModels:
    background = ~data.is_example & (data.weight > 0)
    default = bool((background & data.typical & data.packaged).any())
    set_aside = background & data.enrolled & ~data.corrected
    authors = data.author[background & ~set_aside].unique()
    has_cohort = data.whole.words is not None and len(authors) >= config.data.min_authors
    # Sampled classes do not show how the rest score, and a cohort's texts are known by their names.
    if not (default or data.unsampled or has_cohort):

        def plain(weight: Tensor) -> Geometry:
            return Geometry.fit(data, fit_whitening(data, weight, config.whitening), weight)

        def look(weight: Tensor, thorough: bool) -> Look:
            folds = fit_folds(data, weight, plain)
            stackers = (
                _stackers(data, folds, weight, starter, policy.fpir, config) if thorough else None
            )
            return Look(folds.score(data, data.whole, stackers)[1][:, 0], folds.geometries[0].mu)

        suspect = background & data.typical & ~set_aside
        if starter and policy.starter:
            odds = starter.columns(data.whole)[:, starter.names.index("any")]
            set_aside |= find_known_abuse(data, suspect, odds, policy.fpir, config.contamination)
            suspect &= ~set_aside
        set_aside |= find_contamination(data, suspect, look, policy.fpir, config.contamination)
    weight = data.weight * ~set_aside
    placing = _placing_weights(data, weight, policy, config)
    make = _geometry_maker(data, policy, default, device, config)
    folds = fit_folds(data, placing, make)
    stackers = _stackers(data, folds, weight, starter, policy.fpir, config)
    geometries = [*folds.geometries, make(placing)]
    cohorts = [fit_cohort(data, each, config.cohort) for each in geometries] if has_cohort else None
    return FoldModels(
        data,
        config,
        _with_kappa_heads(data, folds, geometries, config),
        stackers,
        cohorts,
        *folds.score(data, data.probes, stackers or cohorts),
        own=folds.own,
        ordinary=background & data.typical & ~set_aside,
        set_aside=set_aside,
        default_background=default,
    )


def _placing_weights(data: Data, weight: Tensor, policy: Policy, config: FitConfig) -> Tensor:
    """Each text's weight in the space and the prototypes.

    Corrections lie at a class's edge, or are of another kind, and would draw its prototype away
    from its examples. So where words can learn them, they count for next to nothing here.
    """
    enough = data.per_class(weight * ~data.corrected).round() >= config.limits.min_distinct
    learns_words = enough & stacked_classes(data, enough, config.stacker) & policy.reads_words
    placing = torch.where(data.packaged & data.is_example, PACKAGED_WORTH * weight, weight)
    at_the_edge = data.is_example & data.corrected & ~data.typical & learns_words[data.label]
    return torch.where(at_the_edge, 1e-3 * weight, placing)


def _stackers(
    data: Data,
    folds: Folds,
    weight: Tensor,
    starter: Starter | None,
    fpir: float,
    config: FitConfig,
) -> list[Stacker] | None:
    """A campaign or a thin class is matched by its cosine: it has no kind to learn."""
    wide = class_floors(data, folds.own, config.limits, "whitening").lowest == -1
    enough = data.per_class(weight).round() >= config.limits.min_distinct
    stacked = stacked_classes(data, wide & enough, config.stacker)
    if not (stacked.any() and data.whole.ngrams):
        return None
    stackers = fit_stackers(data, folds.geometries, weight, stacked, starter, config.stacker)
    ordinary = data.typical & ~data.is_example & (weight > 0)
    return level_with_cosines(stackers, data, folds.geometries, wide & ~stacked, ordinary, fpir)


def _geometry_maker(
    data: Data, policy: Policy, default_background: bool, device: str, config: FitConfig
) -> MakeGeometry:
    if policy.head == "whitening":
        # Pooled probes are calibrated on simulated authors, whose prototypes are plain means.
        sharpening = config.sharpening if policy.kind == "topic" else None
        return lambda weight: Geometry.fit(
            data,
            fit_whitening(data, weight, config.whitening, default_background),
            weight,
            sharpening,
        )
    apart = train_head(*data.training, device, config.arcface) if data.training else None

    def make(weight: Tensor) -> Geometry:
        rows = data.is_example & (weight > 0)
        space = apart or train_head(data.vectors[rows], data.label[rows], device, config.arcface)
        return Geometry.fit(data, space, weight)

    return make


def _with_kappa_heads(
    data: Data, folds: Folds, geometries: list[Geometry], config: FitConfig
) -> list[Geometry]:
    """Each whitening gets a κ head that has not seen its fold. A trained space has its own."""
    rows, d = folds.own.isfinite(), data.vectors.shape[1]
    fold, own, weight = data.fold[rows], folds.own[rows], data.weight[rows]
    length = torch.stack([geometry.length[rows] for geometry in folds.geometries])
    length = length.gather(0, fold[None])[0]

    def with_head(number: int, geometry: Geometry) -> Geometry:
        space = geometry.prototypes.space
        if not isinstance(space, Whitening):
            return geometry
        inputs = space.head_inputs(data.vectors[rows], length, data.tokens[rows])
        seen = fold != number
        head = fit_kappa_head(inputs[seen], own[seen], weight[seen], d, config.kappa)
        prototypes = replace(geometry.prototypes, space=replace(space, kappa_head=head))
        return replace(geometry, prototypes=prototypes)

    return [with_head(*each) for each in enumerate(geometries)]
