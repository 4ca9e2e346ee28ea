"""Closes connections that stall. Uvicorn itself times only the pause after an answer."""

import asyncio
import resource

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 10.0
# After an answer. Discourse and many proxies reuse a connection for a minute without checking it.
IDLE_SECONDS = 75
LEAST_RATE = 500  # bytes a second: each byte earns the client that much more time
MAX_CONNECTIONS = 2000


def most_connections() -> int:
    """A quarter of the files that the process may open are left for Redis, Kafka and the rest."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    unlimited = files == resource.RLIM_INFINITY
    return MAX_CONNECTIONS if unlimited else min(MAX_CONNECTIONS, files * 3 // 4)


class TimedConnection(H11Protocol):
    """Only time in which the server waits for the client counts against the client."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive = IDLE_SECONDS
        self._due = self.loop.time() + STALL_SECONDS
        self._timer = self.loop.call_at(self._due, self._check)
        if len(self.connections) > most_connections():
            self._make_room()

    def data_received(self, data: bytes) -> None:
        if self._idle:
            self._due = self.loop.time() + STALL_SECONDS
        self._due = min(self._due + len(data) / LEAST_RATE, self.loop.time() + STALL_SECONDS)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._due = self.loop.time() + STALL_SECONDS
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def _idle(self) -> bool:
        """Whether Uvicorn times the pause after an answer, and no further request has begun."""
        unread, _ = self.conn.trailing_data
        is_timed = self.timeout_keep_alive_task is not None
        return is_timed and self.conn.their_state is h11.IDLE and not unread

    @property
    def _awaited(self) -> bool:
        """Whether it is the client's turn to send."""
        held_up = self.flow.read_paused or (self.cycle and self.cycle.waiting_for_100_continue)
        return self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and not held_up

    @property
    def _dispensable(self) -> bool:
        unread = self.transport.get_write_buffer_size() > 0
        return unread or (self._awaited and not self.transport.is_closing())

    def _check(self) -> None:
        if self._idle:  # its deadline stays, so that it is the first to make room
            self._timer = self.loop.call_later(STALL_SECONDS, self._check)
            return
        if not self._awaited or self.transport.get_write_buffer_size():
            self._due = self.loop.time() + STALL_SECONDS
        if self._due > self.loop.time():
            self._timer = self.loop.call_at(self._due, self._check)
        else:
            self.transport.abort()

    def _make_room(self) -> None:
        """The one nearest to its deadline goes, or this one if all the others are being served."""
        timed = (each for each in self.connections if isinstance(each, TimedConnection))
        others = (each for each in timed if each is not self and each._dispensable)
        min(others, key=lambda each: each._due, default=self).transport.abort()
