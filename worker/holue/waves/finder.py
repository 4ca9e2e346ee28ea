"""Finds groups of posts that are suddenly far more common, and come from several accounts.

What it finds depends on the posts, their order, and the waves that it began with. How many it is
given at once only shifts which posts the sample has by then.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from holue.waves.groups import NEAR, SEEDS, Cluster, group_around
from holue.waves.growing import ENOUGH, moved, widened
from holue.waves.history import lot_of
from holue.waves.observations import DRIFT, SURGE, Observation, Observed
from holue.waves.shapes import LOOSELY, Joined, Kind, Shape, rounded
from holue.waves.surges import ACCOUNTS, RiseTest, began, counted
from holue.waves.window import AT_ONCE, Crowd, Window

RECENT = 10_000  # posts, among which groups are looked for
SAMPLE = 22_000  # of the posts before those, which show what is usual
MARKED = 200  # of the recent posts with one mark: the latest are looked at
LOOKED_AT = 6  # one in so many of a wave's own posts can move it or, once it is large, divide it
OF_LINKS, OF_CLASSES = RiseTest(5, 600), {SURGE: RiseTest(3, 0), DRIFT: RiseTest(3, 150)}


class Finder:
    def __init__(self, dimension: int, shapes: Iterable[Shape] = ()) -> None:
        self._window = Window(RECENT, SAMPLE, dimension)
        self._by_mark: dict[str, Shape] = {}
        self._by_id: dict[str, Shape] = {}  # those with a centre, in the order of the next
        self._centres = np.empty((0, dimension), np.float32)
        for shape in shapes:
            self._keep(shape)

    def recall(self, observed: Observed) -> None:
        """For posts that have been through a finder already, which left the shapes."""
        for numbers in self._added(observed):
            self._claim(numbers)

    def add(self, observed: Observed) -> Iterator[Joined]:
        for numbers in self._added(observed):
            yield from self._search(numbers)

    def pop_left_out(self) -> list[str]:
        """The decision ids of the posts that it has let go since it was last asked."""
        ids, self._window.left_out = self._window.left_out, []
        return ids

    def _added(self, observed: Observed) -> Iterator[np.ndarray]:
        for first in range(0, len(observed.posts), AT_ONCE):
            some = slice(first, first + AT_ONCE)
            yield self._window.add(observed.posts[some], observed.rounded[some])

    def _search(self, numbers: np.ndarray) -> Iterator[Joined]:
        """After each wave that begins or moves, the later posts are claimed anew."""
        window = self._window
        while len(numbers):
            claims = self._claim(numbers)
            seed, change = self._first_change(numbers, claims)
            for number, shape in claims.items():
                if number < seed and window[number].label == shape.label:
                    yield Joined(shape, [window[number]])
            if change:
                self._keep(change.shape)
                self._claim(np.arange(window.recent(seed).start, seed + 1))
                yield change
            numbers = numbers[numbers > seed]

    def _keep(self, shape: Shape) -> None:
        if shape.mark:
            self._by_mark[shape.mark] = shape
            return
        if shape.id not in self._by_id:
            self._centres = np.pad(self._centres, [(0, 1), (0, 0)])
        self._by_id[shape.id] = shape
        self._centres[[*self._by_id].index(shape.id)] = shape.centre

    def _claim(self, numbers: np.ndarray) -> dict[int, Shape]:
        """Takes those that belong to a wave, and gives that wave for each, in their order."""
        claims = self._claims_by_mark(numbers) | self._claims_by_meaning(numbers)
        self._window.take(numbers, {number: shape.hold for number, shape in claims.items()})
        return dict(sorted(claims.items()))

    def _claims_by_mark(self, numbers: np.ndarray) -> dict[int, Shape]:
        """The wave that holds each most firmly."""
        claims: dict[int, Shape] = {}
        if not self._by_mark:
            return claims
        for number in numbers.tolist():
            post = self._window[number]
            for mark in post.shared + post.marks:  # a wave of a link may be closed
                shape = self._by_mark.get(mark)
                if not (shape and shape.accepts(post)):
                    continue
                if number not in claims or shape.hold > claims[number].hold:
                    claims[number] = shape
        return claims

    def _claims_by_meaning(self, numbers: np.ndarray) -> dict[int, Shape]:
        """The nearest wave for each."""
        if not self._by_id:
            return {}
        shapes = [*self._by_id.values()]
        cosines = self._window.vectors(numbers) @ self._centres.T
        rows, columns = np.nonzero(cosines >= np.array([shape.radius for shape in shapes], "f"))
        order = cosines[rows, columns].argsort()
        pairs = zip(numbers[rows[order]].tolist(), columns[order].tolist(), strict=True)
        return {n: shapes[column] for n, column in pairs if shapes[column].accepts(self._window[n])}

    def _first_change(
        self, numbers: np.ndarray, claims: dict[int, Shape]
    ) -> tuple[int, Joined | None]:
        """The first of these posts that begins or moves a wave, or else the number after them."""
        held = {number: shape for number, shape in claims.items() if shape.hold}
        seeds = [n for n in numbers.tolist() if n not in held or self._can_change(n, held[n])]
        crowds = self._window.crowds(np.array(seeds, int), NEAR, SEEDS)
        for seed in seeds:
            if not (seed in crowds or seed in held or self._window[seed].marks):
                continue
            change = self._change_by(seed, crowds.get(seed), held.get(seed))
            if change:
                return seed, change
        return self._window.end, None

    def _can_change(self, number: int, wave: Shape) -> bool:
        return wave.hold == LOOSELY and (wave.basis < ENOUGH or self._is_looked_at(number))

    def _is_looked_at(self, number: int) -> bool:
        return lot_of(self._window[number]) % LOOKED_AT == 0

    def _change_by(self, seed: int, crowd: Crowd | None, within: Shape | None) -> Joined | None:
        window = self._window
        group = crowd and group_around(window, seed, crowd, within)
        change = group and self._of_group(seed, group, may_widen=not within)
        if change:
            return change
        if within:
            return moved(window, seed, within) if self._is_looked_at(seed) else None
        for mark in window[seed].marks:
            change = self._of_mark(seed, mark)
            if change:
                return change
        return None

    def _of_group(self, seed: int, group: Cluster, may_widen: bool) -> Joined | None:
        window = self._window
        nearest = self._nearest(group.centre, window[seed].label) if may_widen else None
        grown = nearest and widened(window, seed, nearest, group)
        if grown:
            return grown
        every = window.all_near(seed, group.centre, group.fringe)
        posts = self._since(began(group.latest, every, group.test), group.members)
        if not posts:
            return None
        shape = self._shape(seed, drifted=2 * sum(post.unlike for post in posts) > len(posts))
        shape = shape._replace(
            centre=rounded(group.centre), radius=group.radius, loose=group.loose, basis=len(posts)
        )
        return Joined(shape, posts, is_new=True)

    def _nearest(self, centre: np.ndarray, label: str | None) -> Shape | None:
        shapes = [*self._by_id.values()]
        by_nearness = (shapes[row] for row in np.argsort(-self._centres @ centre))
        return next((shape for shape in by_nearness if shape.label == label), None)

    def _of_mark(self, seed: int, mark: str) -> Joined | None:
        window = self._window
        if window.count_marked(mark) < ACCOUNTS or mark in self._by_mark:
            return None
        every = window.all_marked(seed, mark)
        latest = every.numbers[-MARKED:]
        members = window.free(latest[latest >= window.recent(seed).start], window[seed].label)
        test = OF_CLASSES.get(mark[: len(SURGE)], OF_LINKS)
        if began(members[::-1], every, test) is None:  # even if all of them counted
            return None
        posts = self._since(began(counted(window, members), every, test), members)
        if not posts:
            return None
        shape = self._shape(seed, drifted=mark.startswith(DRIFT))
        return Joined(shape._replace(mark=mark), posts, is_new=True)

    def _since(self, first: int | None, members: np.ndarray) -> list[Observation]:
        """None unless enough accounts wrote them."""
        if first is None:
            return []
        posts = [self._window[number] for number in members[members >= first].tolist()]
        return posts if len({post.account for post in posts}) >= ACCOUNTS else []

    def _shape(self, seed: int, drifted: bool) -> Shape:
        post = self._window[seed]
        kind: Kind = "drift" if drifted else "surge"
        return Shape(post.decision_id[:12], kind if post.label else "wave", post.label)
