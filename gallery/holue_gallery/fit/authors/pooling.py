"""Calibrates an author gallery for each number of pooled texts.

The background's authors play the impostors. Enrolled authors seldom have enough texts to spare, so
they are simulated too: a background author is enrolled for a moment, in a class's place.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.constants import Constants
from holue_gallery.fit.authors.cohort import fit_cohort, with_authors
from holue_gallery.fit.data import Data
from holue_gallery.fit.fusing import CalibrationSet
from holue_gallery.fit.geometry import Geometry
from holue_gallery.fit.neighbours import NeighboursConfig, fit_neighbours
from holue_gallery.model.fuser import Fuser
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.pools import FIRST_LOOK, LAST_CALIBRATED, Pools
from holue_gallery.probes import Probes
from holue_gallery.space.neighbours import Neighbours


class PoolingConfig(Constants):
    sizes: tuple[int, ...] = (1, 2, 3, 5, 8, 12, 20, 30, 45, 60)
    min_trials: int = 20  # independent ones, of impostors and of enrolled authors each
    draws: int = 8  # pools of each author's texts, which may overlap
    max_rounds: int = 8  # of simulated authors, for each fold
    many_examples: int = 10  # from which a class loses little by a fold's absence
    max_followed: int = 100  # authors of each fold, that are looked at after each of their texts


class PoolTrials:
    """Pools of a given size, each against the matcher of its fold.

    A pool's texts follow one another, as an account's do: they often share a subject.
    """

    def __init__(
        self,
        data: Data,
        ordinary: Tensor,
        geometries: list[Geometry],
        matchers: list[Matcher],
        config: PoolingConfig,
        neighbours: NeighboursConfig,
    ) -> None:
        self._data, self._ordinary, self._geometries = data, ordinary, geometries
        self._held_out, self.config = matchers, config
        self._shots, self._worth = int(data.distinct.median()), dict[int, list[Tensor]]()
        pairs = zip(geometries, matchers, strict=False)
        self._matchers = [_complete(data, *pair, neighbours) for pair in pairs]

    def effective_size(self, size: int) -> float:
        """Of the pools tried so far: less than their count, since texts weigh by their length."""
        return float(torch.cat(self._worth[size]).mean())

    def impostors(self, size: int, shift: float) -> CalibrationSet | None:
        return self._enough(
            self._try(matcher, authors, [-1] * len(authors), size, shift)
            for matcher, authors in zip(self._matchers, self._authors(size), strict=True)
        )

    def members(self, size: int, shift: float) -> CalibrationSet | None:
        """The enrolled authors' own texts, if the background's have too few to simulate them."""
        simulated = self._enough(self._simulated(size, shift))
        if simulated or self._shots < self.config.many_examples:
            return simulated
        return self._examples(size, shift)

    def highest_margins(self, pools: Pools) -> Tensor:
        """For each background author, over all the looks at an account that posts their texts."""
        found = []
        for matcher, authors in zip(self._matchers, self._authors(FIRST_LOOK), strict=True):
            able = [rows[:LAST_CALIBRATED] for rows in authors if len(rows) >= FIRST_LOOK]
            able = able[: self.config.max_followed]
            looks = [rows[:n] for rows in able for n in range(FIRST_LOOK, len(rows) + 1)]
            if looks:
                probes, size = _pooled(self._data, looks)
                bare = replace(matcher, neighbours=None)
                posts = torch.tensor([*map(len, looks)])
                shift = pools.shift(size) + pools.raised(posts, posts, 0)
                margins = bare.match(probes, shift=shift).features["margin"]
                counts = [len(rows) - FIRST_LOOK + 1 for rows in able]
                found += [float(each.max()) for each in margins.split(counts)]
        return torch.tensor(found)

    def _examples(self, size: int, shift: float) -> CalibrationSet | None:
        data = self._data
        classes = _groups(data.is_example & data.typical & (data.weight == 1), data.label, data)
        return self._enough(
            self._try(matcher, groups, [int(data.label[each[0]]) for each in groups], size, shift)
            for matcher, groups in zip(self._held_out, classes, strict=True)
        )

    def _simulated(self, size: int, shift: float) -> Iterator[CalibrationSet | None]:
        data, shots = self._data, self._shots
        for fold, authors in enumerate(self._authors(size)):
            able = [rows for rows in authors if data.author[rows[0]] and len(rows) >= shots + size]
            for start in range(0, len(able), data.classes)[: self.config.max_rounds]:
                chosen = able[start : start + data.classes]
                examples = torch.stack([rows[:shots] for rows in chosen])
                matcher = _enrolling(data, self._geometries[fold], self._matchers[fold], examples)
                rest = [rows[shots:] for rows in chosen]
                yield self._try(matcher, rest, list(range(len(chosen))), size, shift)

    def _authors(self, size: int) -> list[list[Tensor]]:
        data = self._data
        return _groups(self._ordinary & ((data.author > 0) | (size == 1)), data.author, data)

    def _try(
        self, matcher: Matcher, groups: list[Tensor], labels: list[int], size: int, shift: float
    ) -> CalibrationSet | None:
        pools, label, weight = [], [], []
        for rows, truth in zip(groups, labels, strict=True):
            places = len(rows) - size + 1
            if places > 0:
                apart, draws = len(rows) // size, min(self.config.draws, places)
                count = max(apart, draws)
                starts = np.linspace(0, places - 1, count, dtype=int)
                pools += [rows[start : start + size] for start in starts]
                label += [truth] * count
                weight += [apart / count] * count
        if not pools:
            return None
        probes, worth = _pooled(self._data, pools)
        self._worth.setdefault(size, []).append(worth)
        seen = matcher.match(probes, shift=shift)
        best = seen.scores.classes[:, 0]
        return CalibrationSet(seen.features, best, torch.tensor(label), torch.tensor(weight))

    def _enough(self, parts: Iterator[CalibrationSet | None]) -> CalibrationSet | None:
        found = [part for part in parts if part]
        enough = sum(float(each.weight.sum()) for each in found) >= self.config.min_trials - 0.01
        return CalibrationSet.join(found) if enough else None


class _Tried(NamedTuple):
    """A size at which there were members too."""

    size: int
    shift: float
    level: float  # their mean margin
    impostors: CalibrationSet


def _gain(smaller: _Tried, larger: _Tried, size: int) -> float:
    """How much higher members would score at this size, as a mean's noise goes on falling."""
    slope = (larger.level - smaller.level) / (smaller.size**-0.5 - larger.size**-0.5)
    return max(slope, 0) * (larger.size**-0.5 - size**-0.5)


