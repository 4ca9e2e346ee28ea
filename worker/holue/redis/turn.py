"""The one lock, by which processes agree who does a piece of work."""

import uuid
from typing import Any

from redis import Redis

# KEYS: the turn. ARGV: the holder, and for how many milliseconds it is to have it; 0 ends it.
RENEW = """#!lua flags=allow-oom
if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
"""
TAKE = RENEW + "return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2])"


class Turn:
    """A key that names its holder, and lapses after `seconds`. It works when Redis is full.

    Each object is a holder of its own. So a new one that is taken and then left gives a piece of
    work to one process, once in so many seconds.
    """

    def __init__(self, redis: Redis, key: str, seconds: float) -> None:
        self._redis: Any = redis
        self.key, self.seconds = key, seconds
        self.holder = uuid.uuid4().hex
        self._milliseconds = max(round(seconds * 1000), 1)

    def take(self) -> bool:
        """Takes it or starts its time again. False if another has it."""
        return self._run(TAKE, self._milliseconds)

    def renew(self) -> None:
        """Starts its time again, unless it has lapsed: another may have had it since."""
        self._run(RENEW, self._milliseconds)

    def give_up(self) -> None:
        self._run(RENEW, 0)

    def _run(self, script: str, milliseconds: int) -> bool:
        return bool(self._redis.eval(script, 1, self.key, self.holder, milliseconds))
