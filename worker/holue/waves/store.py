"""The latest observations and the waves, in Redis. docs/architecture.md lists the keys."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime
from typing import Any, NamedTuple

from more_itertools import flatten
from redis import Redis, WatchError

from holue.erasure.contract import Erasure, held_hashes
from holue.settings import Settings
from holue.transport.contract import Place
from holue.waves.listing import EXAMPLES, Dismissal, Example, Handling, Wave, describe
from holue.waves.observations import WINDOW, Observation
from holue.waves.shapes import Joined, Shape
from holue_gallery.errors import Conflict, HolueError, Missing
from holue_gallery.storage.full import even_if_full

FORMAT = 1
PREFIXES = "holue:waves"  # a set of the topic prefixes that have observations
MAX_WAVES, MAX_DISMISSED, MAX_POSTS = 200, 1000, 5000
MAX_PLACES = 200_000  # of a wave's further posts, of which only the place is kept
BEHIND = 8000  # observations that are kept beyond the window, for a finder that lags
PAGE = 1000
CONTENTS = "posts", "texts", "more", "places"  # a wave's keys that always expire with it
# Adds the observations that are new, each a microsecond or more after the last, and drops the old.
# KEYS: their order, their values, PREFIXES. ARGV: the prefix, the most to keep, their life in
# seconds; then for each its decision id and its value.
OBSERVE = """#!lua
local time, life = redis.call('TIME'), tonumber(ARGV[3])
local now = time[1] * 1e6 + time[2]
local last = math.max(now, redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or 0)
for i = 4, #ARGV, 2 do
  if redis.call('HSETNX', KEYS[2], ARGV[i], ARGV[i + 1]) == 1 then
    last = last + 1
    redis.call('ZADD', KEYS[1], string.format('%.0f', last), ARGV[i])
  end
end
local old = redis.call('ZCOUNT', KEYS[1], '-inf', string.format('%.0f', now - life * 1e6))
local over = math.max(redis.call('ZCARD', KEYS[1]) - ARGV[2], old)
if over > 0 then
  local gone = redis.call('ZPOPMIN', KEYS[1], over)
  for i = 1, #gone, 2 do redis.call('HDEL', KEYS[2], gone[i]) end
