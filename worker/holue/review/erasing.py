"""Erases an item's text everywhere in Redis."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from redis import ResponseError

from holue.review.desk import Desk
from holue.review.erased import ERASED_AT, item_hash, text_ids
from holue.review.queue import Content
from holue.stream.decoding import decode
from holue.stream.transport import Record
from holue.text.json_values import Unreadable
from holue_gallery.editing.build import Embedder
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import ERASED, Store

PAGE = 1000


def erase(
    desk: Desk,
    store: Store,
    embedder: Callable[[], Embedder],
    ids: Sequence[str],
    texts: Sequence[str],
    by: str,
) -> Counter[str]:
    """By the items' ids, or their texts. Gives how many copies were in each kind of place."""
    queue, redis, counts = desk.queue, desk.queue.redis, Counter[str]()
    hashes = {each for text in texts for each in text_ids(text)} | _hashes_of(desk, set(ids))
    hashes.discard(text_ids("")[0])
    if not hashes and not ids:
        raise HolueError("give an item's id or its text")
    # First, so that nothing that arrives from here on is stored.
    redis.hset(ERASED_AT, mapping=dict.fromkeys([*hashes, *map(item_hash, ids)], queue.clock()))
    if hashes:
        redis.sadd(ERASED, *hashes)

    def holds(id_: str | None, found: Sequence[str]) -> bool:
        return id_ in ids or any(hashes.intersection(text_ids(text)) for text in found)

    for key, content in _contents(redis):
        if holds(content.id, content.texts):
            counts["queue and samples"] += redis.unlink(key)
            for entry in queue.entries([key.rpartition(":")[2]]):
                if entry.status == "pending":
                    desk.close_unreviewed(entry, regardless=True)
    for stream, offset, id_, found in _streamed(desk):
        if holds(id_, found):
            counts["streams"] += redis.xdel(stream, offset)
    for name in store.names():
        gallery = store.open(name)
        kept = redis.hscan_iter(gallery.key("texts"), count=PAGE)
        if gone := [key.decode() for key, text in kept if holds(None, [text.decode()])]:
            redis.sadd(ERASED, *gone)
            if gallery.holds_any(gallery.manifest(), gone):  # every edit leaves erased texts out
                Editor(gallery, embedder()).edit(lambda old: old, "erase", force=True)
            gallery.forget(gone)
            counts["galleries"] += len(gone)

    at = datetime.fromtimestamp(queue.clock(), UTC).isoformat()
    logged = {"at": at, "event": "erase", "by": by, "id": ", ".join(ids)[:1024]}
    redis.xadd(queue.key("log"), {"entry": json.dumps(logged)})
    with suppress(ResponseError):  # one is under way, or the server's operator forbids it
        redis.bgrewriteaof()
    return counts


def _hashes_of(desk: Desk, ids: set[str]) -> set[str]:
    """The queue keeps a text's hash for longer than the text, which a gallery may have learned."""
    if not ids:
        return set()
    redis = desk.queue.redis
    texts = [text for _, content in _contents(redis) if content.id in ids for text in content.texts]
    texts += [text for *_, id_, found in _streamed(desk) if id_ in ids for text in found]
    hashes = {each for text in texts for each in text_ids(text)}
    for keys in _pages(redis, "holue:review:*:item:*"):
        pipeline = redis.pipeline(transaction=False)
        for key in keys:
            pipeline.hmget(key, "item", "text_ids")
        for id_, stored in pipeline.execute():
            hashes.update(stored.decode().split() if id_ and id_.decode() in ids else [])
    return hashes


def _contents(redis: Any) -> Iterator[tuple[str, Content]]:
    for kind in "text", "sample":
        for keys in _pages(redis, f"holue:review:*:{kind}:*"):
            for key, stored in zip(keys, redis.mget(keys), strict=True):
                if stored:
                    yield key.decode(), Content.model_validate_json(stored)


def _pages(redis: Any, pattern: str) -> Iterator[list[bytes]]:
    cursor = None
    while cursor != 0:
        cursor, keys = redis.scan(cursor or 0, pattern, PAGE)
        if keys:
            yield keys


def _streamed(desk: Desk) -> Iterator[tuple[str, bytes, str | None, list[str]]]:
    """On Redis Streams the topics themselves are in Redis."""
    redis, settings = desk.queue.redis, desk.queue.settings
    ours = settings.model_copy(
        update={"value_format": "json", "text_field": "text", "id_field": "id"}
    )
    topics = settings.topics
    for stream in topics.items, topics.review, topics.samples, topics.dead:
        form, after = settings if stream in (topics.items, topics.dead) else ours, b"-"
        while entries := redis.xrange(stream, after, count=PAGE):
            after = b"(" + entries[-1][0]
            for offset, fields in entries:
                item = decode(
                    Record(stream, 0, offset.decode(), 0, None, fields.get(b"value", b"")), form
                )
                if isinstance(item, Unreadable) or item is None:
                    yield stream, offset, None, list(_strings(fields))
                else:
                    yield stream, offset, item.id, item.texts


def _strings(fields: dict[bytes, bytes]) -> Iterator[str]:
    """Of an entry that is no item: its fields, and whatever is in quotes in them."""
    for value in fields.values():
        text = value.decode(errors="replace")
        yield from (text, *text.split('"'))
