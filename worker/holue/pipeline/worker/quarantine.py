"""Finds an item that kills the process, from the traces that its attempts leave in Redis.

Workers that keep starting at the same record go on one item at a time, and mark each while it is
being scored. An item that has been left marked twice is not scored again. The rules still get one
try at it, since they may be what ends the process.
"""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis, RedisError

from holue.redis.pause import Pause
from holue.transport.contract import Record

log = logging.getLogger(__name__)

STARTS = 3  # at one record, before it is suspected
MARK = 1000  # counted beside the starts
CRASHES = 2
KEPT_SECONDS = 24 * 3600


class Quarantine:
    def __init__(self, redis: Redis, group: str, window: int) -> None:
        """`window` is the most records that a worker can have in hand."""
        self._redis: Any = redis
        self._group, self._window, self._left = group, window, 0
        self._pause = Pause("crashes are not being counted")
        self._begun = deque[Record](maxlen=window)

    @property
    def careful(self) -> bool:
        return self._left > 0

    def notice(self, records: Sequence[Record]) -> None:
        for record in records:
            if not record.resumed:
                continue
            self._begun.append(record._replace(value=None))
            if self._add(record, 1) >= STARTS:
                log.warning("workers keep stopping at %s; going one item at a time", _place(record))
                self._left = self._window

    def let_go(self) -> None:
        """This worker is alive, and gives up what it began: that is no evidence of anything."""
        while self._begun:
            self._add(self._begun.pop(), -1)

    @contextmanager
    def attempt(self, record: Record) -> Iterator[int]:
        """How many workers have ended while they tried it."""
        self._left -= 1
        crashes = max(self._add(record, MARK) // MARK - 1, 0)
        if crashes >= CRASHES:
            log.error("%s ended %d workers; it is decided unscored", _place(record), crashes)
        yield crashes
        if crashes >= CRASHES:
            self._add(record, -MARK)
        else:
            with suppress(RedisError):
                self._redis.delete(self._key(record))

    def _add(self, record: Record, amount: int) -> int:
        key = self._key(record)
        if not self._pause:
            with self._pause.on_failure():
                pipeline = self._redis.pipeline().incrby(key, amount).expire(key, KEPT_SECONDS)
                count = pipeline.execute()[0]
                if count <= 0:
                    self._redis.delete(key)
                return count
        return 0

    def _key(self, record: Record) -> str:
        return f"holue:attempts:{self._group}:{_place(record)}"


def _place(record: Record) -> str:
    return f"{record.topic}:{record.partition}:{record.offset}"
