"""Lets a worker go on deciding while Redis is away, without a timeout for each batch."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from redis import RedisError

from holue.redis.client import Refused

log = logging.getLogger(__name__)

LEAST_SECONDS, TIMES_THE_WAIT = 2, 10
WARN_SECONDS = 60


class Pause:
    """It is true for a while after Redis has failed: the longer, the longer that took."""

    def __init__(self, meanwhile: str) -> None:
        self._meanwhile, self._until, self._warned = meanwhile, -math.inf, -math.inf
        self._failed = False  # the last time

    def __bool__(self) -> bool:
        return time.monotonic() < self._until

    @contextmanager
    def on_failure(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except RedisError as error:
            now = time.monotonic()
            pause = min(max(TIMES_THE_WAIT * (now - began), LEAST_SECONDS), WARN_SECONDS)
            if isinstance(error, Refused) and not self._failed:
                pause = LEAST_SECONDS  # as in a failover: the next try may find the new primary
            self._until, self._failed = now + pause, True
            if now - self._warned > WARN_SECONDS:
                self._warned = now
                log.warning("%s (%s)", self._meanwhile, error)
        else:
            self._failed = False
