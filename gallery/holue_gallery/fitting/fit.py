"""The whole fit, in order. Everything that is calibrated is calibrated out of fold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from holue_gallery.fitting import thresholds as calibrate
from holue_gallery.fitting.data import FOLDS, Data
from holue_gallery.fitting.folds import Folds, score_folds
from holue_gallery.fitting.geometry import Geometry, fit_geometry, neighbours
from holue_gallery.fitting.kappa import fit_kappa_head
from holue_gallery.fitting.logistic import fit_logistic
from holue_gallery.fitting.stowaways import find_stowaways
from holue_gallery.fitting.trials import Trials, try_held_out, try_strangers
from holue_gallery.model.fuser import GAP, MARGIN, Fuser
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.model import Model
from holue_gallery.model.space import Space
from holue_kernels import Prior, vmf

STRANGER_SHARE = 0.25  # of unknown traffic is presumed unlike the background
USUAL_SLOPE = 20.0  # of the log-odds in a cosine
MIN_DISTINCT = 3
QUOTE_LENGTH = 1.15  # of a campaign's longest variant
MIN_VARIANTS = 5  # for a tight class to count as a campaign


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


def fit(data: Data, fpir: float, unknown_share: float, *, stand_in: bool = False) -> Fit:
    """`stand_in` says that the background is not real traffic, so no match can be trusted."""
    background = ~data.is_example & (data.weight > 0)
    set_aside = background & data.enrolled & ~data.corrected
    if not stand_in:
        set_aside |= find_stowaways(data, background & data.typical & ~set_aside, fpir)
    ordinary = background & data.typical & ~set_aside
    weight = data.weight * ~set_aside
    folds = score_folds(data, weight, data.probes)

    floors, usual = calibrate.class_floors(data, folds.own)
    threshold, handicap = calibrate.fit_thresholds(data, folds, ordinary, floors, fpir)
    thresholds, tight = floors.clamp(min=threshold), floors > threshold
    campaigns = tight & (data.per_class(torch.ones_like(weight)) >= MIN_VARIANTS)
    # One message's variants say how well that campaign is caught, and nothing of a wider class.
    tested = folds.own.isfinite() & data.typical & (campaigns | (data.distinct > 1))[data.label]
    mix = _mix(weight * tested, weight * ordinary, unknown_share)
    prior = Prior(
        _sharpness(data, folds, thresholds, handicap.shift(data.probes), mix),
        unknown_share,
        vmf.gallery_kappa(threshold, data.classes, unknown_share, data.vectors.shape[1]),
    )

    geometries = [*folds.geometries, fit_geometry(data, weight)]
    *matchers, matcher = (
        Matcher(space, geometry.prototypes, thresholds, prior, handicap, neighbours(data, geometry))
        for geometry, space in zip(geometries, _spaces(data, folds, geometries), strict=True)
    )
    held_out = try_held_out(data, matchers)
    strangers = try_strangers(data, matchers, held_out)
    margin = calibrate.exceeded_by(held_out.margin[ordinary], calibrate.BLOCK_SHARE * fpir)
    rows = data.is_example
    longest = data.distinct.scatter_reduce(
        0, data.label[rows], data.tokens[rows], "amax", include_self=False
    )
    model = Model(
        matcher,
        _fuser(data, held_out, strangers, mix),
        block_thresholds=torch.where(tight, usual, thresholds + margin).maximum(
            thresholds + calibrate.MIN_BLOCK_MARGIN
        ),
        block_tokens=torch.where(tight, QUOTE_LENGTH * longest, torch.inf),
        thin=((data.distinct < MIN_DISTINCT) & ~campaigns) | stand_in,
    )
    return Fit(model, threshold, campaigns, held_out, strangers, ordinary, tested, set_aside)


def _mix(known: Tensor, unknown: Tensor, unknown_share: float) -> Tensor:
    """Weights in the proportions of real traffic, none above 1: evidence is never counted twice."""
    total = min(
        max(float(known.sum()), 5) / (1 - unknown_share), float(unknown.sum()) / unknown_share
    )
    known = known * total * (1 - unknown_share) / max(float(known.sum()), 5)
    return known + unknown * total * unknown_share / unknown.sum()


def _sharpness(data: Data, folds: Folds, thresholds: Tensor, shift: Tensor, mix: Tensor) -> float:
    margins = folds.cosines - thresholds[folds.classes] - shift[:, None]
    row = data.probes.best(margins.amax(1))
    hit = folds.classes[row] == data.label[:, None]
    rank = (hit.long().argmax(1) + 1) * hit.any(1)
    return calibrate.fit_sharpness(margins[row], rank, mix * (hit.any(1) | ~data.is_example))


def _spaces(data: Data, folds: Folds, geometries: list[Geometry]) -> list[Space]:
    """Each geometry's space, with a κ head that has not seen its fold."""
    rows = folds.own.isfinite()
    fold, own, weight = data.fold[rows], folds.own[rows], data.weight[rows]
    length = torch.stack([geometry.length[rows] for geometry in geometries[:FOLDS]])
    length = length.gather(0, fold[None])[0]
    spaces = []
    for number, geometry in enumerate(geometries):
        inputs = geometry.space.head_inputs(data.vectors[rows], length, data.tokens[rows])
        seen = fold != number
        head = fit_kappa_head(inputs[seen], own[seen], weight[seen], data.vectors.shape[1])
        spaces.append(replace(geometry.space, kappa_head=head))
    return spaces


def _fuser(data: Data, held_out: Trials, strangers: Trials | None, mix: Tensor) -> Fuser:
    features, known, weight = held_out.features, data.is_example, mix
    if strangers is not None:
        unknown = float(mix[~known].sum())
        share = STRANGER_SHARE * (data.classes - 1) / (data.classes + 10)
        added = data.weight[strangers.rows] * share * unknown / data.weight[strangers.rows].sum()
        features = torch.cat([features, strangers.features])
        weight = torch.cat([torch.where(known, mix, mix * (1 - share)), added])
        known = torch.cat([known, torch.zeros_like(added, dtype=torch.bool)])
    rows = data.is_example & (mix > 0)
    right = held_out.best[rows] == data.label[rows]
    return Fuser(
        fit_logistic(features, known, weight, MARGIN, USUAL_SLOPE),
        fit_logistic(held_out.features[rows], right, data.weight[rows], GAP, USUAL_SLOPE),
    )
