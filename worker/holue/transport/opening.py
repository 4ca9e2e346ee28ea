"""Opens the configured transport, and opens it again after an outage."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from threading import Event

from redis import Redis

from holue.settings import Settings, Source
from holue.transport.contract import Interrupted, Transport

log = logging.getLogger(__name__)

SHORTEST, LONGEST = 0.5, 3  # seconds between tries


def open_transport(
    settings: Settings,
    redis: Redis,
    since: int | None = None,
    source: Source | None = "items",
    start: int = 0,
) -> Transport:
    """With no source it sends items. A new group begins at the time `start`, in milliseconds."""
    if settings.brokers:
        from holue.transport.kafka_transport import KafkaTransport

        return KafkaTransport(settings, since, source, start)
    from holue.transport.redis_transport import RedisTransport

    return RedisTransport(settings, redis, since, source, start)


def run_with_reconnect(
    opened: Transport | None,
    reopen: Callable[[], Transport],
    work: Callable[[Transport], None],
    stop: Event,
    away: Callable[[BaseException], None],
) -> None:
    """Until `work` returns. Nothing is held while waiting: what was in hand is polled again."""
    pause = 0.0
    while opened or not stop.is_set():
        began = time.monotonic()
        try:
            with closing(opened or reopen()) as transport:
                return work(transport)
        except Interrupted as error:
            log.warning("%s; trying again", error)
            away(error)
        has_worked = time.monotonic() - began > LONGEST
        opened, pause = None, SHORTEST if has_worked else min(max(2 * pause, SHORTEST), LONGEST)
        stop.wait(pause)
    return None
