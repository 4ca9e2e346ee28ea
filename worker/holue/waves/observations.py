"""What scoring leaves behind of a post, for waves to be found in. It holds no text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from holue.transport.contract import Place

SURGE, DRIFT = "surge ", "drift "  # how a mark begins that is about a class
SITE = "site "  # and one that is about a whole site


class Observation(NamedTuple):
    """The order of the fields is the stored format."""

    decision_id: str
    id: str
    author: str | None
    at: float
    place: Place  # in the items topic
    text_hash: str  # by which it is erased
    label: str | None  # the GALLERY/CLASS that it matched
    unlike: bool  # it is further from that class's examples than they are from each other
    shared: list[str]  # hashes of its links and numbers, the most telling first
    space: str  # which backbone's its vector is

    @property
    def account(self) -> str:
        """A post with no author counts as an account of its own."""
        return self.author or self.decision_id

    @property
    def marks(self) -> list[str]:
        """What it can have in common with other posts, besides its meaning."""
        if not self.label:
            return self.shared
        return [DRIFT + self.label] * self.unlike + [SURGE + self.label]


class Observed(NamedTuple):
    """Some posts, with their vectors."""

    posts: Sequence[Observation]
    rounded: np.ndarray  # a row of int8 for each

    def without(self, unwanted: Sequence[bool]) -> "Observed":
        rows = np.flatnonzero(np.logical_not(unwanted)).tolist()
        return Observed([self.posts[row] for row in rows], self.rounded[rows])

    def pack(self) -> list[bytes]:
        return [*map(pack, self.posts, map(np.ndarray.tobytes, self.rounded))]


_ENCODER, _DECODER = msgspec.json.Encoder(), msgspec.json.Decoder(Observation)


def pack(post: Observation, vector: bytes = b"") -> bytes:
    """A line of JSON, and then the vector."""
    return b"%b\n%b" % (_ENCODER.encode(post), vector)


def unpack(stored: bytes) -> Observation:
    return _DECODER.decode(stored[: stored.index(b"\n")])


def unpack_in(space: str, dimension: int, stored: Iterable[bytes]) -> tuple[Observed, list[str]]:
    """Those of this backbone, and the decision ids of the others."""
    posts, vectors, others = [], [], []
    for each in stored:
        line, _, vector = each.partition(b"\n")
        post = _DECODER.decode(line)
        if post.space == space:
            posts.append(post)
            vectors.append(vector)
        else:
            others.append(post.decision_id)
    rounded = np.frombuffer(b"".join(vectors), np.int8).reshape(len(posts), dimension)
    return Observed(posts, rounded), others
