"""Opens the configured transport, and opens it again after an outage."""

import logging
from collections.abc import Callable
from contextlib import closing
from threading import Event

import stamina
from redis import Redis

from holue.settings import Settings, Source
from holue.transport.contract import Interrupted, Transport

log = logging.getLogger(__name__)


def open_transport(
    settings: Settings, redis: Redis, since: int | None = None, source: Source | None = "items"
) -> Transport:
    """With no source it only publishes."""
    if settings.brokers:
        from holue.transport.kafka_transport import KafkaTransport

        return KafkaTransport(settings, since, source)
    from holue.transport.redis_transport import RedisTransport

    return RedisTransport(settings, redis, since, source)


def run_with_reconnect(
    opened: Transport | None,
    reopen: Callable[[], Transport],
    work: Callable[[Transport], None],
    stop: Event,
    away: Callable[[], None],
) -> None:
    """Until `work` returns. Nothing is held while waiting: what was in hand is polled again."""

    @stamina.retry(on=Interrupted, attempts=None, timeout=None, wait_initial=0.5, wait_max=3)
    def attempt() -> None:
        nonlocal opened
        transport, opened = opened, None
        try:
            if transport or not stop.is_set():
                with closing(transport or reopen()) as transport:
                    work(transport)
        except Interrupted as error:
            log.warning("%s; trying again", error)
            away()
            if not stop.is_set():
                raise

    attempt()
