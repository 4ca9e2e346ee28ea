"""The latest observations, in order, and which of them are alike."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from holue.waves.history import PastPosts
from holue.waves.observations import Observation
from holue.waves.shapes import LOOSELY, NOT_HELD
from holue.waves.vectors import Near, Vectors

AT_ONCE = 128  # posts that are added, and then compared with the others


class NearPosts(NamedTuple):
    numbers: np.ndarray  # of the posts, in order
    cosines: np.ndarray


class Occurrences(NamedTuple):
    """Where the posts of one kind lie, among all that a post is compared with."""

    numbers: np.ndarray  # in order
    seen: range  # all of those posts. It begins with the history's, which have no numbers
    earlier: int = 0  # how many more of the kind are in the history


class Crowd(NamedTuple):
    """The posts that are near a seed."""

    recent: NearPosts
    every: Occurrences


class Window:
    """Posts are numbered as they come. Each is grouped with the `recent` ones up to itself.

    Older ones pass into the history, which keeps a `sample` of them.
    """

    def __init__(self, recent: int, sample: int, dimension: int) -> None:
        self.end, self._recent, self._room = 0, recent, recent + AT_ONCE
        self.left_out: list[str] = []  # decision ids, until the caller clears them
        self._history = PastPosts(sample, dimension)
        self._posts: dict[int, Observation] = {}
        self._marked = defaultdict[str, "array[int]"](lambda: array("q"))
        # A post's row in these is its number, modulo the room.
        self._vectors = Vectors(self._room, dimension)
        self._holds = np.zeros(self._room, np.int8)
        self._labels = np.zeros(self._room, np.int64)  # hashes, like the next
        self._accounts = np.zeros(self._room, np.int64)

    def __getitem__(self, number: int) -> Observation:
        return self._posts[number]

    def add(self, posts: Sequence[Observation], rounded: np.ndarray) -> np.ndarray:
        """At most AT_ONCE, with their vectors. Gives their numbers."""
        numbers = np.arange(self.end, self.end + len(posts))
        self._retire(range(self._oldest, self.end + len(posts) - self._room))
        for number, post in enumerate(posts, self.end):
            self._posts[number] = post
            for mark in post.marks:
                self._marked[mark].append(number)
        rows = numbers % self._room
        self._vectors.put(rows, rounded)
        self._holds[rows] = NOT_HELD
        self._labels[rows] = [hash(post.label) for post in posts]
        self._accounts[rows] = [hash(post.account) for post in posts]
        self.end += len(posts)
        return numbers

    def take(self, numbers: np.ndarray, holds: Mapping[int, int]) -> None:
        """Of these posts, those with an entry are a wave's."""
        self._holds[numbers % self._room] = NOT_HELD
        for number, hold in holds.items():
            self._holds[number % self._room] = hold

    def is_free(self, numbers: np.ndarray, label: str | None, loosely: bool = False) -> np.ndarray:
        """Whether each matched this class, or none, and is no wave's, or is only `loosely`."""
        rows = numbers % self._room
        is_unheld = self._holds[rows] <= (LOOSELY if loosely else NOT_HELD)
        return is_unheld & (self._labels[rows] == hash(label))

    def free(self, numbers: np.ndarray, label: str | None, loosely: bool = False) -> np.ndarray:
        return numbers[self.is_free(numbers, label, loosely)]

    def vectors(self, numbers: np.ndarray) -> np.ndarray:
        return self._vectors[numbers % self._room]

    def accounts(self, numbers: np.ndarray) -> np.ndarray:
        return self._accounts[numbers % self._room]

    def recent(self, seed: int) -> range:
        """The posts that this one can be grouped with."""
        return range(max(seed + 1 - self._recent, 0), seed + 1)

    def near(self, seed: int, centre: np.ndarray, least: float) -> NearPosts:
        """The seed's recent posts whose cosine to the centre is at least so much."""
        return self._among(self.recent(seed), self._vectors.near(centre, least))

    def around(self, seed: int, least: float) -> NearPosts:
        """The same around the seed itself."""
        found = self._vectors.near_rows(self._vectors, np.array([seed % self._room]), least)
        return self._among(self.recent(seed), found.of(0))

    def crowds(self, seeds: np.ndarray, least: float, fewest: int) -> dict[int, Crowd]:
        """What is `around` each seed, if that is at least `fewest` posts."""
        found = self._vectors.near_rows(self._vectors, seeds % self._room, least)
        around: dict[int, NearPosts] = {}
        for place in np.flatnonzero(np.diff(found.starts) >= fewest).tolist():
            seed = int(seeds[place])
            near = self._among(self.recent(seed), found.of(place))
            if len(near.numbers) >= fewest:
                around[seed] = near
        if not around:
            return {}
        rows = np.fromiter(around, int) % self._room
        earlier = self._history.count_near_rows(self._vectors, rows, least)
        return {
            seed: Crowd(near, Occurrences(near.numbers, self._seen(seed), count))
            for (seed, near), count in zip(around.items(), earlier, strict=True)
        }

    def all_near(self, seed: int, centre: np.ndarray, least: float) -> Occurrences:
        near = self._among(range(self._oldest, seed + 1), self._vectors.near(centre, least))
        return Occurrences(near.numbers, self._seen(seed), self._history.count_near(centre, least))

    def all_marked(self, seed: int, mark: str) -> Occurrences:
        numbers = np.array(self._marked[mark])
        numbers = numbers[: numbers.searchsorted(seed, "right")]
        return Occurrences(numbers, self._seen(seed), self._history.count_marked(mark))

    def count_marked(self, mark: str) -> int:
        """Without the history."""
        return len(self._marked.get(mark, ()))

    @property
    def _oldest(self) -> int:
        return max(self.end - self._room, 0)

    def _seen(self, seed: int) -> range:
        return range(self._oldest - len(self._history), seed + 1)

    def _among(self, span: range, near: Near) -> NearPosts:
        numbers = (near.rows.astype(int) - span.start) % self._room + span.start
        order = numbers.argsort()
        order = order[numbers[order] < span.stop]
        return NearPosts(numbers[order], near.cosines[order])

    def _retire(self, numbers: range) -> None:
        posts = [self._posts.pop(number) for number in numbers]
        for post in posts:
            for mark in post.marks:
                del self._marked[mark][0]
                if not self._marked[mark]:
                    del self._marked[mark]
        rows = [number % self._room for number in numbers]
        self.left_out += self._history.add(posts, self._vectors, rows)
