"""A job that reads a topic. It outlasts outages, and knows whether it is reading."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from holue.consumers.runner import Job
from holue.transport.contract import Record, Transport

log = logging.getLogger(__name__)

CHECK_SECONDS = 10  # between counts of what waits and what was lost
POLL_SECONDS = 0.5
FEW = 128  # records: two smaller batches in a row mean that it has caught up
LINGER_SECONDS = 0.25  # that it then waits, so that the next batch is worth its round trips


class Consumer(Job):
    """A subclass says in `take` what it does with a batch, which is acknowledged afterwards.

    After any error the transport is closed, so whatever was in hand is polled again.
    """

    at_once = 256  # records

    def __init__(self, name: str, open_transport: Callable[[], Transport]) -> None:
        super().__init__(name, self._go_on, end=self._disconnect)
        self._open_transport = open_transport
        self._transport: Transport | None = None
        self._connection = ExitStack()
        self._checked_at, self._lag = -math.inf, 0
        self._last_batch = 0  # its size

    @property
    def up(self) -> bool:
        """Whether it is connected and in its consumer group. Any thread may ask."""
        transport = self._transport
        return transport is not None and transport.waiting_for is None

    @property
    def lag(self) -> int | None:
        """The records that it has yet to read, or None while it cannot read."""
        return self._lag if self.up else None

    def connect(self) -> Transport:
        """Its thread does this. Call it before the start to be told of a wrong setting."""
        with ExitStack() as connection:
            transport = connection.enter_context(closing(self._open_transport()))
            self.begin(transport, connection)
            self._connection = connection.pop_all()
        self._transport, self._checked_at = transport, -math.inf
        return transport

    def begin(self, transport: Transport, connection: ExitStack) -> None:
        """Makes what is to last as long as this transport. `connection` closes it."""

    def read(self, transport: Transport) -> None:
        """One step. A consumer that acknowledges in another way replaces it."""
        records = transport.poll(self.at_once, POLL_SECONDS)
        if not records:
            return
        self.take(records)
        transport.publish([], records)
        if max(len(records), self._last_batch) < min(FEW, self.at_once):
            self._stop.wait(LINGER_SECONDS)
        self._last_batch = len(records)

    def take(self, records: Sequence[Record]) -> None:
        raise NotImplementedError

    def lost(self, count: int) -> None:
        log.error("retention deleted %d records before %s had read them", count, self.name)

    def _go_on(self) -> bool:
        transport = self._transport or self.connect()
        try:
            self._check(transport)
            self.read(transport)
        except BaseException:
            self._disconnect()
            raise
        return True

    def _check(self, transport: Transport) -> None:
        if not self.up or time.monotonic() - self._checked_at < CHECK_SECONDS:
            return
        backlog = transport.backlog()
        self._checked_at, self._lag = time.monotonic(), backlog.waiting
        if backlog.lost:
            self.lost(backlog.lost)

    def _disconnect(self) -> None:
        self._transport = None
        self._connection.close()
