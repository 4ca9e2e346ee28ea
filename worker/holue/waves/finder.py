"""Finds groups of posts that are suddenly far more common, and come from several accounts.

What it finds depends only on the posts, their order, and the waves that it began with.
"""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
from more_itertools import chunked

from holue.waves.groups import Group, group_around
from holue.waves.observations import DRIFT, SURGE, WINDOW, Observation
from holue.waves.shapes import Joined, Kind, Shape
from holue.waves.surges import ACCOUNTS, RECENT, Test, began, counted
from holue.waves.window import AT_ONCE, Window, unit

MARKED = 200  # of the recent posts with one mark: the latest are looked at
# A wave of rewordings is found from its first few posts. At one in so many of the later ones, its
# centre moves to the mean of those near it, if they have doubled, until it is a mean of enough.
MOVES_EVERY, ENOUGH, OUTSKIRTS = 6, 60, 0.05
OF_LINKS, OF_CLASSES = Test(5, 600), {SURGE: Test(3, 0), DRIFT: Test(3, 150)}


class Finder:
    def __init__(
        self, dimension: int, shapes: Iterable[Shape] = (), earlier: Iterable[Observation] = ()
    ) -> None:
        """The `earlier` posts have been through a finder already, which left these shapes."""
        self._window, self._shapes = Window(WINDOW, dimension), dict[str, Shape]()
        self._centres, self._marks = np.empty((0, dimension), np.float32), dict[str, Shape]()
        for shape in shapes:
            self._keep(shape)
        for some in chunked(earlier, AT_ONCE):
            self._claim(self._window.add(some))

    def add(self, posts: Iterable[Observation]) -> Iterator[Joined]:
        window = self._window
        for some in chunked(posts, AT_ONCE):
            numbers = window.add(some)
            start = window.start(numbers[0], RECENT)
            rows = dict(zip(numbers, window.cosines(window.vectors(numbers), start), strict=True))
            while len(numbers):
                claims = self._claim(numbers)
                seeds = {n: rows[n] for n in numbers.tolist() if n not in claims or claims[n].loose}
                last, new = next(self._new_waves(seeds, start, claims), (window.end, None))
                yield from (
                    Joined(shape, [window[number]])
                    for number, shape in claims.items()
                    if number < last and window[number].label == shape.label
                )
                if new:
                    self._keep(new.shape)
                    self._claim(np.arange(window.start(last, RECENT), last + 1))
                    yield new
                numbers = numbers[numbers > last]

    def _keep(self, shape: Shape) -> None:
        if shape.mark:
            self._marks[shape.mark] = shape
        else:
            self._shapes[shape.id] = shape
            if (row := [*self._shapes].index(shape.id)) == len(self._centres):
                self._centres = np.pad(self._centres, [(0, 1), (0, 0)])
            self._centres[row] = shape.centre

    def _claim(self, numbers: np.ndarray) -> dict[int, Shape]:
        """Takes those that belong to a wave, and gives the nearest for each."""
        window, claims = self._window, dict[int, Shape]()
        shapes, cosines = [*self._shapes.values()], window.vectors(numbers) @ self._centres.T
        rows, columns = np.nonzero(cosines >= [shape.radius for shape in shapes])
        order = cosines[rows, columns].argsort()
        for number in numbers.tolist() if self._marks else ():
            post = window[number]
            for shape in filter(None, map(self._marks.get, [*post.shared, *post.marks])):
                if shape.closed or shape.label == post.label:
                    claims.setdefault(number, shape)
        for number, column in zip(numbers[rows[order]].tolist(), columns[order], strict=True):
            if (shape := shapes[column]).closed or shape.label == window[number].label:
                claims[number] = shape
        window.take(numbers, {number: shape.loose for number, shape in claims.items()})
        return dict(sorted(claims.items()))

    def _new_waves(
        self, seeds: dict[int, np.ndarray], start: int, claims: dict[int, Shape]
    ) -> Iterator[tuple[int, Joined]]:
        """Each seed comes with its cosines to the posts from `start` on."""
        window = self._window
        around = (
            (seed, group_around(window, seed, row, start, claims.get(seed)))
            for seed, row in seeds.items()
        )
        groups = {seed: group for seed, group in around if group}
        first = window.start(min(groups, default=0))
        centres = np.array([group.centre for group in groups.values()])
        rows = dict(zip(groups, window.cosines(centres, first) if groups else (), strict=True))
        for seed in seeds:
            alike = seed in groups and self._by_meaning(seed, groups[seed], rows[seed], first)
            if seed in claims:
                other = self._moved(seed, claims[seed])
            else:
                marked = (self._by_mark(seed, mark) for mark in window[seed].marks)
                other = next(filter(None, marked), None)
            if new := alike or other:
                yield seed, new

    def _by_meaning(
        self, seed: int, group: Group, cosines: np.ndarray, start: int
    ) -> Joined | None:
        seen = range(self._window.start(seed), seed + 1)
        inside = cosines[seen.start - start : seen.stop - start] >= group.fringe
        first = began(group.latest, seen.start + np.flatnonzero(inside), seen, group.test)
        if not (posts := self._since(first, group.members)):
            return None
        shape = self._shape(seed, drifted=2 * sum(post.unlike for post in posts) > len(posts))
        shape = shape._replace(
            centre=_stored(group.centre), radius=group.radius, loose=group.loose, basis=len(posts)
        )
        return Joined(shape, posts, is_new=True)

    def _moved(self, seed: int, old: Shape) -> Joined | None:
        window = self._window
        if old.basis >= ENOUGH or zlib.crc32(window[seed].decision_id.encode()) % MOVES_EVERY:
            return None
        recent = np.arange(window.start(seed, RECENT), seed + 1)
        near = recent[window.vectors(recent) @ np.float32(old.centre) >= old.radius - OUTSKIRTS]
        if len(own := window.free(near, old.label, loosely=True)) < 2 * old.basis:
            return None
        centre, free = unit(window.vectors(own).sum(0)), window.free(near, old.label)
        joining = [*free[window.vectors(free) @ centre >= old.radius].tolist(), seed]
        shape = old._replace(centre=_stored(centre), basis=len(own))
        return Joined(
            shape, [window[n] for n in joining if window[n].label == old.label], has_moved=True
        )

    def _by_mark(self, seed: int, mark: str) -> Joined | None:
        window = self._window
        if window.count(mark) < ACCOUNTS:
            return None
        every, seen = window.marked(mark, seed), range(window.start(seed), seed + 1)
        members = window.free(
            every[every >= window.start(seed, RECENT)][-MARKED:], window[seed].label
        )
        test = OF_CLASSES.get(mark[: len(SURGE)], OF_LINKS)
        if not (posts := self._since(began(counted(window, members), every, seen, test), members)):
            return None
        return Joined(
            self._shape(seed, mark.startswith(DRIFT))._replace(mark=mark), posts, is_new=True
        )

    def _since(self, first: int | None, members: np.ndarray) -> list[Observation]:
        """None unless enough accounts wrote them."""
        posts = [self._window[n] for n in members.tolist() if first is not None and n >= first]
        return posts if len({post.account for post in posts}) >= ACCOUNTS else []

    def _shape(self, seed: int, drifted: bool) -> Shape:
        post = self._window[seed]
        kind: Kind = "wave" if not post.label else "drift" if drifted else "surge"
        return Shape(post.decision_id[:12], kind, post.label)


def _stored(centre: np.ndarray) -> list[float]:
    return [round(each, 4) for each in centre.tolist()]
