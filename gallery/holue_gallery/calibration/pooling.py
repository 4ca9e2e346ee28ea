"""Calibrates an author gallery for each number of pooled texts.

The background's authors play the impostors. Enrolled authors seldom have enough texts to spare, so
they are simulated too: a background author is enrolled for a moment, in a class's place.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.calibration.fusing import CalibrationSet
from holue_gallery.constants import Constants
from holue_gallery.evidence.data import Data
from holue_gallery.evidence.neighbours import Neighbours, NeighboursConfig
from holue_gallery.evidence.prototypes import Geometry
from holue_gallery.model.fuser import Fuser
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.pools import Pools
from holue_gallery.probes import Probes


class PoolingConfig(Constants):
    sizes: tuple[int, ...] = (1, 2, 3, 5, 8, 16, 32, 64)
    min_trials: int = 20  # independent ones, of impostors and of enrolled authors each
    draws: int = 150  # for each fold: texts are pooled again in other ways until there are so many
    max_rounds: int = 8  # of simulated authors, for each fold
    many_examples: int = 10  # from which a class loses little by a fold's absence


class PoolTrials:
    """Pools of a given size, each against the matcher of its fold."""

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
        self._matchers, self.config = matchers, config
        self._shots, self._worth = int(data.distinct.median()), dict[int, list[Tensor]]()
        if self._shots < config.many_examples:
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
        """The enrolled authors' own texts, if they have enough."""
        real = self._examples(size, shift) if self._shots >= self.config.many_examples else None
        return real or self._enough(self._simulated(size, shift))

    def _examples(self, size: int, shift: float) -> CalibrationSet | None:
        data = self._data
        classes = _groups(data.is_example & data.typical & (data.weight == 1), data.label, data)
        return self._enough(
            self._try(matcher, groups, [int(data.label[each[0]]) for each in groups], size, shift)
            for matcher, groups in zip(self._matchers, classes, strict=True)
        )

    def _simulated(self, size: int, shift: float) -> Iterator[CalibrationSet | None]:
        data, shots = self._data, self._shots
        for fold, authors in enumerate(self._authors(size)):
            able = [rows for rows in authors if data.author[rows[0]] and len(rows) >= shots + size]
            for start in range(0, len(able), data.classes)[: self.config.max_rounds]:
                chosen = able[start : start + data.classes]
                mu = self._geometries[fold].mu[torch.stack([rows[:shots] for rows in chosen])]
                matcher = _enrolling(self._matchers[fold], mu)
                rest = [rows[shots:] for rows in chosen]
                yield self._try(matcher, rest, list(range(len(chosen))), size, shift)

    def _authors(self, size: int) -> list[list[Tensor]]:
        data = self._data
        return _groups(self._ordinary & ((data.author > 0) | (size == 1)), data.author, data)

    def _try(
        self, matcher: Matcher, groups: list[Tensor], labels: list[int], size: int, shift: float
    ) -> CalibrationSet | None:
        data, random = self._data, torch.Generator().manual_seed(0)
        counts = [len(rows) // size for rows in groups]
        if not sum(counts):
            return None
        repeats = min(-(-self.config.draws // sum(counts)), 2 * size - 1)
        drawn = torch.cat(
            [
                rows[torch.randperm(len(rows), generator=random)[: count * size]]
                for _ in range(repeats)
                for rows, count in zip(groups, counts, strict=True)
            ]
        )
        owner = torch.arange(len(drawn)) // size
        texts = Probes(
            data.vectors[drawn], data.tokens[drawn], owner < 0, owner, len(drawn) // size
        )
        probes, worth = texts.averaged()
        self._worth.setdefault(size, []).append(worth)
        seen = matcher.match(probes, shift=shift)
        label = torch.tensor(labels).repeat_interleave(torch.tensor(counts)).repeat(repeats)
        weight = torch.full((len(label),), 1 / repeats)
        return CalibrationSet(seen.features, seen.scores.classes[:, 0], label, weight)

    def _enough(self, parts: Iterator[CalibrationSet | None]) -> CalibrationSet | None:
        found = [part for part in parts if part]
        enough = sum(float(each.weight.sum()) for each in found) >= self.config.min_trials
        return CalibrationSet.join(found) if enough else None


def fit_pools(
    trials: PoolTrials,
    threshold: Callable[[Tensor], float],
    single: Fuser,
    fit_fuser: Callable[[CalibrationSet], Fuser],
) -> Pools:
    """`single` is the fuser for one text, which simulation improves on where classes are small."""
    sizes, shifts, fusers = [1.0], [0.0], [single]
    for size in trials.config.sizes:
        if (impostors := trials.impostors(size, 0.0)) is None:
            break
        shift = threshold(impostors.features["margin"])
        members, impostors = trials.members(size, shift), trials.impostors(size, shift) or impostors
        fuser = members and fit_fuser(CalibrationSet.join([members, impostors]))
        if size == 1:
            shifts, fusers = [shift], [fuser or single]
        elif not fuser:
            break
        elif trials.effective_size(size) > sizes[-1]:
            sizes.append(trials.effective_size(size))
            shifts.append(shift)
            fusers.append(fuser)
    return Pools(torch.tensor(sizes), torch.tensor(shifts), fusers)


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
    near = matcher.neighbours and Neighbours.fit(data, whole, config)
    return replace(matcher, prototypes=whole.prototypes, neighbours=near)


def _enrolling(matcher: Matcher, mu: Tensor) -> Matcher:
    """With simulated authors (count × shots × d) in the places of the first classes."""
    count, shots, _ = mu.shape
    near, lowest = matcher.neighbours, matcher.thresholds.min().expand(count)
    if near and len(near.examples):
        stay = near.labels >= count
        examples = torch.cat([mu.flatten(0, 1), near.examples[stay]])
        labels = torch.cat([torch.arange(count).repeat_interleave(shots), near.labels[stay]])
        near = Neighbours(examples, labels, near.background)
    directions = torch.cat([normalize(mu.sum(1)), matcher.prototypes.directions[count:]])
    return replace(
        matcher,
        prototypes=replace(matcher.prototypes, directions=directions),
        thresholds=torch.cat([lowest, matcher.thresholds[count:]]),
        neighbours=near,
    )
