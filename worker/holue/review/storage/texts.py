"""Finds and deletes the texts of queued items and samples, whatever their topic prefix."""

from collections.abc import Iterator, Sequence, Set

from more_itertools import chunked

from holue.messages import Decision, ReviewRecord
from holue.review.items import Content
from holue.review.storage.keys import Keys
from holue.text.erasure import Erasure, text_hashes
from holue.text.json_values import with_strings
from holue_gallery.contents import text_id

ERASED_AT = "holue:erased:at"  # by a text's or an item's hash: when
PAGE = 1000
QUOTED = 20  # characters: a shorter value may be a room's name that only happens to be the text


class TextKeys:
    def __init__(self, keys: Keys) -> None:
        self._redis, self._clock = keys.redis, keys.clock

    def refuse(self, erasure: Erasure) -> None:
        hashes = [*erasure.hashes, *map(_item_hash, erasure.ids)]
        self._redis.hset(ERASED_AT, mapping=dict.fromkeys(hashes, self._clock()))

    def erased(self, records: Sequence[ReviewRecord]) -> list[bool]:
        """The same words, posted after the erasure, are a new item, or erasing would hide spam."""
        if not self._redis.exists(ERASED_AT):
            return [False] * len(records)
        pipeline = self._redis.pipeline(transaction=False)
        for record in records:
            pipeline.hmget(ERASED_AT, [_item_hash(record.id), *text_hashes(record.all_texts)])
        return [
            any(at and record.item_at.timestamp() <= float(at) for at in times)
            for record, times in zip(records, pipeline.execute(), strict=True)
        ]

    def hashes_of(self, ids: Set[str]) -> set[str]:
        """A text's hash is kept for longer than the text, which a gallery may have learned."""
        hashes = text_hashes(t for _, each in self._all() if each.id in ids for t in each.texts)
        for keys in self._pages("item"):
            pipeline = self._redis.pipeline(transaction=False)
            for key in keys:
                pipeline.hmget(key, "item", "text_ids")
            for id_, stored in pipeline.execute():
                hashes.update(stored.decode().split() if id_ and id_.decode() in ids else [])
        return hashes

    def delete(self, erasure: Erasure) -> list[str]:
        """Gives the decision id of each copy."""
        keys = (key for key, each in self._all() if erasure.covers(each.id, each.texts))
        return [key.decode().rpartition(":")[2] for key in keys if self._redis.unlink(key)]

    def clear_contexts(self, erasure: Erasure) -> int:
        """Where the text is a whole value in a stored decision's context, such as its parent."""

        def change(text: str) -> str:
            return "[erased]" if len(text) >= QUOTED and erasure.covers(None, [text]) else text

        count = 0
        for key, stored in self._values("record", "standing"):
            decision = Decision.model_validate_json(stored)
            if (context := with_strings(decision.context, change)) != decision.context:
                cleared = decision.model_copy(update={"context": context}).model_dump_json()
                count += bool(self._redis.set(key, cleared, xx=True, keepttl=True))
        return count

    def _all(self) -> Iterator[tuple[bytes, Content]]:
        return ((key, Content.model_validate_json(x)) for key, x in self._values("text", "sample"))

    def _values(self, *kinds: str) -> Iterator[tuple[bytes, bytes]]:
        for keys in (page for kind in kinds for page in self._pages(kind)):
            yield from (pair for pair in zip(keys, self._redis.mget(keys), strict=True) if pair[1])

    def _pages(self, kind: str) -> Iterator[list[bytes]]:
        return chunked(self._redis.scan_iter(f"holue:review:*:{kind}:*", PAGE), PAGE)


def _item_hash(id_: str) -> str:
    return f"item:{text_id(id_)}"
