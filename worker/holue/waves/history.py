"""What was usual before the latest posts: an even sample of all the earlier ones."""

import heapq
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from holue.waves.observations import Observation
from holue.waves.vectors import Vectors


class PastPosts:
    """It keeps the `size` posts that draw the highest lots, whenever they came.

    So it spans the same time on a busy platform as on a quiet one, where it has every post.
    """

    def __init__(self, size: int, dimension: int) -> None:
        self._size, self._vectors = size, Vectors(size, dimension)
        self._lots: list[tuple[int, int]] = []  # a heap, of each with its row
        self._posts: dict[int, tuple[str, list[str]]] = {}  # by row: the decision id and the marks
        self._marked = Counter[str]()

    def __len__(self) -> int:
        return len(self._lots)

    def add(self, posts: Sequence[Observation], source: Vectors, rows: Sequence[int]) -> list[str]:
        """Their vectors are those rows. Gives the decision ids that it leaves out from now on."""
        left_out, taken = list[str](), dict[int, int]()
        for post, source_row in zip(posts, rows, strict=True):
            lot = lot_of(post)
            if len(self._lots) < self._size:
                row = len(self._lots)
                heapq.heappush(self._lots, (lot, row))
            elif lot > self._lots[0][0]:
                row = self._lots[0][1]
                heapq.heapreplace(self._lots, (lot, row))
                left_out.append(self._forget(row))
            else:
                left_out.append(post.decision_id)
                continue
            self._remember(row, post)
            taken[row] = source_row
        self._vectors.copy(np.fromiter(taken, int), source, np.fromiter(taken.values(), int))
        return left_out

    def count_near(self, centre: np.ndarray, least: float) -> int:
        return len(self._vectors.near(centre, least).rows) if self._lots else 0

    def count_near_rows(self, source: Vectors, rows: np.ndarray, least: float) -> list[int]:
        return np.diff(self._vectors.near_rows(source, rows, least).starts).tolist()

    def count_marked(self, mark: str) -> int:
        return self._marked[mark]

    def _remember(self, row: int, post: Observation) -> None:
        marks = post.marks
        self._posts[row] = post.decision_id, marks
        for mark in marks:
            self._marked[mark] += 1

    def _forget(self, row: int) -> str:
        decision_id, marks = self._posts[row]
        for mark in marks:
            self._marked[mark] -= 1
            if not self._marked[mark]:
                self._marked.pop(mark)
        return decision_id


def lot_of(post: Observation) -> int:
    """A number that is as good as random, and the same for every worker."""
    return zlib.crc32(post.decision_id.encode())
