"""Calibrates an author gallery for each number of pooled texts.

The background's authors play the impostors. Enrolled authors seldom have enough texts to spare, so
background authors also play them: each is enrolled for a moment, as a guest in a class's place.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.fitting.data import FOLDS, Data
from holue_gallery.fitting.fusing import Lesson
from holue_gallery.fitting.geometry import neighbours, place
from holue_gallery.fitting.groundwork import Groundwork
from holue_gallery.fitting.thresholds import exceeded_by
from holue_gallery.model.fuser import MARGIN, Fuser
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.neighbours import Neighbours
from holue_gallery.model.pools import Pools
from holue_gallery.probes import Probes

SIZES = (1, 2, 3, 5, 8, 16, 32, 64)
MIN_TRIALS = 20  # independent ones, of impostors and of enrolled authors each
DRAWS = 150  # for each fold: texts are pooled again in other ways until there are this many
MAX_ROUNDS = 8  # of guests, for each fold
MANY_EXAMPLES = 10  # from which a class loses little by a fold's absence


def fit_pools(
    ground: Groundwork,
    matchers: list[Matcher],
    fpir: float,
    single: Fuser,
    fit_fuser: Callable[[Lesson], Fuser],
) -> Pools:
    """`single` is the fuser for one text, which guests improve on where classes are small."""
    data, sizes, shifts, fusers = ground.data, [1.0], [0.0], [single]
    shots = int(data.distinct.median())
    if shots < MANY_EXAMPLES:
        matchers = [_complete(ground, fold, matcher) for fold, matcher in enumerate(matchers)]
    for size in SIZES:
        trials = _Trials(ground, matchers, size)
        if (impostors := trials.impostors(0.0)) is None:
            break
        shift = exceeded_by(impostors.features[:, MARGIN], fpir)
        members = trials.examples(shift) if shots >= MANY_EXAMPLES else None
        members = members or trials.guests(shift, shots)
        fuser = members and fit_fuser(_join([members, trials.impostors(shift) or impostors]))
        if size == 1:
            shifts, fusers = [shift], [fuser or single]
        elif not fuser:
            break
        elif trials.effective_size > sizes[-1]:
            sizes.append(trials.effective_size)
            shifts.append(shift)
            fusers.append(fuser)
    return Pools(torch.tensor(sizes), torch.tensor(shifts), fusers)


class _Trials:
    """Of pools of one size, each against the matcher of its fold."""

    def __init__(self, ground: Groundwork, matchers: list[Matcher], size: int) -> None:
        self._ground, self._data, self._size = ground, ground.data, size
        self._matchers, self._sizes = matchers, list[Tensor]()
        rows = ground.ordinary & ((self._data.author > 0) | (size == 1))
        self._authors = [_groups(rows, self._data.author, self._data, f) for f in range(FOLDS)]

    @property
    def effective_size(self) -> float:
        """Less than the count, since texts weigh by their length."""
        return float(torch.cat(self._sizes).mean())

    def impostors(self, shift: float) -> Lesson | None:
        return _enough(
            self._try(matcher, authors, [-1] * len(authors), shift)
            for matcher, authors in zip(self._matchers, self._authors, strict=True)
        )

    def examples(self, shift: float) -> Lesson | None:
        data = self._data
        rows = data.is_example & data.typical & (data.weight == 1)
        classes = (_groups(rows, data.label, data, fold) for fold in range(FOLDS))
        return _enough(
            self._try(matcher, groups, [int(data.label[each[0]]) for each in groups], shift)
            for matcher, groups in zip(self._matchers, classes, strict=True)
        )

    def guests(self, shift: float, shots: int) -> Lesson | None:
        def rounds() -> Iterator[Lesson | None]:
            for fold, authors in enumerate(self._authors):
                named = (rows for rows in authors if self._data.author[rows[0]])
                able = [rows for rows in named if len(rows) >= shots + self._size]
                for start in range(0, len(able), self._data.classes)[:MAX_ROUNDS]:
                    guests = able[start : start + self._data.classes]
                    enrolled = torch.stack([rows[:shots] for rows in guests])
                    mu = self._ground.geometries[fold].mu[enrolled]
                    matcher = _hosting(self._matchers[fold], mu)
                    rest = [rows[shots:] for rows in guests]
                    yield self._try(matcher, rest, list(range(len(guests))), shift)

        return _enough(rounds())

    def _try(
        self, matcher: Matcher, groups: list[Tensor], labels: list[int], shift: float
    ) -> Lesson | None:
        size, data, random = self._size, self._data, torch.Generator().manual_seed(0)
        counts = [len(rows) // size for rows in groups]
        if not sum(counts):
            return None
        repeats = min(-(-DRAWS // sum(counts)), 2 * size - 1)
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
        probes, effective = texts.averaged()
        self._sizes.append(effective)
        seen = matcher.match(probes, shift=shift)
        label = torch.tensor(labels).repeat_interleave(torch.tensor(counts)).repeat(repeats)
        weight = torch.full((len(label),), 1 / repeats)
        return Lesson(seen.features, seen.scores.classes[:, 0], label, weight)


def _groups(rows: Tensor, key: Tensor, data: Data, fold: int) -> list[Tensor]:
    rows = (rows & (data.fold == fold)).nonzero()[:, 0]
    keys, order = key[rows].sort(stable=True)
    counts = keys.unique_consecutive(return_counts=True)[1]
    return list(rows[order].split(counts.tolist())) if len(rows) else []


def _complete(ground: Groundwork, fold: int, matcher: Matcher) -> Matcher:
    """With the fold's examples put back: a prototype of two texts is not one of three."""
    data, held = ground.data, ground.geometries[fold]
    whole = place(data, held.space, torch.where(data.is_example, data.weight, held.weight))
    return replace(matcher, prototypes=whole.prototypes, neighbours=neighbours(data, whole))


def _hosting(matcher: Matcher, mu: Tensor) -> Matcher:
    """With guests (G × shots × d) in the places of the first classes."""
    guests, shots, _ = mu.shape
    near, lowest = matcher.neighbours, matcher.thresholds.min().expand(guests)
    if len(near.examples):
        stay = near.labels >= guests
        examples = torch.cat([mu.flatten(0, 1), near.examples[stay]])
        labels = torch.cat([torch.arange(guests).repeat_interleave(shots), near.labels[stay]])
        near = Neighbours(examples, labels, near.background)
    return replace(
        matcher,
        prototypes=torch.cat([normalize(mu.sum(1)), matcher.prototypes[guests:]]),
        thresholds=torch.cat([lowest, matcher.thresholds[guests:]]),
        neighbours=near,
    )


def _enough(lessons: Iterator[Lesson | None]) -> Lesson | None:
    found = [lesson for lesson in lessons if lesson]
    return _join(found) if sum(float(each.weight.sum()) for each in found) >= MIN_TRIALS else None


def _join(lessons: list[Lesson]) -> Lesson:
    return Lesson(*map(torch.cat, zip(*lessons, strict=True)))
