"""Fits the stacker: each class's prior, plus a residual that the platform's texts have earned.

The prior of a starter's class is the packaged model's log-odds, and that of any other is a
multiple of its cosine. The residual is one ridge regression on columns that are out of fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.evidence import kinds
from holue_gallery.evidence.kind import Dealt, Evidence, Fitted, Material
from holue_gallery.evidence.starter import Starter
from holue_gallery.fit.data import Data
from holue_gallery.fit.geometry import Geometry
from holue_gallery.fit.logistic import fit_ridge
from holue_gallery.fit.thresholds import exceeded_by
from holue_gallery.model.stacker import Stacker

# A score is log-odds on the scale of a cosine, so that classes of both sorts share a threshold.
ODDS_PER_SCORE, EVEN_SCORE = 20.0, 0.125
LEVEL_SPREAD = 3.0  # of log-odds: so wide that the texts settle it


class StackerConfig(Constants):
    odds_against: float = 3.0  # any class, before a text is read: about as the packaged model has
    unopposed: float = 3.0  # examples: so many may raise a pretrained class with no background
    cosine: float = 8.0  # log-odds for each unit of it, in a class that the starter lacks
    # How far the data may be expected to move a weight: the cosine's, and a standardised column's.
    cosine_spread: float = 2.0
    column_spread: float = 0.2
    max_classes: int = 16  # among more, sharpened prototypes do as well, and far sooner


def stacked_classes(data: Data, wide: Tensor, config: StackerConfig) -> Tensor:
    """The starter's, and the other `wide` ones. Of too many, only those that are far larger."""
    sizes = data.own * (wide & ~data.starter_classes)
    ranked = sizes.sort(descending=True).values
    first_left_out = ranked[config.max_classes :][:1].sum()
    return data.starter_classes | (sizes > 2 * first_left_out)


def fit_stackers(
    data: Data,
    geometries: Sequence[Geometry],
    weight: Tensor,
    stacked: Tensor,
    starter: Starter | None,
    config: StackerConfig,
) -> list[Stacker]:
    """One that has not seen each fold, then the one that serves."""
    pretrained = data.starter_classes & bool(starter)
    has_examples = data.per_class(weight * (data.corrected | ~data.packaged)) > 0
    has_allowed = (weight * data.corrected * ~data.is_example).any()
    classes = (stacked & (has_examples | has_allowed)).nonzero()[:, 0]

    cosines = _cosines(data, geometries, classes)
    prior = config.cosine * cosines - ODDS_PER_SCORE * EVEN_SCORE
    if starter:
        known = pretrained[classes]
        places = [starter.names.index(data.labels[n]) for n in classes[known].tolist()]
        prior[:, known] = starter.columns(data.whole)[:, places]
    material = _material(data, weight, classes, pretrained[classes], prior, starter, config)
    tried = {name: kind.fit(material) for name, kind in kinds().items()}
    fitted = {name: found for name, found in tried.items() if found}
    regressions = _Regressions(material, cosines, list(fitted.values()), config)

    stackers = []
    for fold in range(data.folds + 1):
        evidence = {name: each.models[fold] for name, each in fitted.items()}
        stacker = _priors(data, evidence, stacked, pretrained, config)
        seen = (data.fold != fold) & ~data.tuned  # the cosines of those that were tuned on flatter
        for place, number in enumerate(classes.tolist()):
            cosine, weights, level = regressions.residual(place, seen)
            stacker.cosine[number] += cosine / ODDS_PER_SCORE
            stacker.weights[:, number] += weights / ODDS_PER_SCORE
            stacker.level[number] += level / ODDS_PER_SCORE
        stackers.append(stacker)
    return stackers


def level_with_cosines(
    stackers: list[Stacker],
    data: Data,
    geometries: Sequence[Geometry],
    plain: Tensor,
    ordinary: Tensor,
    fpir: float,
) -> list[Stacker]:
    """Raises the stacked classes until ordinary texts reach as far in them as in the `plain` ones.

    The best of many cosines lies far out. It would lift the shared threshold past their log-odds.
    """
    stacked, scores = stackers[-1].is_stacked, []
    if not plain.any():
        return stackers
    for fold, geometry in enumerate(geometries):
        stacker, held = stackers[fold], ordinary & (data.fold == fold)
        found = geometry.mu[held] @ stacker.prototypes(geometry.prototypes.directions).T
        found += stacker.bias(stacker.columns(data.whole.where(held)))
        scores.append(torch.stack([found[:, each].amax(1) for each in (plain, stacked)]))
    theirs, ours = (exceeded_by(each, fpir) for each in torch.cat(scores, 1))
    rise = max(theirs - ours, 0) * stacked
    return [replace(each, level=each.level + rise) for each in stackers]


