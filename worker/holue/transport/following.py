"""What the service's consumers share: they outlast outages, and know whether they are reading."""

import logging
import math
import time
from collections.abc import Callable
from threading import Event

from redis import RedisError

from holue.transport.contract import Interrupted, Transport
from holue.transport.opening import run_with_reconnect

log = logging.getLogger(__name__)

CHECK_SECONDS = 10


class Follower:
    """One consumer of one topic. `unread` ends the sentence "retention deleted 5 ..."."""

    def __init__(
        self,
        reopen: Callable[[], Transport],
        stop: Event,
        unread: str,
        on_lost: Callable[[int], object] = lambda _: None,
    ) -> None:
        self._reopen, self._stop, self._unread, self._on_lost = reopen, stop, unread, on_lost
        self._transport: Transport | None = None
        self._checked, self._lag = -math.inf, 0

    @property
    def up(self) -> bool:
        """Whether it is connected and in its consumer group. Any thread may ask."""
        transport = self._transport
        return transport is not None and transport.waiting_for is None

    @property
    def lag(self) -> int | None:
        """The records that it has yet to read, or None while it cannot read."""
        return self._lag if self.up else None

    def run(self, work: Callable[[Transport], None], opened: Transport | None = None) -> None:
        """`work` loops while `goes_on()`. After an outage it is called with a new transport."""

        def session(transport: Transport) -> None:
            self._transport, self._checked = transport, -math.inf
            try:
                work(transport)
            except RedisError as error:
                raise Interrupted(f"cannot use Redis: {error}") from error
            finally:
                self._transport = None

        run_with_reconnect(opened, self._reopen, session, self._stop, lambda _: None)

    def goes_on(self) -> bool:
        """False once it is to stop. Every so often it counts what waits and what was lost."""
        if self._transport and self.up and time.monotonic() - self._checked > CHECK_SECONDS:
            backlog = self._transport.backlog()
            self._checked, self._lag = time.monotonic(), backlog.waiting
            if backlog.lost:
                log.error("retention deleted %d %s", backlog.lost, self._unread)
                self._on_lost(backlog.lost)
        return not self._stop.is_set()
