"""On Redis Streams the topics themselves are in Redis, which makes them a `TextStore`."""

import time
from collections.abc import Iterator
from typing import Any

from more_itertools import chunked, flatten
from redis import Redis

from holue.erasure.contract import Erased, Erasure, held_hashes, terms_of
from holue.erasure.index import Posting
from holue.erasure.origins import Origins
from holue.redis.turn import Turn
from holue.settings import Settings
from holue.transport.redis_entries import Fields, StreamEntry, decision_entry, item_entry, unquoted
from holue.transport.redis_retention import awaited_groups, index_of

PAGE = 100
INDEX_SECONDS = 0.25  # of each second, at most, among all workers
TURN_SECONDS = 0.9
MARKED = (
    "Redis only marks a stream entry as deleted. Its bytes stay in memory and in dumps until it is "
    "{hours:g} hours old and every consumer group has read it."
)
UNREAD = "entries stay until these consumer groups have read them: {groups}"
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
        self._forms |= dict.fromkeys([topics.review, topics.samples, topics.decisions], ours)
        self._indexes = {name: index_of(redis, name) for name in topics}
        # By stream, its last indexed offset. Read by other fields, the entries are indexed again.
        fields = ":".join(getattr(settings, name) for name in OUR_FORM)
        self._progress = f"holue:indexed:{topics.items}:{fields}"

    def index(self) -> None:
        """Take in the newest entries. Erasing reads one by one those that this has yet to reach."""
        if not Turn(self._redis, f"{self._progress}:turn", TURN_SECONDS).take():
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

    def replies(self, erasure: Erasure) -> int:
        """How many other items would leave the items stream, because they quote its texts."""
        items = self._settings.topics.items
        return sum(entry.stream == items for entry, quotes in self._affected(erasure) if quotes)

    def erase(self, erasure: Erasure) -> Erased:
        """A reply goes last, since the readers of its decision may look its text up."""
        topics = self._settings.topics
        copies, groups, replies = 0, set[str](), []
        for entry, quotes in self._affected(erasure):
            readers = self._readers(entry, is_anothers=bool(quotes))
            if readers and entry.stream != topics.dead:  # which is read only on request
                groups |= readers
            elif not quotes:
                copies += self._redis.xdel(entry.stream, entry.offset)
            elif entry.stream == topics.items:
                replies.append(entry)
            else:
                copies += self._take_out(entry, quotes, is_unread=bool(readers))
        if not groups:
            copies += sum(map(self._delete_reply, replies))
        waiting = UNREAD.format(groups=", ".join(sorted(groups))) if groups else None
        in_use = self._redis.exists(*topics)
        remains = MARKED.format(hours=self._settings.stream_retention_hours) if in_use else None
        return Erased(copies, waiting, remains)

    def _affected(self, erasure: Erasure) -> Iterator[tuple[StreamEntry, set[str]]]:
        """Its own entries, and those of other items with the texts of its that they quote.

        The items come first: once one has been read, its outputs are in the other streams.
        """
        topics = self._settings.topics
        for entry in self._near(erasure):
            if entry.stream == topics.items and entry.at > erasure.at:
                continue  # it is a new post
            if _is_by(entry, erasure) or erasure.covers(entry.id, entry.texts):
                yield entry, set()
            elif (quotes := erasure.among(entry.quotes)) and not self._is_of_later(entry, erasure):
                yield entry, quotes

    def _is_of_later(self, entry: StreamEntry, erasure: Erasure) -> bool:
        """Whether it is about a later reply. A thread that goes on must not hold the erasure up."""
        topics = self._settings.topics
        return entry.stream not in (topics.items, topics.dead) and entry.item_at > erasure.at

    def _readers(self, entry: StreamEntry, *, is_anothers: bool) -> set[str]:
        """The groups that it waits for. An erased item waits only to be decided and queued."""
        topics, group_of = self._settings.topics, self._settings.group_of
        ours = {topics.items: group_of("items"), topics.review: group_of("review")}
        stream, offset = entry.stream, entry.offset
        groups = {each["name"].decode(): each for each in awaited_groups(self._redis, stream)}
        if not is_anothers:
            groups = {name: group for name, group in groups.items() if name == ours.get(stream)}
        unfinished = {
            name
            for name, group in groups.items()
            if _order(offset) > _order(group["last-delivered-id"])
            or self._redis.xpending_range(stream, name, offset, offset, 1)
        }
        if is_anothers and stream == topics.items and ours[stream] not in groups:
            unfinished.add(ours[stream])  # no worker has run yet
        return unfinished

    def _delete_reply(self, reply: StreamEntry) -> int:
        """Its id and its author go on leading to its text, which other replies may quote."""
        if reply.id:
            Origins(self._redis).note(reply.id, reply.author, reply.texts)
        return self._redis.xdel(reply.stream, reply.offset)

    def _take_out(self, entry: StreamEntry, quotes: set[str], *, is_unread: bool) -> int:
        """A copy without the quotes is added if it may still be needed, by a group or without."""
        stream, value = entry.stream, entry.fields[b"value"]
        cleared = unquoted(value, quotes, self._forms[stream].context_field)
        is_decision = stream == self._settings.topics.decisions
        is_needed = is_unread or is_decision or not self._redis.xinfo_groups(stream)
        if not is_needed or cleared == value:  # the second is too damaged to mend
            return self._redis.xdel(stream, entry.offset)
        fields = entry.fields | {b"value": cleared}
        return self._redis.eval(REPLACE, 1, stream, entry.offset, *flatten(fields.items()))

    def _near(self, erasure: Erasure) -> Iterator[StreamEntry]:
        """Every entry that it could cover, in each stream's order."""
        for stream, index in self._indexes.items():
            indexed, pipeline = (
                self._redis.hget(self._progress, stream),
                self._redis.pipeline(False),
            )
            offsets = (
                at for at in index.find(erasure.terms) if _order(at) <= _order(indexed or b"0")
            )
            for some in chunked(sorted(offsets, key=_order), PAGE):
                for offset in some:
                    pipeline.xrange(stream, offset, offset)
                yield from (self._entry(stream, *each) for each in flatten(pipeline.execute()))
            yield from self._after(stream, indexed)

    def _after(self, stream: str, offset: bytes | None) -> Iterator[StreamEntry]:
        while entries := self._redis.xrange(stream, b"(" + offset if offset else "-", count=PAGE):
            offset = entries[-1][0]
            yield from (self._entry(stream, *each) for each in entries)

    def _entry(self, stream: str, offset: bytes, fields: Fields) -> StreamEntry:
        if stream == self._settings.topics.decisions:
            return decision_entry(stream, offset, fields)
        return item_entry(stream, offset, fields, self._forms[stream])


def _is_by(entry: StreamEntry, erasure: Erasure) -> bool:
    return entry.author in erasure.authors and entry.at <= erasure.at


def _posting(entry: StreamEntry) -> Posting:
    terms = terms_of(entry.id, entry.texts, entry.author) | terms_of(None, entry.quotes)
    return Posting(entry.offset, terms, entry.at)


def _order(offset: bytes) -> list[int]:
    return [*map(int, offset.split(b"-"))]