end
redis.call('EXPIRE', KEYS[1], life)
redis.call('EXPIRE', KEYS[2], life)
redis.call('SADD', KEYS[3], ARGV[1])
"""


class Progress(NamedTuple):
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
        if (found := json.loads(stored))["format"] > FORMAT:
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

    def observe(self, posts: Sequence[Observation]) -> None:
        """One that it has already stays as it is, and where it is."""
        values: Iterator[Any] = flatten((post.decision_id, post.pack()) for post in posts)
        keys = self._key("order"), self._key("observed"), PREFIXES
        self._observe(keys, [self._prefix, WINDOW + BEHIND, self.life, *values])

    def expire_observations(self) -> None:
        """A new one does so too."""
        if self.observed():
            self.observe([])

    def observed(self) -> int:
        return self._redis.zcard(self._key("order"))

    def unsearched(self) -> int:
        return self._redis.zcount(self._key("order"), f"({self.progress().cursor}", "+inf")

    def searched_until(self) -> float:
        """Every post that was observed before this time has reached its wave, if it has one."""
        after = f"({self.progress().cursor}"
        oldest = self._redis.zrangebyscore(self._key("order"), after, "+inf", 0, 1, True)
        return oldest[0][1] / 1e6 if oldest else self.clock()

    def read(self, after: int, until: int | None = None) -> Iterator[tuple[int, list[Observation]]]:
        """Pages of observations in order, each with the cursor after it."""
        end = "+inf" if until is None else until
        while page := self._redis.zrangebyscore(
            self._key("order"), f"({after}", end, 0, PAGE, True
        ):
            after, values = int(page[-1][1]), self._redis.hmget(self._key("observed"), dict(page))
            yield after, [Observation.unpack(each) for each in values if each]

    def take_turn(self, job: str, who: str, seconds: float) -> bool:
        """For so long, unless another has it."""
        key, life = self._key("turn", job), round(seconds * 1000)
        ours = self._redis.get(key) == who.encode()
        return bool(even_if_full(self._redis, "SET", key, who, "XX" if ours else "NX", "PX", life))

    def give_up_turn(self, job: str, who: str) -> None:
        if self._redis.get(key := self._key("turn", job)) == who.encode():
            self._redis.delete(key)

    def progress(self) -> Progress:
        found = self._redis.hmget(self._key("progress"), Progress._fields)
        return Progress(*(int(each or 0) for each in found))

    def all(self) -> list[Stored]:
        """Oldest first, and then those that are dismissed."""
        ids = self._redis.zrange(self._key("list"), 0, -1)
        found = self._redis.mget([self._key("wave", each.decode()) for each in ids]) if ids else []
        return [Stored.unpack(each) for each in found if each]

    def get(self, id_: str) -> Stored:
        if not (found := self._redis.get(self._key("wave", id_))):
            raise Missing("there is no such wave; it may have expired")
        return Stored.unpack(found)

    def sizes(self, id_: str) -> tuple[int, int]:
        """How many of its posts and of its texts are kept."""
        return self._redis.hlen(self._key("posts", id_)), self._redis.hlen(self._key("texts", id_))

    def posts(self, id_: str) -> list[Observation]:
        found = map(Observation.unpack, self._redis.hvals(self._key("posts", id_)))
        return sorted(found, key=lambda post: (post.at, post.decision_id))

    def places(self, id_: str) -> dict[str, Place]:
        """Where all its posts are in the items topic, by their decision ids."""
        found = {post.decision_id: post.place for post in self.posts(id_)}
        key = self._key("places", id_)
        for start in range(0, self._redis.llen(key), PAGE):
            rows = map(json.loads, self._redis.lrange(key, start, start + PAGE - 1))
            found |= {decision_id: Place(*place) for decision_id, *place in rows}
        return found

    def examples(self, id_: str) -> dict[str, Example]:
        found = self._redis.hgetall(self._key("texts", id_)).items()
        return {key.decode(): Example.model_validate_json(each) for key, each in found}

    def describe(self, wave: Stored) -> Wave | None:
        """None once its posts have expired or been erased."""
        if not (posts := self.posts(id_ := wave.shape.id)):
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
        was: Progress,
        cursor: int,
        found: Sequence[tuple[Stored, Joined]],
        examples: Mapping[str, Example],
    ) -> bool:
        """What the finder made of the observations up to `cursor`, if nothing else has moved."""
        with self._redis.pipeline() as pipeline:
            pipeline.watch(self._key("progress"))
            if self.progress() != was:
                return False
            pipeline.multi()
            for wave, joined in found:
                self._join(pipeline, wave, joined, examples)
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
        if expired := [each for each in ids if not self._redis.exists(self._key("wave", each))]:
            self._redis.zrem(self._key("enrolled"), *expired)
        return [each for each in ids if each not in expired]

    def joined(self) -> Iterator[list[str]]:
        """Pages of the item ids that have joined waves. A page is gone once it has been used."""
        while ids := self._redis.zrange(key := self._key("joined"), 0, PAGE - 1):
            yield [each.decode() for each in ids]
            self._redis.zrem(key, *ids)

    def ids_by(self, authors: Set[str]) -> set[str]:
        return {post.id for _, post in self._everywhere() if post.author in authors}

    def hashes_of(self, ids: Set[str]) -> set[str]:
        texts = list[str]()
        for wave in self.all():
            if theirs := {post.decision_id for post in self.posts(wave.shape.id) if post.id in ids}:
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

    def _everywhere(self) -> Iterator[tuple[str, Observation]]:
        for key in self._key("observed"), *(self._key("posts", x.shape.id) for x in self.all()):
            yield from (
                (key, Observation.unpack(x)) for _, x in self._redis.hscan_iter(key, count=PAGE)
            )

    def _join(
        self, pipeline: Any, wave: Stored, joined: Joined, examples: Mapping[str, Example]
    ) -> None:
        id_, ends = wave.shape.id, int(wave.ends)
        if joined.is_new:
            pipeline.set(self._key("wave", id_), wave.pack(), exat=ends)
            pipeline.zadd(self._key("list"), {id_: wave.ends})
        elif joined.has_moved:
            pipeline.set(self._key("wave", id_), wave.pack(), xx=True, keepttl=True)
        posts, texts = self.sizes(id_)
        room = max(MAX_POSTS - posts, 0)
        for number, post in enumerate(joined.posts[:room], texts):
            pipeline.hset(self._key("posts", id_), post.decision_id, post.pack())
            if number < EXAMPLES and (example := examples.get(post.decision_id)):
                pipeline.hset(self._key("texts", id_), post.decision_id, example.model_dump_json())
        if further := joined.posts[room:]:
            places = [json.dumps([post.decision_id, *post.place]) for post in further]
            pipeline.incrby(self._key("more", id_), len(further))
            pipeline.rpush(self._key("places", id_), *places)
            pipeline.ltrim(self._key("places", id_), 0, MAX_PLACES - 1)
        for kind in CONTENTS:
            pipeline.expireat(self._key(kind, id_), ends)
        if times := {post.id: post.at for post in joined.posts}:
            pipeline.zadd(key := self._key("joined"), times).expire(key, self.life)
            pipeline.zremrangebyrank(key, 0, -MAX_PLACES - 1)

    def _changed(self) -> None:
        even_if_full(self._redis, "HINCRBY", self._key("progress"), "changes", 1)

    def _key(self, *parts: str) -> str:
        return ":".join([PREFIXES, self._prefix, *parts])
