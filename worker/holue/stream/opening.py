"""Opens the configured transport, and opens it again after an outage."""

import logging
from collections.abc import Callable
from contextlib import closing
from threading import Event

from redis import Redis

from holue.settings import Settings
from holue.stream.transport import Interrupted, Source, Transport

log = logging.getLogger(__name__)

LONGEST_PAUSE = 10.0  # seconds


def open_transport(
    settings: Settings, redis: Redis, since: int | None = None, source: Source | None = "items"
) -> Transport:
    """With no source it only publishes."""
    if settings.brokers:
        from holue.stream.kafka_transport import KafkaTransport

        return KafkaTransport(settings, since, source)
    from holue.stream.redis_transport import RedisTransport

    return RedisTransport(settings, redis, since, source)


def persist(
    opened: Transport | None,
    reopen: Callable[[], Transport],
    work: Callable[[Transport], None],
    stop: Event,
    away: Callable[[], None] = lambda: None,
) -> None:
    """Until `work` returns. Nothing is held while waiting: what was in hand is polled again."""
    pause = 0.5
    while not stop.is_set():
        try:
            with closing(opened or reopen()) as transport:
                opened, pause = None, 0.5
                return work(transport)
        except Interrupted as error:
            log.warning("%s; trying again", error)
        away()
        stop.wait(pause := min(2 * pause, LONGEST_PAUSE))
    if opened:
        opened.close()
    return None
