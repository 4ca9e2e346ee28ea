"""The contract that Kafka and Redis Streams both keep."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Headers = Sequence[tuple[str, bytes]]


class Topics(NamedTuple):
    items: str
    decisions: str
    review: str
    samples: str
    dead: str


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int | str
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Output(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    headers: Headers = ()

    @property
    def size(self) -> int:
        """With room for the framing of a record, its headers and its batch."""
        headers = sum(len(name.encode()) + len(value) + 10 for name, value in self.headers)
        return len(self.key or b"") + len(self.value) + headers + 128


class Transport(Protocol):
    """At least once: a polled record comes again, to some worker, unless it is acknowledged."""

    @property
    def finished(self) -> bool:
        """Whether a replay has reached its end."""

    def limit(self, topic: str) -> int:
        """The largest `Output.size` that the topic takes."""

    def poll(self, most: int, seconds: float) -> list[Record]:
        """Whatever is there, as soon as there is something."""

    def keep_alive(self) -> None:
        """Called often while a batch is in hand, so that it is not given to another worker."""

    def publish(self, stages: Sequence[Sequence[Output]], records: Sequence[Record]) -> None:
        """Store each stage before the next, then acknowledge `records`. If any fails, raise."""

    def close(self) -> None: ...
