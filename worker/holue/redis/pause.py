"""The one pause, for which a store that has failed is left alone."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from redis import RedisError

from holue.redis.client import Refused

log = logging.getLogger(__name__)

LEAST_SECONDS, TIMES_THE_WAIT = 2, 10
WARN_SECONDS = 60  # before the same warning is given again


class Pause:
    """It is true for a while after a failure: the longer, the longer that failure took.

    So a worker goes on deciding while Redis is away, without a timeout for each batch.
    `meanwhile` begins the warning, and `longest` is in seconds.
    """

    def __init__(self, meanwhile: str, longest: float = 60) -> None:
        self._meanwhile, self._longest = meanwhile, longest
        self._until = -math.inf
        self._failed = False  # the last time
        self._warning, self._warned_at = "", -math.inf

    def __bool__(self) -> bool:
        return self.seconds_left > 0

    @property
    def seconds_left(self) -> float:
        return max(self._until - time.monotonic(), 0)

    @contextmanager
    def on_failure(self, *also: type[Exception]) -> Iterator[None]:
        """Redis's errors, and these, begin the pause and go no further."""
        failures: tuple[type[Exception], ...] = (RedisError, *also)
        began = time.monotonic()
        try:
            yield
        except failures as error:
            self._begin(error, took=time.monotonic() - began)
            self._warn(str(error))
        else:
            self._failed = False

    def _begin(self, error: Exception, took: float) -> None:
        seconds = max(TIMES_THE_WAIT * took, LEAST_SECONDS)
        if isinstance(error, Refused) and not self._failed:
            seconds = LEAST_SECONDS  # as in a failover: the next try may find the new primary
        self._until = time.monotonic() + min(seconds, self._longest)
        self._failed = True

    def _warn(self, cause: str) -> None:
        now = time.monotonic()
        if cause != self._warning or now - self._warned_at > WARN_SECONDS:
            self._warning, self._warned_at = cause, now
            log.warning("%s (%s)", self._meanwhile, cause)
