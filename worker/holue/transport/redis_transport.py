"""Redis Streams. An entry has the field `value` and, optionally, `key`; the rest are headers."""

import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, cast

from redis import Redis, RedisError, ResponseError

from holue.settings import Settings, Source
from holue.transport.contract import Backlog, Interrupted, Record, Stages
from holue.transport.publisher import Publisher
from holue.transport.redis_retention import milliseconds, trim
from holue_gallery.storage.full import even_if_full

log = logging.getLogger(__name__)

LIMIT = 1 << 20
TRIM_SECONDS = 60
# A script stops at its first error, and a full Redis refuses all of it; MULTI would acknowledge.
# KEYS: the items, then each output's stream. ARGV: the group, then for each output the number of
# its fields and values followed by them, then the ids to acknowledge.
PUBLISH = """#!lua
local at = 2
for i = 2, #KEYS do
  local count = tonumber(ARGV[at])
  redis.call('XADD', KEYS[i], '*', unpack(ARGV, at + 1, at + count))
  at = at + count + 1
end
for i = at, #ARGV, 1000 do
  redis.call('XACK', KEYS[1], ARGV[1], unpack(ARGV, i, math.min(i + 999, #ARGV)))
end
"""
# How many entries wait for a group, and how many were trimmed unread since the last count.
COUNT = """
local function named(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end
local stream = named(redis.call('XINFO', 'STREAM', KEYS[1]))
for _, each in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  local group = named(each)
  if group.name == ARGV[1] then
    if group['last-delivered-id'] == stream['last-generated-id'] then return {0, 0} end
    local read, gone = group['entries-read'], stream['entries-added'] - stream.length
    if not read then return {stream.length, 0} end
    if read >= gone then return {stream['entries-added'] - read, 0} end
    redis.call('XGROUP', 'SETID', KEYS[1], ARGV[1], group['last-delivered-id'], 'ENTRIESREAD', gone)
    return {stream.length, gone - read}
  end
end
return {0, 0}
"""
MAX_HEADERS = 1000  # Lua unpacks only so many values


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        emptied = any(sign in str(error) for sign in ("NOGROUP", "no such key", "UNBLOCKED"))
        if isinstance(error, ResponseError) and not emptied:
            raise
        raise Interrupted(f"cannot use Redis: {error}") from error


