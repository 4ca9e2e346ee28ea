"""Where in Redis an id or a text may be, so that erasing need not read everything."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

from more_itertools import chunked

DIGEST = 6  # bytes: a collision costs only a look at the wrong place
PAGE = 1000


class Posting(NamedTuple):
    place: bytes
    terms: Iterable[str]
    time: float  # `drop_before` a later one may drop it


class Index:
    """It holds hashes and no text, in one sorted set for each period of so many seconds."""

    def __init__(self, redis: Any, name: str, seconds: int) -> None:
        self._redis, self._name, self._seconds = redis, f"holue:index:{name}", seconds

    def add(self, postings: Iterable[Posting]) -> None:
        members = defaultdict[int, dict[bytes, int]](dict)
        for place, terms, time in postings:
            members[int(time // self._seconds)] |= {_digest(each) + place: 0 for each in terms}
        pipeline = self._redis.pipeline(transaction=False)
        for period, some in members.items():
            if some:
                pipeline.sadd(self._name, period).zadd(f"{self._name}:{period}", some)
        pipeline.execute()

    def find(self, terms: Iterable[str]) -> set[bytes]:
        places, pipeline = set[bytes](), self._redis.pipeline(transaction=False)
        for page in chunked(product(self._periods(), map(_digest, terms)), PAGE):
            for period, digest in page:
                ends = b"[" + digest, b"[" + digest + b"\xff"
                pipeline.zrangebylex(f"{self._name}:{period}", *ends)
            places.update(each[DIGEST:] for found in pipeline.execute() for each in found)
        return places

    def drop_before(self, time: float) -> None:
        for period in self._periods():
            if (period + 1) * self._seconds <= time:
                self._redis.unlink(f"{self._name}:{period}")
                self._redis.srem(self._name, period)

    def size(self) -> int:
        """In bytes, as Redis estimates it."""
        return sum(self._redis.memory_usage(f"{self._name}:{n}") or 0 for n in self._periods())

    def _periods(self) -> list[int]:
        return [*map(int, self._redis.smembers(self._name))]


def _digest(term: str) -> bytes:
    return hashlib.blake2b(term.encode(errors="replace"), digest_size=DIGEST).digest()
