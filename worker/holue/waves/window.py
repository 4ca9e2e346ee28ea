"""The latest observations, in order, and which of them are alike."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

import numpy as np

from holue.waves.observations import Observation
from holue.waves.shapes import LOOSELY, NOT_HELD

AT_ONCE = 128  # posts that are added, and then compared with the others
BLOCK = 1024  # of those others at a time are made floats, which take four times the memory


class Window:
    """Posts are numbered as they come, and each sees the `size` up to itself.

    So what is found does not depend on how many were added at once.
    """

    def __init__(self, size: int, dimension: int) -> None:
        self.size, self.end, self._room = size, 0, size + AT_ONCE
        self._rounded = np.empty((self._room, dimension), np.int8)
        self._lengths = np.empty(self._room, np.float32)
        self._posts: dict[int, Observation] = {}
        self._marked: defaultdict[str, deque[int]] = defaultdict(deque)
        self._taken, self._labels = np.zeros(self._room, np.int8), np.zeros(self._room, np.int64)

    def __getitem__(self, number: int) -> Observation:
        return self._posts[number]

    def add(self, posts: Sequence[Observation]) -> np.ndarray:
        """Gives their numbers."""
        numbers = np.arange(self.end, self.end + len(posts))
        for number, post in enumerate(posts, self.end):
            self._drop(number - self._room)
            self._posts[number] = post._replace(vector=b"")
            for mark in post.marks:
                self._marked[mark].append(number)
        rounded = np.frombuffer(b"".join(post.vector for post in posts), np.int8)
        self._rounded[numbers % self._room] = rounded = rounded.reshape(len(posts), -1)
        self._lengths[numbers % self._room] = _length(rounded.astype("f"))
        self._labels[numbers % self._room] = [hash(post.label) for post in posts]
        self.end += len(posts)
        return numbers

    def take(self, numbers: np.ndarray, holds: Mapping[int, int]) -> None:
        """Of these posts, those with an entry are a wave's."""
        self._taken[numbers % self._room] = NOT_HELD
        for number, hold in holds.items():
            self._taken[number % self._room] = hold

    def free(self, numbers: np.ndarray, label: str | None, loosely: bool = False) -> np.ndarray:
        """Those that matched this class, or none, and are no wave's, or are only `loosely`."""
        places = numbers % self._room
        is_free = self._taken[places] <= (LOOSELY if loosely else NOT_HELD)
        return numbers[is_free & (self._labels[places] == hash(label))]

    def vectors(self, numbers: np.ndarray) -> np.ndarray:
        places = numbers % self._room
        return self._rounded[places] / self._lengths[places, None]

    def start(self, number: int, most: int | None = None) -> int:
        """The first post that this one sees, or the first of the last so many."""
        return max(number + 1 - min(most or self.size, self.size), 0)

    def cosines(self, vectors: np.ndarray, start: int) -> np.ndarray:
        """A row for each vector, and a column for each post from that one on."""
        places = np.arange(start, self.end) % self._room
        found = np.empty((len(vectors), len(places)), np.float32)
        for first in range(0, len(places), BLOCK):
            some, block = places[first : first + BLOCK], found[:, first : first + BLOCK]
            np.matmul(vectors, self._rounded[some].astype("f").T, out=block)
            block /= self._lengths[some]
        return found

    def count(self, mark: str) -> int:
        return len(self._marked.get(mark, ()))

    def marked(self, mark: str, number: int) -> np.ndarray:
        """Those with this mark that the post sees."""
        found = np.array(self._marked[mark])
        return found[(found >= self.start(number)) & (found <= number)]

    def _drop(self, number: int) -> None:
        for mark in post.marks if (post := self._posts.pop(number, None)) else ():
            self._marked[mark].popleft()
            if not self._marked[mark]:
                del self._marked[mark]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / _length(vectors)[..., None]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(-1)).clip(1e-6)
