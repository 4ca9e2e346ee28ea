"""Runs the worker's own matching on held-out texts."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.fitting.data import Data
from holue_gallery.model.fuser import MARGIN
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.neighbours import Neighbours

LEFT_OUT_SETS = 5
MIN_SEPARATION = 0.6


class Trials(NamedTuple):
    rows: Tensor  # of the data
    classes: Tensor  # each one's candidates
    posteriors: Tensor
    features: Tensor

    @property
    def margin(self) -> Tensor:
        return self.features[:, MARGIN]


def try_held_out(data: Data, matchers: list[Matcher]) -> Trials:
    """Every text, in order, against the matcher of its fold."""
    folds = [_try(data, data.fold == fold, matcher) for fold, matcher in enumerate(matchers)]
    joined = Trials(*map(torch.cat, zip(*folds, strict=True)))
    order = joined.rows.argsort()
    return Trials(*(column[order] for column in joined))


def try_strangers(data: Data, matchers: list[Matcher], held_out: Trials) -> Trials | None:
    """Examples against a gallery without their class: topics that nobody has enrolled or seen.

    A class that is mostly taken for others is their twin, and no stranger. The candidates are
    numbered within the smaller gallery, and only the best is kept.
    """
    right = (held_out.classes[:, 0] == data.label) * data.weight
    apart = data.per_class(right) >= MIN_SEPARATION * data.per_class(data.weight)
    sets = torch.arange(data.classes) % LEFT_OUT_SETS
    found = []
    for left_out in range(min(LEFT_OUT_SETS, data.classes) if data.classes > 1 else 0):
        keep = sets != left_out
        texts = data.is_example & (apart & ~keep)[data.label]
        for fold, matcher in enumerate(matchers):
            if (rows := texts & (data.fold == fold)).any():
                trials = _try(data, rows, _only(matcher, keep))
                best = keep.nonzero()[trials.classes[:, 0]]
                found.append(trials._replace(classes=best, posteriors=trials.posteriors[:, :1]))
    return Trials(*map(torch.cat, zip(*found, strict=True))) if found else None


def _try(data: Data, rows: Tensor, matcher: Matcher) -> Trials:
    evidence = matcher.match(data.probes.of(rows))
    scores = evidence.scores
    return Trials(rows.nonzero()[:, 0], scores.classes, scores.posteriors, evidence.features)


def _only(matcher: Matcher, keep: Tensor) -> Matcher:
    near = matcher.neighbours
    rows = keep[near.labels]
    labels = (keep.cumsum(0) - 1)[near.labels[rows]]
    return replace(
        matcher,
        prototypes=matcher.prototypes[keep],
        thresholds=matcher.thresholds[keep],
        neighbours=Neighbours(near.examples[rows], labels, near.background),
    )
