"""Puts items on the stream, for platforms that speak only HTTP."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from threading import Lock

from redis import Redis

from holue.settings import Settings
from holue.transport.contract import Headers, Interrupted, Output, Transport
from holue.transport.decoding import ITEM_AT
from holue.transport.opening import open_transport
from holue_gallery.errors import Conflict, HolueError


class TooLarge(HolueError):
    pass


class Sender:
    """It connects when it is first used, and again after an outage."""

    def __init__(self, settings: Settings, redis: Redis) -> None:
        self._settings, self._redis, self._lock = settings, redis, Lock()
        self._transport: Transport | None = None

    def send(self, records: Sequence[tuple[bytes, bytes]]) -> None:
        """Each is a key and a value. It returns once the broker has stored them all."""
        topic = self._settings.topics.items
        dated = zip(records, _times(records), strict=True)
        outputs = [Output(topic, key, value, headers) for (key, value), headers in dated]
        with self._lock:
            try:
                self._transport = self._transport or open_transport(
                    self._settings, self._redis, source=None
                )
                limit = self._transport.limit(topic)
                if large := [n for n, each in enumerate(outputs) if each.size > limit]:
                    raise TooLarge(
                        f"item {large[0]} is larger than the {limit:,} bytes that {topic} takes"
                    )
                self._transport.publish([outputs], [])
            except TooLarge:
                raise
            except HolueError as error:
                self.close()
                raise error if isinstance(error, Interrupted) else Conflict(str(error)) from None

    def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            with suppress(HolueError):
                transport.close()


def _times(records: Sequence[tuple[bytes, bytes]]) -> Iterator[Headers]:
    """Versions of one post in one call would share a timestamp, so the earlier are dated back."""
    now, later = int(time.time() * 1000), Counter(key for key, _ in records)
    for key, _ in records:
        later[key] -= 1
        yield [(ITEM_AT, str(now - later[key]).encode())] if later[key] else ()
