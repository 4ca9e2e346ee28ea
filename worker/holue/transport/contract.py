"""The contract that Kafka and Redis Streams both keep."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from holue_gallery.errors import HolueError

Headers = Sequence[tuple[str, bytes]]


class Interrupted(HolueError):
    """The broker or Redis is away. Close the transport, and open another."""


class Place(NamedTuple):
    partition: int
    offset: int | str


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int | str
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    resumed: bool = False  # the first since this reader took over: another may have died on it
    epoch: int = 0  # the transport's, when it was polled


class Output(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    headers: Headers = ()

    @property
    def size(self) -> int:
        """With room for the framing of a record, its headers and its batch."""
        size = len(self.key or b"") + len(self.value) + 128
        for name, value in self.headers:
            size += len(name.encode()) + len(value) + 10
        return size


Stages = Sequence[Sequence[Output]]


class Backlog(NamedTuple):
    waiting: int
    lost: int  # deleted unread, since the last time of asking


class Transport(Protocol):
    """At least once: a polled record comes again, to some worker, unless it is acknowledged."""

    # When it changes, whatever was polled and not published is void, and will be polled again.
    epoch: int

    @property
    def finished(self) -> bool:
        """Whether a replay has reached its end."""

    @property
    def joined(self) -> bool:
        """Whether it has been given something to read from."""

    @property
    def waiting_for(self) -> str | None:
        """What it lacks for now, to read and acknowledge."""

    def limit(self, topic: str) -> int:
        """The largest `Output.size` that the topic takes."""

    def poll(self, most: int, seconds: float) -> list[Record]:
        """Whatever is there, as soon as there is something."""

    def keep_alive(self) -> None:
        """Called often while a batch is in hand, so that it is not given to another worker.

        It also acknowledges what has been stored, as far as that is due.
        """

    def publish(self, stages: Stages, records: Sequence[Record]) -> bool:
        """Store each stage before the next, then acknowledge `records`. If any fails, raise.

        Items may be acknowledged a moment later, by `keep_alive` or `close`. False if the records
        are void.
        """

    def submit(self, stages: Stages, records: Sequence[Record]) -> Future[bool]:
        """`publish` without waiting. Call `keep_alive` meanwhile, and once the future is done.

        Batches are published in order, and none after one that has failed. The caller bounds
        their number.
        """

    def backlog(self) -> Backlog:
        """To be asked every few seconds: it raises Interrupted if records wait and none arrive."""

    def close(self) -> None:
        """What has been submitted gets a moment to finish."""
