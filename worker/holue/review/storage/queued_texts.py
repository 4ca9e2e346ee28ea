"""Finds and deletes the texts of queued items and samples, whatever their topic prefix."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, NamedTuple

from more_itertools import chunked, flatten

from holue.erasure.contract import Erasure, held_hashes, quoted_in, terms_of, text_hashes
from holue.erasure.index import Index, Posting
from holue.erasure.refusals import SentPost, refused, storing, without_erased
from holue.messages import Decision, ReviewRecord
from holue.review.items import QueuedContent
from holue.review.storage.keys import Keys
from holue_gallery.storage.full import even_if_full

# When indexing began, and whether all that is older has been indexed. New terms need a new key.
INDEXED = "holue:indexed:with-authors"
UPGRADE_SECONDS = 3600  # for which a service that indexes nothing may still be running
PAGE, DAY = 100, 86400
TEXTS, DECISIONS = ("text", "sample"), ("record", "standing")  # kinds of key
Places = Set[bytes] | None  # None is everywhere
# KEYS: an item, and its queue's deadlines. ARGV: its decision id.
MARK_ERASED = """#!lua flags=allow-oom
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[1], 'deadline', 0) end
redis.call('ZADD', KEYS[2], 'XX', 0, ARGV[1])
"""


class _Item(NamedTuple):
    """What is known of an item for longer than its contents."""

    place: bytes
    id: str
    hashes: list[str]
    kind: str
    is_pending: bool
    is_erased: bool


class TextKeys:
    def __init__(self, keys: Keys) -> None:
        self._key, self._redis, self._clock = keys, keys.redis, keys.clock
        self._index = Index(keys.redis, "review", DAY)

    def index(self, records: Iterable[ReviewRecord], *, queued: bool) -> None:
        """Before they are stored. A queued item is known by its id for longer than its contents."""
        key, now, postings = self._key, self._clock(), []
        life = 2 * key.retention + DAY if queued else key.retention  # waiting, then closed
        for each in records:
            place = _place(key("item", each.decision_id).encode())
            terms = terms_of(each.id, each.all_texts, each.author)
            terms |= terms_of(None, quoted_in(each.context))
            postings.append(Posting(place, terms, now + life))
            postings += [Posting(place, terms_of(each.id, []), now + key.longest)] * queued
        self._index.add(postings)

    def tidy_index(self) -> None:
        """Drop what has expired, and take in what an earlier release stored."""
        now = self._clock()
        self._index.drop_before(now)
        if self._redis.hexists(INDEXED, "whole"):
            return
        self._redis.hsetnx(INDEXED, "since", now)
        postings = (Posting(*each, now + self._key.longest) for each in self._everything())
        for page in chunked(postings, PAGE):
            self._index.add(page)
        if now - float(self._redis.hget(INDEXED, "since")) >= UPGRADE_SECONDS:
            self._redis.hset(INDEXED, "whole", 1)

    def erased(self, record: ReviewRecord) -> bool:
        return any(refused(self._redis, [_sent(record)]))

    def storing(self, records: Sequence[ReviewRecord]) -> AbstractContextManager[list[bool]]:
        """Gives which have been erased, for a block that stores the others."""
        return storing(self._redis, [*map(_sent, records)], self.delete)

    def unquoted(self, decision: Decision) -> Decision:
        """Without the erased texts that its context quotes."""
        (context,) = without_erased(self._redis, [decision.context])
        return decision.model_copy(update={"context": context})

    def ids_by(self, erasure: Erasure) -> set[str]:
        places = self._near(Erasure(authors=erasure.authors))
        contents = (each for _, each in self._contents(places))
        decisions = (each for _, each in self._decisions(places))
        stored: Iterable[QueuedContent | Decision] = chain(contents, decisions)
        return {each.id for each in stored if each.author in erasure.authors}

    def hashes_of(self, erasure: Erasure) -> set[str]:
        """A text's hash is kept for longer than the text, which a gallery may have learned."""
        places = self._near(Erasure(erasure.ids))
        contents = (each for _, each in self._contents(places) if each.id in erasure.ids)
        hashes = held_hashes(text for each in contents for text in each.texts)
        return hashes.union(*(x.hashes for x in self._items(places) if x.id in erasure.ids))

    def waiting(self, erasure: Erasure) -> Counter[str]:
        """By their kind, how many pending items it would close."""
        items = self._items(self._covered(erasure))
        return Counter(item.kind for item in items if item.is_pending)

    def delete(self, erasure: Erasure) -> int:
        """Gives the number of copies. Each item gets the deadline 0, which marks it as erased."""
        copies = 0
        for place in self._covered(erasure):
            prefix, id_ = place.split(b"\n")
            deadlines = b"holue:review:%b:deadlines" % prefix
            self._redis.eval(MARK_ERASED, 2, _key(place, "item"), deadlines, id_)
            copies += self._redis.unlink(*(_key(place, kind) for kind in TEXTS))
        return copies

    def to_close(self, erasure: Erasure) -> list[str]:
        """The decision ids of the erased items that are still pending."""
        items = (x for x in self._items(self._near(erasure)) if x.is_erased and x.is_pending)
        return [item.place.partition(b"\n")[2].decode() for item in items]

    def clear_quotes(self, erasure: Erasure) -> int:
        """Where the text is a whole value in a stored decision's context, such as its parent."""
        count = 0
        for key, decision in self._decisions(self._near(erasure)):
            context = erasure.cleared(decision.context)
            if context != decision.context:
                count += self._set_context(key, decision, context)
        return count

    def drop_contexts(self, erasure: Erasure) -> None:
        """An erased item's own context is needed only until its last revision is made."""
        items = self._items(self._near(erasure))
        closed = {item.place for item in items if item.is_erased and not item.is_pending}
        for key, decision in self._decisions(closed):
            if decision.context is not None:
                self._set_context(key, decision, None)

    def unpublished_quotes(self, erasure: Erasure) -> int:
        """How many revisions in the outbox quote its texts."""
        count, after = 0, b"-"
        while entries := self._redis.xrange(self._key("outbox"), after, count=PAGE):
            after = b"(" + entries[-1][0]
            for _, fields in entries:
                context = Decision.model_validate_json(fields[b"value"]).context
                count += erasure.cleared(context) != context
        return count

    def _set_context(self, key: bytes, decision: Decision, context: Any) -> bool:
        changed = decision.model_copy(update={"context": context}).model_dump_json()
        return bool(even_if_full(self._redis, "SET", key, changed, "XX", "KEEPTTL"))

    def _covered(self, erasure: Erasure) -> set[bytes]:
        """The places of its items. One whose text has expired may still have a context."""
        near = self._near(erasure)
        places = {item.place for item in self._items(near) if item.id in erasure.ids}
        for key, content in self._contents(near):
            if erasure.covers(content.id, content.texts):
                places.add(_place(key))
        return places

    def _near(self, erasure: Erasure) -> Places:
        return self._index.find(erasure.terms) if self._redis.hexists(INDEXED, "whole") else None

    def _everything(self) -> Iterator[tuple[bytes, set[str]]]:
        """Each place, with its terms."""
        for item in self._items(None):
            yield item.place, terms_of(item.id, [])
        for key, content in self._contents(None):
            yield _place(key), terms_of(content.id, content.texts, content.author)
        for key, decision in self._decisions(None):
            yield _place(key), terms_of(None, quoted_in(decision.context), decision.author)

    def _items(self, places: Places) -> Iterator[_Item]:
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._pages("item", places):
            for key in keys:
                pipeline.hmget(key, "item", "text_ids", "kind", "status", "deadline")
            for key, fields in zip(keys, pipeline.execute(), strict=True):
                if fields[0] is not None:
                    id_, hashes, kind, status, deadline = (each.decode() for each in fields)
                    is_pending, is_erased = status == "pending", float(deadline) == 0
                    yield _Item(_place(key), id_, hashes.split(), kind, is_pending, is_erased)

    def _contents(self, places: Places) -> Iterator[tuple[bytes, QueuedContent]]:
        return (
            (key, QueuedContent.model_validate_json(x)) for key, x in self._values(TEXTS, places)
        )

    def _decisions(self, places: Places) -> Iterator[tuple[bytes, Decision]]:
        values = self._values(DECISIONS, places)
        return ((key, Decision.model_validate_json(stored)) for key, stored in values)

    def _values(self, kinds: Iterable[str], places: Places) -> Iterator[tuple[bytes, bytes]]:
        for keys in flatten(self._pages(kind, places) for kind in kinds):
            yield from (pair for pair in zip(keys, self._redis.mget(keys), strict=True) if pair[1])

    def _pages(self, kind: str, places: Places) -> Iterator[list[bytes]]:
        if places is None:
            return chunked(self._redis.scan_iter(f"holue:review:*:{kind}:*", 10 * PAGE), PAGE)
        return chunked((_key(each, kind) for each in places), PAGE)


def _sent(record: ReviewRecord) -> SentPost:
    return SentPost(
        record.item_at.timestamp(), record.id, record.author, text_hashes(record.all_texts)
    )


def _place(key: bytes) -> bytes:
    """What the keys of one item have in common: its topic prefix and its decision id."""
    prefix, _kind, id_ = key.removeprefix(b"holue:review:").rsplit(b":", 2)
    return prefix + b"\n" + id_


def _key(place: bytes, kind: str) -> bytes:
    return b"holue:review:" + place.replace(b"\n", b":%b:" % kind.encode())
