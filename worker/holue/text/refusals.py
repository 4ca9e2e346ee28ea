"""Remembers what has been erased, by hashes, so that a redelivery cannot bring it back."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from more_itertools import chunked, flatten

from holue.text.erasure import Erasure
from holue_gallery.contents import text_id
from holue_gallery.storage.full import even_if_full

ERASED_AT = "holue:erased:at"  # by a text's, an item's or an author's hash: when
PAGE = 100


class Sent(NamedTuple):
    at: float
    id: str
    author: str | None
    hashes: Iterable[str]  # of its texts


def refuse(redis: Any, erasure: Erasure, now: float) -> None:
    for some in chunked([*erasure.hashes, *_names(erasure.ids, erasure.authors)], PAGE):
        even_if_full(redis, "HSET", ERASED_AT, *flatten((each, now) for each in some))


def refused(redis: Any, items: Sequence[Sent]) -> list[bool]:
    """The same words, posted after the erasure, are a new item, or erasing would hide spam."""
    if not items or not redis.exists(ERASED_AT):
        return [False] * len(items)
    names = [[*each.hashes, *_names([each.id], filter(None, [each.author]))] for each in items]
    times = iter(redis.hmget(ERASED_AT, [*flatten(names)]))
    latest = (max(float(next(times) or "-inf") for _ in each) for each in names)
    return [item.at <= at for item, at in zip(items, latest, strict=True)]


def _names(ids: Iterable[str], authors: Iterable[str]) -> list[str]:
    return [*(f"item:{text_id(x)}" for x in ids), *(f"author:{text_id(x)}" for x in authors)]
