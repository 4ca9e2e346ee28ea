"""Finds and deletes the texts of queued items and samples, whatever their topic prefix."""

from collections.abc import Iterable, Iterator, Sequence, Set

from more_itertools import chunked, flatten

from holue.messages import Decision, ReviewRecord
from holue.review.items import Content
from holue.review.storage.keys import Keys
from holue.text.erasure import Erasure, held_hashes, quoted_in, terms_of, text_hashes
from holue.text.index import Index, Posting
from holue.text.refusals import Sent, refuse, refused
from holue_gallery.storage.full import even_if_full

INDEXED = "holue:indexed"  # when indexing began, and whether all that is older has been indexed
UPGRADE_SECONDS = 3600  # for which a service that indexes nothing may still be running
PAGE, DAY = 100, 86400
TEXTS, DECISIONS = ("text", "sample"), ("record", "standing")  # kinds of key
Places = Set[bytes] | None  # None is everywhere


class TextKeys:
    def __init__(self, keys: Keys) -> None:
        self._key, self._redis, self._clock = keys, keys.redis, keys.clock
        self._index = Index(keys.redis, "review", DAY)

    def index(self, records: Iterable[ReviewRecord], *, queued: bool) -> None:
        """Before they are stored. A queued item is known by its id for longer than its contents."""
        key, now, postings = self._key, self._clock(), []
        life = 2 * key.retention + DAY if queued else key.retention  # waiting, then closed
        for each in records:
            place = _place(key("item", each.decision_id).encode(), "item")
            terms = terms_of(each.id, each.all_texts) | terms_of(None, quoted_in(each.context))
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

    def refuse(self, erasure: Erasure) -> None:
        refuse(self._redis, erasure, self._clock())

    def erased(self, records: Sequence[ReviewRecord]) -> list[bool]:
        sent = [
            Sent(each.item_at.timestamp(), each.id, each.author, text_hashes(each.all_texts))
            for each in records
        ]
        return refused(self._redis, sent)

    def hashes_of(self, ids: Set[str]) -> set[str]:
        """A text's hash is kept for longer than the text, which a gallery may have learned."""
        places = self._near(Erasure(ids, set()))
        contents = (each for kind in TEXTS for _, each in self._contents(kind, places))
        hashes = held_hashes(t for each in contents if each.id in ids for t in each.texts)
        return hashes.union(*(stored for _, id_, stored in self._items(places) if id_ in ids))

    def delete(self, erasure: Erasure) -> list[str]:
        """Gives the decision id of each copy."""
        places = self._near(erasure)
        contents = flatten(self._contents(kind, places) for kind in TEXTS)
        keys = (key for key, each in contents if erasure.covers(each.id, each.texts))
        return [key.decode().rpartition(":")[2] for key in keys if self._redis.unlink(key)]

    def clear_contexts(self, erasure: Erasure) -> int:
        """Where the text is a whole value in a stored decision's context, such as its parent."""
        count, places = 0, self._near(erasure)
        for key, stored in flatten(self._values(kind, places) for kind in DECISIONS):
            decision = Decision.model_validate_json(stored)
            if (context := erasure.cleared(decision.context)) != decision.context:
                cleared = decision.model_copy(update={"context": context}).model_dump_json()
                count += bool(even_if_full(self._redis, "SET", key, cleared, "XX", "KEEPTTL"))
        return count

    def _near(self, erasure: Erasure) -> Places:
        return self._index.find(erasure.terms) if self._redis.hexists(INDEXED, "whole") else None

    def _everything(self) -> Iterator[tuple[bytes, set[str]]]:
        """Each place, with its terms."""
        for key, id_, _ in self._items(None):
            yield _place(key, "item"), terms_of(id_, [])
        for kind in TEXTS:
            for key, each in self._contents(kind, None):
                yield _place(key, kind), terms_of(each.id, each.texts)
        for kind in DECISIONS:
            for key, stored in self._values(kind, None):
                yield (
                    _place(key, kind),
                    terms_of(None, quoted_in(Decision.model_validate_json(stored).context)),
                )

    def _items(self, places: Places) -> Iterator[tuple[bytes, str, list[str]]]:
        """Each key, with its item's id and the hashes of its texts."""
        pipeline = self._redis.pipeline(transaction=False)
        for keys in self._pages("item", places):
            for key in keys:
                pipeline.hmget(key, "item", "text_ids")
            for key, (id_, hashes) in zip(keys, pipeline.execute(), strict=True):
                if id_:
                    yield key, id_.decode(), hashes.decode().split()

    def _contents(self, kind: str, places: Places) -> Iterator[tuple[bytes, Content]]:
        return ((key, Content.model_validate_json(x)) for key, x in self._values(kind, places))

    def _values(self, kind: str, places: Places) -> Iterator[tuple[bytes, bytes]]:
        for keys in self._pages(kind, places):
            yield from (pair for pair in zip(keys, self._redis.mget(keys), strict=True) if pair[1])

    def _pages(self, kind: str, places: Places) -> Iterator[list[bytes]]:
        if places is None:
            return chunked(self._redis.scan_iter(f"holue:review:*:{kind}:*", 10 * PAGE), PAGE)
        return chunked(
            (b"holue:review:" + at.replace(b"\n", b":%b:" % kind.encode()) for at in places), PAGE
        )


def _place(key: bytes, kind: str) -> bytes:
    """What the keys of one item have in common."""
    return b"\n".join(key.removeprefix(b"holue:review:").rsplit(b":%b:" % kind.encode(), 1))
