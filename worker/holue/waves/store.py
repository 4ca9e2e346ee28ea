"""The latest observations and the waves, in Redis. docs/architecture.md lists the keys."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime
from typing import Any, NamedTuple

from more_itertools import sliced
from redis import Redis, WatchError

from holue.erasure.contract import Erasure, held_hashes
from holue.redis.turn import Turn
from holue.settings import Settings
from holue.transport.contract import Place
from holue.waves.listing import EXAMPLES, Dismissal, Handling, Wave, WaveText, describe
from holue.waves.observations import Observation, Observed, pack, unpack
from holue.waves.shapes import Joined, Shape
from holue_gallery.errors import Conflict, HolueError, Missing
from holue_gallery.storage.full import even_if_full

FORMAT = 1
PREFIXES = "holue:waves"  # a set of the topic prefixes that have observations
MAX_WAVES, MAX_DISMISSED, MAX_POSTS = 200, 1000, 5000
MAX_PLACES = 200_000  # of a wave's further posts, of which only the place is kept
MAX_UNSEARCHED = 40_000  # observations. Beyond these, posts wait in the items topic
PAGE = 1000  # Lua unpacks up to 8,000 values
CONTENTS = "posts", "texts", "more", "places"  # a wave's keys that always expire with it
# Adds the observations that are new, each a microsecond or more after the last, and drops those
# that have expired. It adds none, and gives 0, if too many are unsearched.
# KEYS: their order, their values, the progress, PREFIXES. ARGV: the prefix, the most that may be
# unsearched, their life in seconds, how many there are; then their decision ids, and their values.
OBSERVE = """#!lua
local time, life, count = redis.call('TIME'), tonumber(ARGV[3]), tonumber(ARGV[4])
local now = time[1] * 1e6 + time[2]
local oldest = string.format('%d', now - life * 1e6)
while true do
  local gone = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', oldest, 'LIMIT', 0, 1000)
  if #gone == 0 then break end
  redis.call('ZREM', KEYS[1], unpack(gone))
  redis.call('HDEL', KEYS[2], unpack(gone))
end
local cursor = redis.call('HGET', KEYS[3], 'cursor') or 0
local unsearched = redis.call('ZCOUNT', KEYS[1], '(' .. cursor, '+inf')
if count == 0 or unsearched >= tonumber(ARGV[2]) then return 0 end
local last = math.max(now, cursor, redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or 0)
local order, values, size = {}, {}, 0
for i, known in ipairs(redis.call('ZMSCORE', KEYS[1], unpack(ARGV, 5, 4 + count))) do
  if not known then
    order[size + 1], order[size + 2] = string.format('%d', last + i), ARGV[4 + i]
    values[size + 1], values[size + 2] = ARGV[4 + i], ARGV[4 + count + i]
    size = size + 2
  end
end
if size > 0 then
  redis.call('ZADD', KEYS[1], unpack(order))
  redis.call('HSET', KEYS[2], unpack(values))
