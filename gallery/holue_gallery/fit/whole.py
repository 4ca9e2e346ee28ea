"""Thresholds and the fuser, on top of the fold models. All of it is calibrated out of fold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from holue_gallery.fit.authors.pooling import PoolTrials, fit_pools
from holue_gallery.fit.data import Data
from holue_gallery.fit.fold_models import PACKAGED_WORTH, FoldModels
from holue_gallery.fit.fusing import CalibrationSet, as_traffic, fit_fuser
from holue_gallery.fit.limits import class_floors, class_limits
from holue_gallery.fit.neighbours import fit_neighbours
from holue_gallery.fit.paper.kl import fit_kl_network, tempered
from holue_gallery.fit.thresholds import (
    exceeded_by,
    fit_sharpness,
    fit_thresholds,
    null_samples,
)
from holue_gallery.fit.trials import Trials, try_held_out, try_strangers
from holue_gallery.model.fuser import Fuser
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.model import ClassActions, Model
from holue_gallery.policy import Policy
from holue_gallery.report import GOOD_EXAMPLES
from holue_kernels import Prior, vmf

RARE = 0.02  # the share of strangers that may be blocked, and of true matches that may be doubted
EXCUSING = 0.1  # of a class's examples: if the starter takes so many, it is wrong about their kind


@dataclass(frozen=True)
class Fit:
    model: Model
    models: FoldModels
    threshold: float  # that classes share
    campaigns: Tensor
    held_out: Trials  # every text
    strangers: Trials | None  # examples, with their class left out
    tested: Tensor  # the examples that rates are measured on
    pooled_recall: dict[int, float]  # of an author gallery, by the number of texts


def fit(models: FoldModels, policy: Policy) -> Fit:
    data, config, ordinary = models.data, models.config, models.ordinary
    fpir, share = policy.fpir, policy.unknown_share
    floors = class_floors(data, models.own, config.limits, policy.head)
    samples = null_samples(data, ordinary)
    shared, of_classes, null = fit_thresholds(
        data, models.classes, models.scores, samples, floors.lowest, fpir
    )
    limits = class_limits(data, floors, of_classes, 0, config.limits)
    thresholds, campaigns = limits.thresholds, limits.campaigns
    # One message's variants say how well that campaign is caught, and nothing of a wider class.
    tested = models.own.isfinite() & data.typical & (campaigns | (data.distinct > 1))[data.label]
    weight = data.weight * (tested | ordinary)
    fusing = config.fuser
    unlike, written = samples[-1] & ~ordinary, tested & data.packaged
    if unlike.any():  # they stand for what the background lacks
        weight[unlike] = min(fusing.stranger_share * int(ordinary.sum()) / int(unlike.sum()), 1)
    if written.any():
        weight[written] *= PACKAGED_WORTH
        fusing = fusing.model_copy(update={"inputs": ("margin", "gap"), "margin_alone": True})
    mix = as_traffic(weight, data.is_example, share)
    prior = Prior(
        _sharpness(models, thresholds, null.shift(data.probes), mix),
        share,
        vmf.gallery_kappa(shared, data.classes, share, data.vectors.shape[1]),
    )
    tight = limits.block_tokens.isfinite()
    matchers = [Matcher(g.prototypes, thresholds, tight, prior, null) for g in models.geometries]
    if models.stackers:
        stopgap, excuses = limits.thin & ~tight, _excuses(models, thresholds, policy)
        stackers = (replace(each, stopgap=stopgap, excuses=excuses) for each in models.stackers)
        matchers = [replace(m, stacker=s) for m, s in zip(matchers, stackers, strict=True)]
    if models.cohorts:
        matchers = [replace(m, cohort=c) for m, c in zip(matchers, models.cohorts, strict=True)]
    kl = ClassActions.of(policy, data.labels) if policy.fuser == "kl" else None
    if kl:
        *matchers, matcher = tempered(data, matchers, mix, kl, config.fuser)
    else:
        *matchers, matcher = _with_neighbours(models, matchers)

    held_out = try_held_out(data, matchers)
    strangers = try_strangers(data, models.geometries, matchers, held_out, config.fuser.separation)

    def learn(trials: CalibrationSet, strangers: CalibrationSet | None = None) -> Fuser:
        fuser = fit_fuser(trials, strangers, data.classes, share, fusing)
        return replace(fuser, kl=fit_kl_network(trials, share, kl, fusing)) if kl else fuser

    fuser = learn(
        held_out.labelled(data.label, weight), strangers and strangers.unknown(data.weight)
    )
    pools, pooled_recall = None, dict[int, float]()
    if policy.kind == "author":
        trials = PoolTrials(
            data, ordinary, models.geometries, matchers, config.pooling, config.neighbours
        )
        pools, pooled_recall = fit_pools(trials, lambda x: exceeded_by(x, fpir), fuser, learn)
    margin = _block_margins(data, held_out, samples, config.limits.block_share * fpir)
    # Among a few kinds of abuse, one that is taken for another is no false alarm.
    if strangers and (policy.review_on == "class" or data.classes > config.stacker.max_classes):
        margin = margin.clamp(min=exceeded_by(strangers.margin, RARE))
    limits = class_limits(data, floors, of_classes, margin, config.limits)
    model = Model(
        matcher,
        fuser,
        block_thresholds=limits.block_thresholds,
        block_tokens=limits.block_tokens,
        thin=limits.thin | (models.default_background & ~data.starter_classes),
        familiar=_familiar(data, held_out, tested) if policy.kind == "topic" else -1,
        pools=pools,
    )
    return Fit(model, models, shared, campaigns, held_out, strangers, tested, pooled_recall)


def _excuses(models: FoldModels, thresholds: Tensor, policy: Policy) -> Tensor:
    """For each pretrained class, the classes that have many examples which it accepts."""
    assert models.stackers
    data, pretrained = models.data, models.stackers[-1].pretrained.nonzero()[:, 0]
    accepted = models.scores >= thresholds[models.classes]
    rows = []
    for number in pretrained.tolist():
        probes = (accepted & (models.classes == number)).any(1) & ~data.probes.is_span
        taken = data.per_class(data.weight * (data.probes.total(probes.float()) > 0))
        may_be = not policy.never_blocks(data.labels[number])
        rows.append((taken >= EXCUSING * data.per_class(data.weight)) & may_be)
    return torch.stack(rows) if rows else torch.zeros(0, data.classes, dtype=torch.bool)


def _block_margins(data: Data, held_out: Trials, samples: list[Tensor], share: float) -> Tensor:
    """For each class, the margin that only this share of ordinary texts reaches.

    The starter's classes and the platform's own err on different texts, so each sort has its own.
    """
    margins = torch.zeros(data.classes)
    for classes in data.starter_classes, ~data.starter_classes:
        theirs = held_out.margin.where(classes[held_out.best], held_out.margin.clamp(max=0))
        margins[classes] = max(exceeded_by(theirs[each], share) for each in samples)
    return margins


def _familiar(data: Data, held_out: Trials, tested: Tensor) -> float:
    """The cosine to the nearest example that nearly every true match reaches."""
    if "nearest_example" not in held_out.features:
        return -1
    rows = tested & (held_out.margin >= 0) & ~data.starter_classes[held_out.best]
    nearest = held_out.features["nearest_example"][rows & (data.weight == 1)]
    return -exceeded_by(-nearest, RARE) if len(nearest) >= GOOD_EXAMPLES else -1


def _sharpness(models: FoldModels, thresholds: Tensor, shift: Tensor, mix: Tensor) -> float:
    data, margins = models.data, models.scores - thresholds[models.classes] - shift[:, None]
    row = data.probes.best(margins.amax(1))
    hit = models.classes[row] == data.label[:, None]
    rank = (hit.long().argmax(1) + 1) * hit.any(1)
    return fit_sharpness(margins[row], rank, mix * (hit.any(1) | ~data.is_example))


def _with_neighbours(models: FoldModels, matchers: list[Matcher]) -> list[Matcher]:
    if models.cohorts:  # which says more of an account than single texts do
        return matchers
    return [
        replace(matcher, neighbours=fit_neighbours(models.data, geometry, models.config.neighbours))
        for matcher, geometry in zip(matchers, models.geometries, strict=True)
    ]
