"""On Redis Streams the topics themselves are in Redis, which makes them a `TextStore`."""

import time
from collections.abc import Iterator
from typing import Any

from more_itertools import chunked, flatten
from redis import Redis

from holue.settings import Settings
from holue.stream.entries import Entry, Fields, decision_entry, item_entry
from holue.text.erasure import Erased, Erasure, held_hashes, terms_of
from holue.text.index import Posting
from holue.transport.redis_retention import index_of

PAGE = 100
INDEX_SECONDS = 0.25  # of each second, at most, among all workers
MARKED = (
    "Redis only marks a stream entry as deleted. Its bytes stay in memory and in dumps until it is "
    "{hours:g} hours old and every consumer group has read it."
)
UNREAD = "{count:,} stream entries stay until they have been read, so that their items are decided"
OUR_FORM = {
    "value_format": "json",
    "text_field": "text",
    "id_field": "id",
    "author_field": "author",
    "context_field": "context",
}
# An entry cannot be changed. KEYS: its stream. ARGV: its offset, then the fields of its copy.
REPLACE = """#!lua flags=allow-oom
if redis.call('XDEL', KEYS[1], ARGV[1]) == 0 then return 0 end
redis.call('XADD', KEYS[1], '*', unpack(ARGV, 2))
return 1
"""


class StreamTexts:
    place = "streams"

    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis: Any = redis
        topics, ours = settings.topics, settings.model_copy(update=OUR_FORM)
        self._settings = settings
        self._forms = dict.fromkeys([topics.items, topics.dead], settings)
        self._forms |= dict.fromkeys([topics.review, topics.samples], ours)
        self._indexes = {name: index_of(redis, name) for name in topics}
        # By stream, its last indexed offset. Read by other fields, the entries are indexed again.
        fields = ":".join(getattr(settings, name) for name in OUR_FORM)
        self._progress = f"holue:indexed:{topics.items}:{fields}"

    def index(self) -> None:
        """Take in the newest entries. Erasing reads one by one those that this has yet to reach."""
        if not self._redis.set(f"{self._progress}:turn", 1, nx=True, px=900):
            return
        deadline = time.monotonic() + INDEX_SECONDS
        for stream, index in self._indexes.items():
            for page in chunked(
                self._after(stream, self._redis.hget(self._progress, stream)), PAGE
            ):
                index.add(map(_posting, page))
                self._redis.hset(self._progress, stream, page[-1].offset)
                if time.monotonic() > deadline:
                    break

    def ids_by(self, erasure: Erasure) -> set[str]:
        near = self._near(Erasure(authors=erasure.authors))
        return {each.id for each in near if each.id and _is_by(each, erasure)}

    def hashes_of(self, erasure: Erasure) -> set[str]:
        items = (each for each in self._near(Erasure(erasure.ids)) if each.is_item)
        return held_hashes(text for each in items if each.id in erasure.ids for text in each.texts)

    def erase(self, erasure: Erasure) -> Erased:
        """The items come first: once one has been read, its outputs are in the other streams."""
        topics, copies, unread = self._settings.topics, 0, 0
        for entry in self._near(erasure):
            is_new_item = entry.stream == topics.items and entry.at > erasure.at
            is_erased = _is_by(entry, erasure) or erasure.covers(entry.id, entry.texts)
            quotes = erasure.among(entry.quotes)
            if is_new_item or not (is_erased or quotes):
                continue
            if self._is_awaited(entry, by_anyone=not is_erased and entry.stream == topics.items):
                unread += 1
            elif is_erased or entry.stream == topics.items:  # a copy would be decided again
                copies += self._redis.xdel(entry.stream, entry.offset)
            else:
                copies += self._replace(entry, entry.without(quotes))
        waiting = UNREAD.format(count=unread) if unread else None
        in_use = self._redis.exists(*topics)
        remains = MARKED.format(hours=self._settings.stream_retention_hours) if in_use else None
        return Erased(copies, waiting, remains)

    def _replace(self, entry: Entry, fields: Fields) -> int:
        """To those who have read the entry, its copy is a redelivery."""
        if fields == entry.fields:  # too damaged to mend
            return self._redis.xdel(entry.stream, entry.offset)
        return self._redis.eval(REPLACE, 1, entry.stream, entry.offset, *flatten(fields.items()))

    def _is_awaited(self, entry: Entry, *, by_anyone: bool) -> bool:
        """Whether holue, or any consumer group at all, has yet to finish it."""
        topics, group_of = self._settings.topics, self._settings.group_of
        ours = {topics.items: group_of("items"), topics.review: group_of("review")}
        stream, offset = entry.stream, entry.offset
        return any(
            _order(offset) > _order(group["last-delivered-id"])
            or self._redis.xpending_range(stream, group["name"], offset, offset, 1)
            for group in self._redis.xinfo_groups(stream)
            if by_anyone or group["name"].decode() == ours.get(stream)
        )

    def _near(self, erasure: Erasure) -> Iterator[Entry]:
        """Every entry that it could cover."""
        for stream, index in self._indexes.items():
            indexed, pipeline = (
                self._redis.hget(self._progress, stream),
                self._redis.pipeline(False),
            )
            offsets = (
                at for at in index.find(erasure.terms) if _order(at) <= _order(indexed or b"0")
            )
            for some in chunked(offsets, PAGE):
                for offset in some:
                    pipeline.xrange(stream, offset, offset)
                yield from (self._entry(stream, *each) for each in flatten(pipeline.execute()))
            yield from self._after(stream, indexed)

    def _after(self, stream: str, offset: bytes | None) -> Iterator[Entry]:
        while entries := self._redis.xrange(stream, b"(" + offset if offset else "-", count=PAGE):
            offset = entries[-1][0]
            yield from (self._entry(stream, *each) for each in entries)

    def _entry(self, stream: str, offset: bytes, fields: Fields) -> Entry:
        if stream == self._settings.topics.decisions:
            return decision_entry(stream, offset, fields)
        return item_entry(stream, offset, fields, self._forms[stream])


def _is_by(entry: Entry, erasure: Erasure) -> bool:
    return entry.author in erasure.authors and entry.at <= erasure.at


def _posting(entry: Entry) -> Posting:
    terms = terms_of(entry.id, entry.texts, entry.author) | terms_of(None, entry.quotes)
    return Posting(entry.offset, terms, entry.at)


def _order(offset: bytes) -> list[int]:
    return [*map(int, offset.split(b"-"))]
