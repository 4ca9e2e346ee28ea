"""Runs the worker's own matching on held-out texts."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.fit.data import Data
from holue_gallery.fit.fusing import CalibrationSet
from holue_gallery.fit.geometry import Geometry
from holue_gallery.model.fuser import Features
from holue_gallery.model.matcher import Matcher
from holue_gallery.space.neighbours import Neighbours
from holue_kernels import Scores


class Trials(NamedTuple):
    rows: Tensor  # of the data
    scores: Scores
    features: Features

    @property
    def margin(self) -> Tensor:
        return self.features["margin"]

    @property
    def best(self) -> Tensor:
        return self.scores.classes[:, 0]

    def labelled(self, label: Tensor, weight: Tensor) -> CalibrationSet:
        """`label` and `weight` have a value for each row of the data."""
        counts = weight[self.rows] > 0
        rows = self.rows[counts]
        return CalibrationSet(
            self.features.take(counts), self.best[counts], label[rows], weight[rows]
        )

    def unknown(self, weight: Tensor) -> CalibrationSet:
        nobody = torch.full_like(self.rows, -1)
        return CalibrationSet(self.features, nobody, nobody, weight[self.rows])


def try_held_out(data: Data, matchers: list[Matcher]) -> Trials:
    """Every text, in order, against the matcher of its fold."""
    return _join([_try(data, data.fold == fold, matcher) for fold, matcher in enumerate(matchers)])


def try_strangers(
    data: Data,
    geometries: list[Geometry],
    matchers: list[Matcher],
    held_out: Trials,
    separation: float,
) -> Trials | None:
    """Examples against a gallery without their class: topics that nobody has enrolled or seen.

    A class that is mostly taken for others is their twin, and no stranger. Candidates are dropped,
    since they are numbered within each smaller gallery. A starter's are all abuse, and a cohort's
    strangers are the background's authors.
    """
    if data.unsampled or data.classes == 1 or data.starter_classes.any() or matchers[0].cohort:
        return None
    right = (held_out.best == data.label) * data.weight
    apart = data.per_class(right) >= separation * data.per_class(data.weight)
    found = []
    for fold, matcher in enumerate(matchers):
        keep = torch.arange(data.classes) % len(matchers) != fold
        rows = data.is_example & ~data.tuned & (apart & ~keep)[data.label]
        if rows.any():
            directions = geometries[fold].among(data, keep)
            trials = _try(data, rows, _only(matcher, keep, directions))
            bare = Scores(*(x[:, :0] if x.ndim > 1 else x for x in trials.scores))
            found.append(trials._replace(scores=bare))
    return _join(found) if found else None


def _try(data: Data, rows: Tensor, matcher: Matcher) -> Trials:
    evidence = matcher.match(data.probes.of(rows))
    return Trials(rows.nonzero()[:, 0], evidence.scores, evidence.features)


def _join(parts: list[Trials]) -> Trials:
    rows, order = torch.cat([part.rows for part in parts]).sort()
    columns = zip(*(part.scores for part in parts), strict=True)
    scores = Scores(*(torch.cat(column)[order] for column in columns))
    return Trials(rows, scores, Features.join([part.features for part in parts]).take(order))


def _only(matcher: Matcher, keep: Tensor, directions: Tensor) -> Matcher:
    near = matcher.neighbours
    if near:
        rows = keep[near.labels]
        labels = (keep.cumsum(0) - 1)[near.labels[rows]]
        near = Neighbours(near.examples[rows], labels, near.background)
    prototypes = replace(matcher.prototypes, directions=directions)
    stacker = matcher.stacker and matcher.stacker.only(keep)
    thresholds, tight = matcher.thresholds[keep], matcher.is_tight[keep]
    return Matcher(prototypes, thresholds, tight, matcher.prior, matcher.null, near, stacker)
