"""What scoring leaves behind of a post, for waves to be found in. It holds no text."""

from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from holue.transport.contract import Place

WINDOW = 32_000  # observations: the latest, among which waves are looked for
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
    space: str  # which backbone's the vector is
    vector: bytes  # a byte for each dimension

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

    def pack(self) -> bytes:
        return to_json(self[:-1]) + b"\n" + self.vector

    @classmethod
    def unpack(cls, stored: bytes) -> Self:
        fields, _, vector = stored.partition(b"\n")
        found = from_json(fields)
        return cls._make([*found[:4], Place(*found[4]), *found[5:], vector])
