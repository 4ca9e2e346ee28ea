"""The review records that are next to be looked for in the queue.

It is kept beside the queue, so whatever takes the queue back to an earlier state takes it back too.
"""

import json
from collections.abc import Callable, Mapping

from redis import Redis

from holue.review.storage.keys import Keys
from holue.settings import Settings

SWAP = """#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or '[]') == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
"""


class Unchecked:
    def __init__(self, redis: Redis, settings: Settings, clock: Callable[[], float]) -> None:
        keys = Keys(redis, settings, clock)
        self._redis, self._key = keys.redis, keys("unchecked")

    def read(self) -> dict[int, range]:
        """Offsets in the review topic, by partition."""
        stored = json.loads(self._redis.get(self._key) or "[]")
        return {partition: range(start, stop) for partition, start, stop in stored}

    def replace(self, read: Mapping[int, range], following: Mapping[int, range]) -> None:
        """Unless it has changed since it was read, as it has if Redis went back meanwhile."""
        self._redis.eval(SWAP, 1, self._key, _stored(read), _stored(following))


def _stored(offsets: Mapping[int, range]) -> str:
    return json.dumps([(partition, each.start, each.stop) for partition, each in offsets.items()])
