"""Thresholds and the fuser, on top of the groundwork. All of it is calibrated out of fold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from holue_gallery.fitting import thresholds as calibrate
from holue_gallery.fitting.fusing import Lesson, as_traffic, fit_fuser, fit_kl_network
from holue_gallery.fitting.geometry import neighbours
from holue_gallery.fitting.groundwork import Groundwork
from holue_gallery.fitting.limits import class_limits
from holue_gallery.fitting.pooling import fit_pools
from holue_gallery.fitting.trials import Trials, try_held_out, try_strangers
from holue_gallery.model.fuser import KL, Fuser
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.model import Model, Rules
from holue_gallery.model.neighbours import Neighbours
from holue_gallery.policy import Policy
from holue_kernels import Prior, vmf

TEMPERATURES = (10, 20, 50, 100, 300)


@dataclass(frozen=True)
class Fit:
    model: Model
    threshold: float  # that classes share
    campaigns: Tensor
    held_out: Trials  # every text
    strangers: Trials | None  # examples, with their class left out
    ordinary: Tensor  # the background texts that rates are measured on
    tested: Tensor  # the examples that they are measured on
    set_aside: Tensor


def fit(ground: Groundwork, policy: Policy, labels: list[str]) -> Fit:
    data, folds, ordinary = ground.data, ground.folds, ground.ordinary
    fpir, share = policy.fpir, policy.unknown_share
    floors, usual = calibrate.class_floors(data, folds.own)
    if policy.head == "arcface":  # it makes every class tight
        floors = torch.full_like(floors, -1)
    threshold, handicap = calibrate.fit_thresholds(data, folds, ordinary, floors, fpir)
    limits = class_limits(data, floors, threshold)
    thresholds, campaigns = limits.thresholds, limits.campaigns
    # One message's variants say how well that campaign is caught, and nothing of a wider class.
    tested = folds.own.isfinite() & data.typical & (campaigns | (data.distinct > 1))[data.label]
    weight = data.weight * (tested | ordinary)
    mix = as_traffic(weight, data.is_example, share)
    prior = Prior(
        _sharpness(ground, thresholds, handicap.shift(data.probes), mix),
        share,
        vmf.gallery_kappa(threshold, data.classes, share, data.vectors.shape[1]),
    )
    matchers = [
        Matcher(each.space, each.prototypes, thresholds, prior, handicap, neighbours(data, each))
        for each in ground.geometries
    ]
    kl = Rules.of(policy, labels) if policy.fuser == "kl" else None
    *matchers, matcher = _tempered(ground, matchers, mix, kl) if kl else matchers

    held_out = try_held_out(data, matchers)
    strangers = try_strangers(ground, matchers, held_out)

    def learn(lesson: Lesson, strangers: Lesson | None = None) -> Fuser:
        return fit_fuser(lesson, strangers, data.classes, share, kl)

    fuser = learn(held_out.lesson(data.label, weight), strangers and strangers.unknown(data.weight))
    margin = calibrate.exceeded_by(held_out.margin[ordinary], calibrate.BLOCK_SHARE * fpir)
    model = Model(
        matcher,
        fuser,
        block_thresholds=limits.block_thresholds(usual, margin),
        block_tokens=limits.block_tokens,
        thin=limits.thin | ground.stand_in,
        pools=fit_pools(ground, matchers, fpir, fuser, learn) if policy.kind == "author" else None,
    )
    return Fit(model, threshold, campaigns, held_out, strangers, ordinary, tested, ground.set_aside)


def _sharpness(ground: Groundwork, thresholds: Tensor, shift: Tensor, mix: Tensor) -> float:
    data, folds = ground.data, ground.folds
    margins = folds.cosines - thresholds[folds.classes] - shift[:, None]
    row = data.probes.best(margins.amax(1))
    hit = folds.classes[row] == data.label[:, None]
    rank = (hit.long().argmax(1) + 1) * hit.any(1)
    return calibrate.fit_sharpness(margins[row], rank, mix * (hit.any(1) | ~data.is_example))


def _tempered(
    ground: Groundwork, matchers: list[Matcher], mix: Tensor, rules: Rules
) -> list[Matcher]:
    """The paper's sharpness, κ_g / T, at the T where KL1 and KL2 tell errors best."""
    prior, near = matchers[0].prior, matchers[0].neighbours
    # The network reads no neighbours, which are most of a trial's time.
    nobody = Neighbours(near.examples[:0], near.labels[:0], near.background[:1].clone())

    def loss(tempered: Prior) -> float:
        bare = [replace(each, prior=tempered, neighbours=nobody) for each in matchers[:-1]]
        lesson = try_held_out(ground.data, bare).lesson(ground.data.label, mix)
        return fit_kl_network(lesson.features[:, KL], lesson.errors(rules), lesson.weight)[1]

    best = min((prior._replace(sharpness=prior.gallery_kappa / t) for t in TEMPERATURES), key=loss)
    return [replace(each, prior=best, neighbours=nobody) for each in matchers]