def fit_pools(
    trials: PoolTrials,
    threshold: Callable[[Tensor], float],
    single: Fuser,
    fit_fuser: Callable[[CalibrationSet], Fuser],
) -> tuple[Pools, dict[int, float]]:
    """With the recall at each number of texts for which there are members.

    `single` is the fuser for one text, which simulation improves on where classes are small.
    Thresholds need impostors alone, so they go on to sizes for which there are no members.
    """
    sizes, shifts, fusers, tried = [1.0], [0.0], [single], list[_Tried]()
    recalls = dict[int, float]()
    for size in trials.config.sizes:
        impostors = trials.impostors(size, 0.0)
        if impostors is None:
            break
        shift = threshold(impostors.features["margin"])
        members = trials.members(size, shift)
        if members:
            recalls[size] = _recall(members)
            level = float(members.features["margin"].mean())
            tried.append(_Tried(size, shift, level, trials.impostors(size, shift) or impostors))
        elif len(tried) > 1:
            members = trials.members(
                tried[-1].size, tried[-1].shift - _gain(tried[-2], tried[-1], size)
            )
        fuser = members and fit_fuser(CalibrationSet.join([members, tried[-1].impostors]))
        if size == 1:
            shifts, fusers = [shift], [fuser or single]
        elif trials.effective_size(size) > sizes[-1]:
            sizes.append(trials.effective_size(size))
            shifts.append(shift)
            fusers.append(fuser or fusers[-1])
    pools = Pools(torch.tensor(sizes), torch.tensor(shifts), fusers)
    highest = trials.highest_margins(replace(pools, looks=0))
    enough = len(highest) >= trials.config.min_trials
    if enough:
        pools = replace(pools, looks=max(threshold(highest), 0))
    return pools, recalls


def _recall(members: CalibrationSet) -> float:
    named = (members.features["margin"] >= 0) & (members.best == members.label)
    return float(members.weight @ named.float() / members.weight.sum())


def _pooled(data: Data, pools: Sequence[Tensor]) -> tuple[Probes, Tensor]:
    """A probe for each of these sets of rows, and how many texts it is worth."""
    rows, starts = torch.cat([*pools]).numpy(), np.cumsum([0, *map(len, pools)])
    shape, tokens = (len(pools), len(data.label)), data.tokens.clamp(min=1).float().numpy()
    members = csr_array((np.ones(len(rows), np.float32), rows, starts), shape)
    weighed = csr_array((tokens[rows], rows, starts), shape)
    sums = weighed @ data.vectors.numpy(), members @ tokens, weighed @ tokens
    words = None if data.whole.words is None else members @ data.whole.words
    return Probes.of_pools(words, *map(torch.from_numpy, sums))


def _groups(rows: Tensor, key: Tensor, data: Data) -> list[list[Tensor]]:
    """For each fold, the rows with each key."""

    def within(fold: int) -> list[Tensor]:
        found = (rows & (data.fold == fold)).nonzero()[:, 0]
        keys, order = key[found].sort(stable=True)
        counts = keys.unique_consecutive(return_counts=True)[1]
        return list(found[order].split(counts.tolist())) if len(found) else []

    return [within(fold) for fold in range(data.folds)]


def _complete(data: Data, held: Geometry, matcher: Matcher, config: NeighboursConfig) -> Matcher:
    """With the fold's examples put back: a prototype of two texts is not one of three."""
    weight = torch.where(data.is_example, data.weight, held.weight)
    whole = Geometry.fit(data, held.prototypes.space, weight)
    near = matcher.neighbours and fit_neighbours(data, whole, config)
    cohort = matcher.cohort and fit_cohort(data, whole, matcher.cohort.config)
    return replace(matcher, prototypes=whole.prototypes, neighbours=near, cohort=cohort)


def _enrolling(data: Data, geometry: Geometry, matcher: Matcher, examples: Tensor) -> Matcher:
    """With simulated authors, each a row of `examples`, in the places of the first classes."""
    (count, shots), mu = examples.shape, geometry.mu[examples]
    near, lowest = matcher.neighbours, matcher.thresholds.min().expand(count)
    if near and len(near.examples):
        stay = near.labels >= count
        joined = torch.cat([mu.flatten(0, 1), near.examples[stay]])
        labels = torch.cat([torch.arange(count).repeat_interleave(shots), near.labels[stay]])
        near = Neighbours(joined, labels, near.background)
    own = normalize(mu.sum(1))
    directions = torch.cat([own, matcher.prototypes.directions[count:]])
    words = _pooled(data, [*examples])[0].words
    return replace(
        matcher,
        prototypes=replace(matcher.prototypes, directions=directions),
        thresholds=torch.cat([lowest, matcher.thresholds[count:]]),
        neighbours=near,
        cohort=matcher.cohort and with_authors(matcher.cohort, own, words),
    )