class _Regressions:
    """For each of a material's classes, a ridge regression on columns that are out of fold."""

    def __init__(
        self, material: Material, cosines: Tensor, fitted: Sequence[Fitted], config: StackerConfig
    ) -> None:
        self._material, self._cosines, self._config = material, cosines, config
        used = (material.harmless > 0) | material.data.is_example
        tables, presumed, spreads = [], [], []
        for each in fitted:
            table = _out_of_fold(material.data, each)
            tables.append(table)
            deviation = table[used].std(0).expand(len(material.classes), -1)
            usual = torch.where(deviation > 0, config.column_spread / deviation, 0)
            presumed.append(torch.zeros_like(usual) if each.presumed is None else each.presumed)
            spreads.append(usual if each.spread is None else each.spread)
        self._columns, self._presumed, self._spreads = (
            torch.cat(each, 1) for each in (tables, presumed, spreads)
        )
        self._centre = material.harmless @ self._columns / material.harmless.sum()

    def residual(self, place: int, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """In log-odds, from the `seen` texts: the cosine's weight, the columns', and a level.

        Corrections have no say in these, which act on every text. They teach the words.
        """
        material, weights = self._material, self._presumed[place].clone()
        counts = material.weight[:, place] * seen * ~material.corrected[:, place]
        if not (counts * material.examples[:, place]).any():  # negatives alone would only sink it
            return torch.zeros(()), weights, torch.zeros(())
        free = self._spreads[place] > 0
        centred = (self._columns - self._centre)[:, free]
        inputs = torch.column_stack([self._cosines[:, place], centred, torch.ones(len(centred))])
        presumed = torch.tensor([0, *weights[free], weights[free] @ self._centre[free]])
        spreads = [self._config.cosine_spread, *self._spreads[place, free], LEVEL_SPREAD]
        found = fit_ridge(
            inputs,
            material.target[:, place],
            counts,
            presumed,
            penalty=torch.tensor(spreads) ** -2,
            offset=material.prior[:, place] + self._columns[:, ~free] @ weights[~free],
        )
        weights[free] = found[1:-1]
        return found[0], weights, found[-1] - weights[free] @ self._centre[free]


def _material(
    data: Data,
    weight: Tensor,
    classes: Tensor,
    pretrained: Tensor,
    prior: Tensor,
    starter: Starter | None,
    config: StackerConfig,
) -> Material:
    """Packaged texts hold a pretrained class where it is, and the platform's move it."""
    harmless, is_own = weight * ~data.is_example, data.label[:, None] == classes
    held = weight[:, None] * data.packaged[:, None] * ~data.corrected[:, None] * pretrained
    examples = (weight * (data.corrected | ~data.packaged))[:, None] * is_own
    negatives = harmless[:, None] * (held == 0)

    has_others = pretrained | (examples * ~data.corrected[:, None]).any(0)
    corrected = data.corrected[:, None] & (has_others | ~is_own)

    # The numbers of examples and of background texts say nothing of how common a class is. So
    # those texts get an offset that accounts for them, and that workers leave out. It makes every
    # class equally common, but never lowers a pretrained one.
    sampled = ~corrected & (held == 0)
    sides = examples * sampled, negatives * sampled
    odds = config.odds_against * sides[0].sum(0) / sides[1].sum(0)
    equal = odds.nan_to_num(0).clamp(min=1e-9).log()
    balancing = _balancing(prior, *sides, config.unopposed)
    prior = prior + sampled * torch.where(pretrained, equal.minimum(balancing), equal)

    target = torch.where(held > 0, prior.sigmoid(), is_own.float())
    weights = examples + negatives + held
    return Material(data, classes, prior, target, weights, corrected, examples, harmless, starter)


def _balancing(prior: Tensor, examples: Tensor, negatives: Tensor, pull: float) -> Tensor:
    """For each class, the offset at which its examples outpull the rest by so much."""
    low, high = prior.new_full(prior.shape[1:], -20), prior.new_full(prior.shape[1:], 20)
    for _ in range(20):
        middle = (low + high) / 2
        chance = (prior + middle).sigmoid()
        rising = (examples * (1 - chance) - negatives * chance).sum(0) > pull
        low, high = torch.where(rising, middle, low), torch.where(rising, high, middle)
    return low


def _cosines(data: Data, geometries: Sequence[Geometry], classes: Tensor) -> Tensor:
    """Each text's, to prototypes that were made without it."""
    cosines = torch.zeros(len(data.label), len(classes))
    for fold, geometry in enumerate(geometries):
        held = data.fold == fold
        cosines[held] = geometry.mu[held] @ geometry.prototypes.directions[classes].T
    return cosines


def _out_of_fold(data: Dealt, fitted: Fitted) -> Tensor:
    columns = torch.zeros(len(data.fold), len(fitted.models[-1].names))
    for fold, model in enumerate(fitted.models[:-1]):
        held = data.fold == fold
        columns[held] = model.columns(data.whole.where(held))
    return columns


def _priors(
    data: Data,
    evidence: Mapping[str, Evidence],
    stacked: Tensor,
    pretrained: Tensor,
    config: StackerConfig,
) -> Stacker:
    """The stacker with no residual."""
    width = sum(len(each.names) for each in evidence.values())
    stacker = Stacker(
        evidence,
        cosine=torch.where(stacked, config.cosine / ODDS_PER_SCORE * ~pretrained, 1),
        weights=torch.zeros(width, data.classes),
        level=EVEN_SCORE * pretrained,
        pretrained=pretrained,
        stopgap=torch.zeros_like(pretrained),  # this and the next depend on the thresholds
        excuses=torch.zeros(int(pretrained.sum()), data.classes, dtype=torch.bool),
    )
    for number in pretrained.nonzero()[:, 0].tolist():
        column = stacker.names.index(f"starter.{data.labels[number]}")
        stacker.weights[column, number] = 1 / ODDS_PER_SCORE
    return stacker
