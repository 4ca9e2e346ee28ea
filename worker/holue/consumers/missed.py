"""Which stretches of the items topic were decided without reaching their accounts or the waves.

Only places are kept, since the topic still has the posts. On Kafka a worker decides while Redis is
away, and may die before it is back, so nobody is left to say what was missed. Instead each batch
that does get through moves a mark in its partition, and whatever it passes over was missed.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from redis import Redis

from holue.settings import Settings
from holue.transport.contract import Place

FORMAT = 1  # it is part of the keys
MAX_STRETCHES = 10_000
BEGUN = "begun"  # among the marks: from then on, a partition without one is new
# Moves each partition's mark over a range, and lists what lies before that as missed. An empty
# range never moves it back. KEYS: the marks, the stretches.
# ARGV: 1 if these are all the partitions, or else 0; then partition, first, end; and so on.
MOVE = f"""#!lua flags=allow-oom
local begun, now = redis.call('HEXISTS', KEYS[1], '{BEGUN}') == 1, redis.call('TIME')[1]
for i = 2, #ARGV, 3 do
  local partition, first, stop = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local mark = redis.call('HGET', KEYS[1], partition) or (begun and '0') or first
  if tonumber(mark) < tonumber(first) then
    redis.call('ZADD', KEYS[2], now, string.format('[%s,%s,%s,[]]', partition, mark, first))
  end
  if first ~= stop or tonumber(mark) <= tonumber(stop) then
    redis.call('HSET', KEYS[1], partition, stop)
  end
end
if ARGV[1] == '1' then redis.call('HSET', KEYS[1], '{BEGUN}', 1) end
"""


class Stretch(NamedTuple):
    """Kafka's offsets from `first` until `end`, or the `entries` of a Redis stream."""

    partition: int
    first: int
    end: int
    entries: list[str]

    @property
    def size(self) -> int:
        return self.end - self.first + len(self.entries)

    def places(self, most: int) -> list[Place]:
        offsets = self.entries or range(self.first, self.end)
        return [Place(self.partition, offset) for offset in offsets[:most]]

    def without_first(self, count: int) -> "Stretch":
        return self._replace(first=min(self.first + count, self.end), entries=self.entries[count:])


class MissedPosts:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis: Any = redis
        self.key = f"holue:missed:{FORMAT}:{settings.topics.items}:{settings.group}"
        self._marks = f"{self.key}:marks"
        self._move = redis.register_script(MOVE)

    def note_followed(self, offsets: Mapping[int, range]) -> None:
        """On Kafka, by partition. Call it before they are committed."""
        self._move_marks(offsets, are_all=False)

    def note_committed(self, positions: Mapping[int, int]) -> None:
        """On Kafka. This finds what was missed where no post has come since."""
        self._move_marks({number: range(at, at) for number, at in positions.items()}, are_all=True)

    def has_begun(self) -> bool:
        """Whether `note_committed` has ever been called."""
        return self._redis.hexists(self._marks, BEGUN)

    def note_missed(self, entries: Sequence[str]) -> None:
        """On Redis Streams. Call it before they are acknowledged."""
        now, _ = self._redis.time()
        self._redis.zadd(self.key, {msgspec.json.encode(Stretch(0, 0, 0, [*entries])): now})

    def stretches(self, most: int = 0) -> list[Stretch]:
        """The oldest first, and by default all."""
        return _read(self._redis.zrange(self.key, 0, most - 1))

    def note_caught_up(self, stretch: Stretch, count: int) -> None:
        """With its first so many places."""
        stored, rest = msgspec.json.encode(stretch), stretch.without_first(count)
        noted_at = self._redis.zscore(self.key, stored)
        pipeline = self._redis.pipeline().zrem(self.key, stored)
        if rest.size and noted_at:
            pipeline.zadd(self.key, {msgspec.json.encode(rest): noted_at})
        pipeline.execute()

    def trim(self) -> int:
        """Gives up the oldest of too many stretches, and says how many places they had."""
        excess = self._redis.zcard(self.key) - MAX_STRETCHES
        dropped = self._redis.zpopmin(self.key, excess) if excess > 0 else []
        return sum(each.size for each in _read([stored for stored, _ in dropped]))

    def forget_marks(self) -> None:
        if self._redis.exists(self._marks):  # so that as a rule it waits for no replica
            self._redis.unlink(self._marks)

    def _move_marks(self, offsets: Mapping[int, range], are_all: bool) -> None:
        ranges = [x for number, own in offsets.items() for x in (number, own.start, own.stop)]
        self._move([self._marks, self.key], [int(are_all), *ranges])


def _read(stored: Sequence[bytes]) -> list[Stretch]:
    return msgspec.json.decode(b"[%b]" % b",".join(stored), type=list[Stretch])
