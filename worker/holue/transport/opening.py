"""Opens the configured transport, and opens it again after an outage."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from threading import Event

import stamina
from redis import Redis

from holue.settings import Settings, Source
from holue.transport.contract import Interrupted, Transport

log = logging.getLogger(__name__)
logging.getLogger("stamina").setLevel(logging.ERROR)  # its own line names no cause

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

    def noted(error: BaseException) -> bool:
        outage = isinstance(error, Interrupted)
        if outage:
            log.warning("%s; trying again", error)
            away(error)
        return outage

    @stamina.retry(on=noted, attempts=None, timeout=None, wait_initial=SHORTEST, wait_max=LONGEST)
    def connect() -> Transport | None:
        return None if stop.is_set() else reopen()

    pause = 0.0
    while transport := opened or connect():
        began = time.monotonic()
        try:
            with closing(transport):
                return work(transport)
        except Interrupted as error:
            noted(error)
        opened = None
        again = time.monotonic() - began < LONGEST  # as when Redis connects, and is still full
        pause = min(max(2 * pause, SHORTEST), LONGEST) if again else SHORTEST
        stop.wait(pause)
    return None
