"""On Redis Streams the topics themselves are in Redis, which makes them a `TextStore`."""

from collections.abc import Iterator, Set
from typing import Any

from redis import Redis

from holue.messages import Item
from holue.settings import Settings
from holue.stream.decoding import decode
from holue.text.erasure import Erasure, text_hashes
from holue.transport.contract import Record

PAGE = 1000
OUR_FORM = {"value_format": "json", "text_field": "text", "id_field": "id"}


class StreamTexts:
    place = "streams"

    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis: Any = redis
        topics, ours = settings.topics, settings.model_copy(update=OUR_FORM)
        self._forms = dict.fromkeys([topics.items, topics.dead], settings)
        self._forms |= dict.fromkeys([topics.review, topics.samples], ours)

    def hashes_of(self, ids: Set[str]) -> set[str]:
        return text_hashes(text for _, id_, texts in self._all() if id_ in ids for text in texts)

    def refuse(self, erasure: Erasure) -> None:
        """The platform decides what is sent."""

    def erase(self, erasure: Erasure) -> int:
        return sum(self._redis.xdel(*at) for at, *item in self._all() if erasure.covers(*item))

    def _all(self) -> Iterator[tuple[tuple[str, bytes], Any, Any]]:
        """Each entry's place, id and texts."""
        for stream, form in self._forms.items():
            after = b"-"
            while entries := self._redis.xrange(stream, after, count=PAGE):
                after = b"(" + entries[-1][0]
                for offset, fields in entries:
                    record = Record(stream, 0, offset.decode(), 0, None, fields.get(b"value", b""))
                    if isinstance(item := decode(record, form), Item):
                        yield (stream, offset), item.id, item.texts
                    else:
                        yield (stream, offset), None, list(_strings(fields))


def _strings(fields: dict[bytes, bytes]) -> Iterator[str]:
    """Of an entry that is no item: its fields, and whatever is in quotes in them."""
    for value in fields.values():
        text = value.decode(errors="replace")
        yield from (text, *text.split('"'))