class RedisTransport:
    """With `since`, in milliseconds, it replays from then to now, outside the consumer group."""

    epoch, joined, waiting_for = 0, True, None

    def __init__(
        self,
        settings: Settings,
        redis: Redis,
        since: int | None = None,
        source: Source | None = "items",
        start: int = 0,
    ) -> None:
        self._settings, self._stream = settings, getattr(settings.topics, source or "items")
        self._group, self._redis = settings.group_of(source or "items"), cast(Any, redis)
        self._publish = self._redis.register_script(PUBLISH)
        self._count = self._redis.register_script(COUNT)
        self._publisher = Publisher()
        self._submitted: Future[bool] | None = None  # the latest
        self._me = uuid.uuid4().hex
        self._held: set[str] = set()
        self._claim_after = settings.stream_claim_seconds
        self._renewed = self._claimed = self._trimmed = -float("inf")
        self._replay, self.finished, self._lost = None, False, 0
        with _explained():
            if since:
                last = self._redis.xrevrange(self._stream, count=1)
                self._replay = (str(since), last[0][0].decode() if last else "0")
            elif source:
                self._join(start and f"{start - 1}-{2**64 - 1}", quietly=source != "items")

    def _join(self, after: int | str, quietly: bool) -> None:
        if not quietly and not self._redis.exists(self._stream):
            log.warning("the stream %s does not exist; waiting for it", self._stream)
        try:
            even_if_full(
                self._redis, "XGROUP", "CREATE", self._stream, self._group, after, "MKSTREAM"
            )
        except ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise
        log.info("reading %s", self._stream)

    def limit(self, topic: str) -> int:
        return LIMIT

    @_explained()
    def poll(self, most: int, seconds: float) -> list[Record]:
        if self._replay:
            entries = self._redis.xrange(self._stream, *self._replay, count=most)
            self.finished = not entries
            if entries:
                self._replay = (f"({entries[-1][0].decode()}", self._replay[1])
            return self._records(entries)
        if time.monotonic() - self._trimmed > TRIM_SECONDS:
            self._trimmed = time.monotonic()
            trim(self._redis, self._settings)
        self.keep_alive()
        records = self._records(self._abandoned(most))
        if records:
            records[0] = records[0]._replace(resumed=True)
        else:
            records = self._records(self._new(most, seconds))
        self._held.update([str(record.offset) for record in records])
        return records

    @_explained()
    def keep_alive(self) -> None:
        if time.monotonic() - self._renewed < self._claim_after / 4:
            return
        held = [*self._held]  # a copy, since the publisher's thread takes from it
        if held:
            self._renewed = time.monotonic()
            self._redis.xclaim(self._stream, self._group, self._me, 0, held, justid=True)

    @_explained()
    def backlog(self) -> Backlog:
        waiting = 0 if self._replay else self._waiting()
        lost, self._lost = self._lost, 0
        return Backlog(waiting, lost)

    def publish(self, stages: Stages, records: Sequence[Record]) -> bool:
        if self._submitted:
            self._submitted.result()
        return self._store(stages, records)

    def submit(self, stages: Stages, records: Sequence[Record]) -> Future[bool]:
        self._submitted = self._publisher.submit(partial(self._store, stages, records))
        return self._submitted

    def close(self) -> None:
        """Hand back what was polled and not finished, or else leave the group."""
        self._publisher.close()
        where = self._stream, self._group, self._me
        held = [*self._held]
        with suppress(RedisError):
            if held:
                self._redis.xclaim(*where, 0, held, time=1, justid=True)
            elif not self._replay and not self._has_pending():
                self._redis.xgroup_delconsumer(*where)

    @_explained()
    def _store(self, stages: Stages, records: Sequence[Record]) -> bool:
        streams, arguments = [self._stream], list[Any]([self._group])
        for topic, key, value, headers in chain.from_iterable(stages):
            fields: list[str | bytes] = [b"value", value]
            if key is not None:
                fields += b"key", key
            for header in headers[-MAX_HEADERS:]:
                fields += header
            streams.append(topic)
            arguments.append(len(fields))
            arguments += fields
        done = [] if self._replay else [str(record.offset) for record in records]
        self._publish(streams, arguments + done)
        self._held.difference_update(done)
        return True

    def _has_pending(self) -> bool:
        return bool(self._redis.xpending_range(self._stream, self._group, "-", "+", 1, self._me))

    def _records(self, entries: list[Any]) -> list[Record]:
        return [as_record(self._stream, id_, fields) for id_, fields in entries]

    def _new(self, most: int, seconds: float) -> list[Any]:
        self._waiting()  # before a read, which would hide what was trimmed
        block = max(1, round(seconds * 1000)) if seconds else None
        found = self._redis.xreadgroup(self._group, self._me, {self._stream: ">"}, most, block)
        return found[0][1] if found else []

    def _waiting(self) -> int:
        waiting, lost = self._count([self._stream], [self._group])
        self._lost += lost
        return waiting

    def _abandoned(self, most: int) -> list[Any]:
        """What a dead worker had polled."""
        if time.monotonic() - self._claimed < min(1, self._claim_after):
            return []
        idle = round(self._claim_after * 1000)
        stale = self._redis.xpending_range(self._stream, self._group, "-", "+", most, idle=idle)
        ids = [each["message_id"] for each in stale]
        ids = [id_ for id_ in ids if id_.decode() not in self._held]
        if not ids:
            self._claimed = time.monotonic()
            return []
        claimed = self._redis.xclaim(self._stream, self._group, self._me, idle, ids)
        return [entry for entry in claimed if entry[0]]


def as_record(stream: str, id_: bytes, fields: dict[bytes, bytes]) -> Record:
    # An entry with no `value` is a sender's mistake, not a tombstone: it becomes a dead letter.
    key, value = fields.pop(b"key", None), fields.pop(b"value", b"")
    headers = [(name.decode(errors="replace"), each) for name, each in fields.items()]
    return Record(stream, 0, id_.decode(), milliseconds(id_), key, value, headers)
