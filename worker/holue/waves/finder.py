"""Finds groups of posts that are suddenly far more common, and come from several accounts.

What it finds depends only on the posts, their order, and the waves that it began with.
"""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
from more_itertools import chunked

from holue.waves.groups import Group, group_around
from holue.waves.growing import ENOUGH, moved, widened
from holue.waves.observations import DRIFT, SURGE, WINDOW, Observation
from holue.waves.shapes import LOOSELY, Joined, Kind, Shape, rounded
from holue.waves.surges import ACCOUNTS, RECENT, Test, began, counted
from holue.waves.window import AT_ONCE, Window

MARKED = 200  # of the recent posts with one mark: the latest are looked at
LOOKED_AT = 6  # one in so many of a wave's own posts can move it or, once it is large, divide it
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
                held = {number: shape for number, shape in claims.items() if shape.hold}
                seeds = {n: rows[n] for n in numbers.tolist() if self._is_seed(n, held.get(n))}
                last, new = next(self._changes(seeds, start, held), (window.end, None))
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
                is_firmer = number not in claims or shape.hold > claims[number].hold
                if is_firmer and (shape.closed or shape.label == post.label):
                    claims[number] = shape
        for number, column in zip(numbers[rows[order]].tolist(), columns[order], strict=True):
            if (shape := shapes[column]).closed or shape.label == window[number].label:
                claims[number] = shape
        window.take(numbers, {number: shape.hold for number, shape in claims.items()})
        return dict(sorted(claims.items()))

    def _is_seed(self, number: int, wave: Shape | None) -> bool:
        if wave is None:
            return True
        return wave.hold == LOOSELY and (wave.basis < ENOUGH or self._is_looked_at(number))

    def _is_looked_at(self, number: int) -> bool:
        return zlib.crc32(self._window[number].decision_id.encode()) % LOOKED_AT == 0

    def _changes(
        self, seeds: dict[int, np.ndarray], start: int, held: dict[int, Shape]
    ) -> Iterator[tuple[int, Joined]]:
        """The waves that the seeds begin or move. Each has its cosines from the post `start` on."""
        window = self._window
        around = (
            (seed, group_around(window, seed, row, start, held.get(seed)))
            for seed, row in seeds.items()
        )
        groups = {seed: group for seed, group in around if group}
        first = window.start(min(groups, default=0))
        centres = np.array([group.centre for group in groups.values()])
        rows = dict(zip(groups, window.cosines(centres, first) if groups else (), strict=True))
        for seed in seeds:
            alike = seed in groups and self._by_meaning(
                seed, groups[seed], rows[seed], first, seed in held
            )
            if seed in held:
                other = moved(window, seed, held[seed]) if self._is_looked_at(seed) else None
            else:
                marked = (self._by_mark(seed, mark) for mark in window[seed].marks)
                other = next(filter(None, marked), None)
            if new := alike or other:
                yield seed, new

    def _by_meaning(
        self, seed: int, group: Group, cosines: np.ndarray, start: int, within: bool
    ) -> Joined | None:
        window, label = self._window, self._window[seed].label
        pairs = zip(self._centres @ group.centre, self._shapes.values(), strict=True)
        _, nearest = max((pair for pair in pairs if pair[1].label == label), default=(0, None))
        if nearest and not within and (grown := widened(window, seed, nearest, group)):
            return grown
        seen = range(window.start(seed), seed + 1)
        inside = cosines[seen.start - start : seen.stop - start] >= group.fringe
        first = began(group.latest, seen.start + np.flatnonzero(inside), seen, group.test)
        if not (posts := self._since(first, group.members)):
            return None
        shape = self._shape(seed, drifted=2 * sum(post.unlike for post in posts) > len(posts))
        shape = shape._replace(
            centre=rounded(group.centre), radius=group.radius, loose=group.loose, basis=len(posts)
        )
        return Joined(shape, posts, is_new=True)

    def _by_mark(self, seed: int, mark: str) -> Joined | None:
        window = self._window
        if window.count(mark) < ACCOUNTS or mark in self._marks:
            return None
        every, seen = window.marked(mark, seed), range(window.start(seed), seed + 1)
        members = window.free(
            every[every >= window.start(seed, RECENT)][-MARKED:], window[seed].label
        )
        test = OF_CLASSES.get(mark[: len(SURGE)], OF_LINKS)
        if began(members[::-1], every, seen, test) is None:  # even if all of them counted
            return None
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