end
redis.call('EXPIRE', KEYS[1], life)
redis.call('EXPIRE', KEYS[2], life)
redis.call('SADD', KEYS[4], ARGV[1])
return 1
"""


class SearchProgress(NamedTuple):
    """How far the finder has come, and how often anything else has changed what it knows."""

    cursor: int = 0
    changes: int = 0


class Stored(NamedTuple):
    shape: Shape
    space: str
    ends: float  # when its posts and texts expire
    handling: Handling

    @property
    def changes_its_posts(self) -> bool:
        """Whether what an admin did about it may give its earlier posts another decision."""
        state = self.handling.state
        return state == "enrolled" or (state == "harmless" and self.shape.label is not None)

    def pack(self) -> str:
        fields = self._asdict() | {"shape": self.shape._asdict(), "handling": dict(self.handling)}
        return json.dumps({"format": FORMAT} | fields)

    @classmethod
    def unpack(cls, stored: bytes) -> "Stored":
        found = json.loads(stored)
        if found["format"] > FORMAT:
            raise HolueError("the waves have a newer format; upgrade holue")
        handling = Handling(**found["handling"])
        return cls(Shape(**found["shape"]), found["space"], found["ends"], handling)


class WaveStore:
    def __init__(
        self, redis: Redis, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self._redis: Any = redis
        self._prefix, self.clock = settings.topic_prefix, clock
        self.life = max(round(settings.text_retention_hours * 3600), 1)
        self._observe = redis.register_script(OBSERVE)

    def observe(self, observed: Observed) -> bool:
        """False if the search is too far behind to take them all. It takes none twice."""
        ids = [post.decision_id for post in observed.posts]
        pages = zip(sliced(ids, PAGE), sliced(observed.pack(), PAGE), strict=True)
        return all(self._add(*page) for page in pages)

    def expire_observations(self) -> None:
        """A new one does so too."""
        self._add([], [])

    def observed(self) -> int:
        return self._redis.zcard(self._key("order"))

    def unsearched(self) -> int:
        return self._redis.zcount(self._key("order"), f"({self.progress().cursor}", "+inf")

    def has_room(self) -> bool:
        """For posts that can wait. Half of it is kept for those that are being decided."""
        return self.unsearched() < MAX_UNSEARCHED / 2

    def searched_until(self) -> float:
        """Every post that was observed before this time has reached its wave, if it has one."""
        after = f"({self.progress().cursor}"
        oldest = self._redis.zrangebyscore(self._key("order"), after, "+inf", 0, 1, True)
        return oldest[0][1] / 1e6 if oldest else self.clock()

    def read(self, after: int, until: int | None = None) -> Iterator[tuple[int, list[bytes]]]:
        """Pages of packed observations in order, each with the cursor after it."""
        order, end = self._key("order"), "+inf" if until is None else until
        while page := self._redis.zrangebyscore(order, f"({after}", end, 0, PAGE, True):
            after = int(page[-1][1])
            values = self._redis.hmget(self._key("observed"), [id_ for id_, _ in page])
            yield after, [each for each in values if each]

    def turn(self, job: str, seconds: float) -> Turn:
        return Turn(self._redis, self._key("turn", job), seconds)

    def progress(self) -> SearchProgress:
        found = self._redis.hmget(self._key("progress"), SearchProgress._fields)
        return SearchProgress(*(int(each or 0) for each in found))

    def all(self) -> list[Stored]:
        """Oldest first, and then those that are dismissed."""
        ids = self._redis.zrange(self._key("list"), 0, -1)
        found = self._redis.mget([self._key("wave", each.decode()) for each in ids]) if ids else []
        return [Stored.unpack(each) for each in found if each]

    def get(self, id_: str) -> Stored:
        found = self._redis.get(self._key("wave", id_))
        if not found:
            raise Missing("there is no such wave; it may have expired")
        return Stored.unpack(found)

    def sizes(self, id_: str) -> tuple[int, int]:
        """How many of its posts and of its texts are kept."""
        return self._redis.hlen(self._key("posts", id_)), self._redis.hlen(self._key("texts", id_))

    def posts(self, id_: str) -> list[Observation]:
        found = map(unpack, self._redis.hvals(self._key("posts", id_)))
        return sorted(found, key=lambda post: (post.at, post.decision_id))

    def places(self, id_: str) -> dict[str, Place]:
        """Where all its posts are in the items topic, by their decision ids."""
        found = {post.decision_id: post.place for post in self.posts(id_)}
        key = self._key("places", id_)
        for start in range(0, self._redis.llen(key), PAGE):
            rows = map(json.loads, self._redis.lrange(key, start, start + PAGE - 1))
            found |= {decision_id: Place(*place) for decision_id, *place in rows}
        return found

    def examples(self, id_: str) -> dict[str, WaveText]:
        found = self._redis.hgetall(self._key("texts", id_)).items()
        return {key.decode(): WaveText.model_validate_json(each) for key, each in found}

    def describe(self, wave: Stored) -> Wave | None:
        """None once its posts have expired or been erased."""
        id_ = wave.shape.id
        posts = self.posts(id_)
        if not posts:
            return None
        more = int(self._redis.get(self._key("more", id_)) or 0)
        return describe(wave.shape, wave.handling, posts, self.examples(id_), more)

    def listing(self) -> list[Wave]:
        """Largest first."""
        kept = (self.describe(each) for each in self.all() if each.ends > self.clock())
        return sorted(filter(None, kept), key=lambda wave: -wave.size)

    def dismissals(self) -> list[Dismissal]:
        """Those that the listing no longer has, the latest first."""
        old = (x for x in self.all() if x.handling.state == "dismissed" and x.ends <= self.clock())
        found = (
            Dismissal(
                **dict(x.handling), id=x.shape.id, expired_at=datetime.fromtimestamp(x.ends, UTC)
            )
            for x in old
        )
        return sorted(found, key=lambda each: each.expired_at, reverse=True)

    def commit(
        self,
        was: SearchProgress,
        cursor: int,
        found: Sequence[tuple[Stored, Joined]],
        examples: Mapping[str, WaveText],
        left_out: Sequence[str],
    ) -> bool:
        """What the finder made of the observations up to `cursor`, if nothing else has moved.

        Those that it has `left_out`, by their decision ids, are deleted.
        """
        with self._redis.pipeline() as pipeline:
            pipeline.watch(self._key("progress"))
            if self.progress() != was:
                return False
            pipeline.multi()
            for wave, joined in found:
                self._join(pipeline, wave, joined, examples)
            if left_out:
                pipeline.zrem(self._key("order"), *left_out)
                pipeline.hdel(self._key("observed"), *left_out)
            pipeline.hset(self._key("progress"), "cursor", cursor)
            try:
                pipeline.execute()
            except WatchError:
                return False
        return True

    def tidy(self) -> None:
        """Drop the waves that have expired, and the oldest of too many."""
        now, key = self.clock(), self._key("list")
        kept = self._redis.zrangebyscore(key, f"({now}", "(inf")
        gone = [*self._redis.zrangebyscore(key, "-inf", now), *kept[:-MAX_WAVES]]
        for id_ in (each.decode() for each in gone):
            self._redis.unlink(*(self._key(kind, id_) for kind in ("wave", *CONTENTS)))
            self._redis.zrem(key, id_)
        if gone:
            self._changed()

    def handle(self, id_: str, handling: Handling) -> None:
        """A dismissed wave is kept for good, without its posts, unless it is of a whole class."""
        wave = self.get(id_)
        shape = wave.shape._replace(closed=handling.state != "open")
        for_good = handling.state == "dismissed" and not shape.is_of_a_class
        if for_good and self._redis.zcount(self._key("list"), "inf", "inf") >= MAX_DISMISSED:
            raise Conflict(f"holue keeps at most {MAX_DISMISSED:,} dismissed waves")
        pipeline, stored = self._redis.pipeline(), wave._replace(shape=shape, handling=handling)
        pipeline.set(
            self._key("wave", id_), stored.pack(), exat=None if for_good else int(wave.ends)
        )
        pipeline.zadd(self._key("list"), {id_: "inf" if for_good else wave.ends})
        if stored.changes_its_posts and handling.decided_again is None:
            pipeline.zadd(self._key("enrolled"), {id_: self.clock()})
        else:
            pipeline.zrem(self._key("enrolled"), id_)
        pipeline.hincrby(self._key("progress"), "changes").execute()

    def enrolled_before(self, at: float) -> list[str]:
        """Those whose earlier posts have yet to be decided again."""
        ids = [each.decode() for each in self._redis.zrangebyscore(self._key("enrolled"), 0, at)]
        expired = [each for each in ids if not self._redis.exists(self._key("wave", each))]
        if expired:
            self._redis.zrem(self._key("enrolled"), *expired)
        return [each for each in ids if each not in expired]

    def joined(self) -> Iterator[list[str]]:
        """Pages of the item ids that have joined waves. A page is gone once it has been used."""
        key = self._key("joined")
        while ids := self._redis.zrange(key, 0, PAGE - 1):
            yield [each.decode() for each in ids]
            self._redis.zrem(key, *ids)

    def ids_by(self, authors: Set[str]) -> set[str]:
        return {post.id for _, post in self._everywhere() if post.author in authors}

    def hashes_of(self, ids: Set[str]) -> set[str]:
        texts = list[str]()
        for wave in self.all():
            theirs = {post.decision_id for post in self.posts(wave.shape.id) if post.id in ids}
            if theirs:
                examples = self.examples(wave.shape.id)
                texts += (examples[each].text for each in theirs & examples.keys())
        return held_hashes(texts)

    def erase(self, erasure: Erasure) -> int:
        hashes, gone = erasure.hashes, set[str]()
        for key, post in [*self._everywhere()]:
            if post.id in erasure.ids or post.author in erasure.authors or post.text_hash in hashes:
                gone.add(post.decision_id)
                self._redis.hdel(key, post.decision_id)
        if gone:
            self._changed()  # first, so that the finder cannot put back what it has in hand
            self._redis.zrem(self._key("order"), *gone)
            for wave in self.all():
                for kind in "posts", "texts":
                    self._redis.hdel(self._key(kind, wave.shape.id), *gone)
        return len(gone)

    def _add(self, ids: Sequence[str], values: Sequence[bytes]) -> bool:
        keys = self._key("order"), self._key("observed"), self._key("progress"), PREFIXES
        limits = self._prefix, MAX_UNSEARCHED, self.life
        return bool(self._observe(keys, [*limits, len(ids), *ids, *values]))

    def _everywhere(self) -> Iterator[tuple[str, Observation]]:
        for key in self._key("observed"), *(self._key("posts", x.shape.id) for x in self.all()):
            for _, stored in self._redis.hscan_iter(key, count=PAGE):
                yield key, unpack(stored)

    def _join(
        self, pipeline: Any, wave: Stored, joined: Joined, examples: Mapping[str, WaveText]
    ) -> None:
        id_, ends = wave.shape.id, int(wave.ends)
        if joined.is_new:
            pipeline.set(self._key("wave", id_), wave.pack(), exat=ends)
            pipeline.zadd(self._key("list"), {id_: wave.ends})
        elif joined.has_moved:
            pipeline.set(self._key("wave", id_), wave.pack(), xx=True, keepttl=True)
        posts, texts = self.sizes(id_)
        room = max(MAX_POSTS - posts, 0)
        kept, further = joined.posts[:room], joined.posts[room:]
        if kept:
            pipeline.hset(self._key("posts", id_), mapping={x.decision_id: pack(x) for x in kept})
        for post in kept[: max(EXAMPLES - texts, 0)]:
            if example := examples.get(post.decision_id):
                pipeline.hset(self._key("texts", id_), post.decision_id, example.model_dump_json())
        if further:
            places = [json.dumps([post.decision_id, *post.place]) for post in further]
            pipeline.incrby(self._key("more", id_), len(further))
            pipeline.rpush(self._key("places", id_), *places)
            pipeline.ltrim(self._key("places", id_), 0, MAX_PLACES - 1)
        for kind in CONTENTS:
            pipeline.expireat(self._key(kind, id_), ends)
        if joined.posts:
            key = self._key("joined")
            pipeline.zadd(key, {post.id: post.at for post in joined.posts})
            pipeline.expire(key, self.life)
            pipeline.zremrangebyrank(key, 0, -MAX_PLACES - 1)

    def _changed(self) -> None:
        even_if_full(self._redis, "HINCRBY", self._key("progress"), "changes", 1)

    def _key(self, *parts: str) -> str:
        return ":".join([PREFIXES, self._prefix, *parts])
