"""On Redis Streams the topics themselves are in Redis, which makes them a `TextStore`."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from more_itertools import chunked, flatten
from redis import Redis

from holue.messages import Item
from holue.settings import Settings
from holue.stream.decoding import decode
from holue.text.erasure import Erased, Erasure, held_hashes, terms_of
from holue.text.fields import dig
from holue.text.index import Posting
from holue.text.json_values import Unreadable, parse_object
from holue.transport.contract import Record
from holue.transport.redis_retention import index_of, milliseconds

PAGE = 100
INDEX_SECONDS = 0.25  # of each second, at most, among all workers
MARKED = (
    "Redis only marks a stream entry as deleted. Its bytes, and any `context` that quotes it, stay "
    "in memory and in dumps until it is {hours:g} hours old and every consumer group has read it."
)
UNREAD = "{count:,} stream entries stay until holue has read them, so that their items are decided"
OUR_FORM = {
    "value_format": "json",
    "text_field": "text",
    "id_field": "id",
    "author_field": "author",
}


class _Entry(NamedTuple):
    place: tuple[str, bytes]  # its stream and offset
    readable: bool
    id: str | None
    author: str | None
    texts: list[str]

    @property
    def at(self) -> float:
        return milliseconds(self.place[1]) / 1000


class StreamTexts:
    place = "streams"

    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis: Any = redis
        topics, ours = settings.topics, settings.model_copy(update=OUR_FORM)
        self._settings = settings
        self._forms = dict.fromkeys([topics.items, topics.dead], settings)
        self._forms |= dict.fromkeys([topics.review, topics.samples], ours)
        self._indexes = {name: index_of(redis, name) for name in self._forms}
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
                self._redis.hset(self._progress, stream, page[-1].place[1])
                if time.monotonic() > deadline:
                    break

    def ids_by(self, erasure: Erasure) -> set[str]:
        near = self._near(Erasure(authors=erasure.authors))
        return {each.id for each in near if each.id and _is_by(each, erasure)}

    def hashes_of(self, erasure: Erasure) -> set[str]:
        items = (each for each in self._near(Erasure(erasure.ids)) if each.readable)
        return held_hashes(text for each in items if each.id in erasure.ids for text in each.texts)

    def erase(self, erasure: Erasure) -> Erased:
        """An entry that holue has yet to read stays, or its item would never be decided."""
        copies = unread = 0
        for entry in self._near(erasure):
            is_new_item = entry.place[0] == self._settings.topics.items and entry.at > erasure.at
            if is_new_item or not (_is_by(entry, erasure) or erasure.covers(entry.id, entry.texts)):
                continue
            if self._unread(*entry.place):
                unread += 1
            else:
                copies += self._redis.xdel(*entry.place)
        waiting = UNREAD.format(count=unread) if unread else None
        in_use = self._redis.exists(*self._settings.topics)
        remains = MARKED.format(hours=self._settings.stream_retention_hours) if in_use else None
        return Erased(copies, waiting, remains)

    def _unread(self, stream: str, offset: bytes) -> bool:
        topics, group_of = self._settings.topics, self._settings.group_of
        group = {topics.items: group_of("items"), topics.review: group_of("review")}.get(stream)
        for each in self._redis.xinfo_groups(stream):
            if each["name"].decode() == group:
                in_hand = self._redis.xpending_range(stream, group, offset, offset, 1)
                return bool(in_hand) or _order(offset) > _order(each["last-delivered-id"])
        return False

    def _near(self, erasure: Erasure) -> Iterator[_Entry]:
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

    def _after(self, stream: str, offset: bytes | None) -> Iterator[_Entry]:
        while entries := self._redis.xrange(stream, b"(" + offset if offset else "-", count=PAGE):
            offset = entries[-1][0]
            yield from (self._entry(stream, *each) for each in entries)

    def _entry(self, stream: str, offset: bytes, fields: dict[bytes, bytes]) -> _Entry:
        record = Record(stream, 0, offset.decode(), 0, None, fields.get(b"value", b""))
        form = self._forms[stream]
        if isinstance(item := decode(record, form), Item):
            return _Entry((stream, offset), True, item.id, item.author, item.texts)
        id_ = _name_in(record.value or b"", form.id_field)
        author = _name_in(record.value or b"", form.author_field)
        return _Entry((stream, offset), False, id_, author, [*_strings(fields)])


def _is_by(entry: _Entry, erasure: Erasure) -> bool:
    return entry.author in erasure.authors and entry.at <= erasure.at


def _posting(entry: _Entry) -> Posting:
    return Posting(entry.place[1], terms_of(entry.id, entry.texts, entry.author), entry.at)


def _order(offset: bytes) -> list[int]:
    return [*map(int, offset.split(b"-"))]


def _name_in(value: bytes, field: str) -> str | None:
    """The id or the author of a record that is no item, if it can be made out."""
    with suppress(Unreadable, UnicodeDecodeError):
        given = dig(parse_object(value.decode()), field)
        return None if given is None else str(given)
    name = re.escape(field.rpartition(".")[2].encode())
    found = re.search(rb'"%s"\s*:\s*(?:"([^"\\]*)"|(\d+))' % name, value)
    return (found[1] or found[2] or b"").decode(errors="replace") if found else None


def _strings(fields: dict[bytes, bytes]) -> Iterator[str]:
    """Of an entry that is no item: its fields, and whatever is in quotes in them."""
    for value in fields.values():
        text = value.decode(errors="replace")
        yield from (text, *text.split('"'))
