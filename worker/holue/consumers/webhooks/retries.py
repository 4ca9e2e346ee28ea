"""The events that a webhook is to be sent again.

Redis holds only their places in the decisions topic, so it gains no copy of what users wrote.
"""

import json
import time
from typing import Any

from redis import Redis

from holue.transport.contract import Place

LEASE_SECONDS = 30  # longer than a request: another copy of the service then takes the event
LOOK_SECONDS = 0.25  # between looks, while none is due
# ARGV: now, the end of the lease, and how many to take.
TAKE = """#!lua flags=allow-oom
local due = redis.call('ZRANGE', KEYS[1], '-inf', ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[3])
for _, place in ipairs(due) do redis.call('ZADD', KEYS[1], ARGV[2], place) end
return due
"""


class Retries:
    def __init__(self, redis: Redis, prefix: str, webhook: str) -> None:
        self._redis: Any = redis
        self._key = f"holue:webhook-retries:{prefix}:{webhook}"
        self._take = self._redis.register_script(TAKE)
        self._next_look = 0.0

    def add(self, place: Place, due: float) -> None:
        self._redis.zadd(self._key, {json.dumps(place): due})

    def take(self, most: int) -> list[Place]:
        """Those that are due. Each comes again after a while, unless it is removed."""
        if time.monotonic() < self._next_look:
            return []
        now = time.time()
        due = self._take([self._key], [now, now + LEASE_SECONDS, most])
        if not due:
            self._next_look = time.monotonic() + LOOK_SECONDS
        return [Place(*json.loads(each)) for each in due]

    def remove(self, place: Place) -> None:
        self._redis.zrem(self._key, json.dumps(place))

    def clear(self) -> None:
        self._redis.delete(self._key)
