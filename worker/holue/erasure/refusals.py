"""Remembers what has been erased, by hashes, so that a redelivery cannot bring it back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from more_itertools import chunked, flatten

from holue.erasure.contract import Erasure, quoted_in, text_hashes, without_quotes
from holue_gallery.contents import text_id
from holue_gallery.storage.store import Store

ERASED_AT = "holue:erased:at"  # by a text's, an item's or an author's hash: when
PAGE = 100
# Erasures finish in any order, so a time is never put back. ARGV: the time, and then the names.
POSTPONE = """#!lua flags=allow-oom
for i = 2, #ARGV do
  local before = redis.call('HGET', KEYS[1], ARGV[i])
  if not before or tonumber(before) < tonumber(ARGV[1]) then
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[1])
  end
end
"""


class SentPost(NamedTuple):
    at: float
    id: str
    author: str | None
    hashes: Iterable[str]  # of its texts


def refuse(redis: Any, erasure: Erasure) -> None:
    """No store takes its items again, and no gallery or context their texts."""
    for some in chunked([*erasure.hashes, *_names(erasure.ids, erasure.authors)], PAGE):
        redis.eval(POSTPONE, 1, ERASED_AT, erasure.at, *some)
    Store(redis).refuse(erasure.hashes | erasure.found)


def authors_erased_at(redis: Any, authors: Iterable[str]) -> float | None:
    """When the last of these was erased, if any has been."""
    times = (redis.hget(ERASED_AT, name) for name in _names([], authors))
    return max((float(each) for each in times if each), default=None)


def without_erased(redis: Any, contexts: Sequence[Any]) -> list[Any]:
    """Each context without the erased texts that it quotes, however much later it was sent."""
    hashes = {text: text_hashes([text]) for each in contexts for text in quoted_in(each)}
    if not hashes:
        return list(contexts)
    erased = Store(redis).erased([*flatten(hashes.values())])
    quotes = {text for text, own in hashes.items() if own & erased}
    return [without_quotes(each, quotes) if quotes else each for each in contexts]


def refused(redis: Any, items: Sequence[SentPost]) -> list[bool]:
    """The same words, posted after the erasure, are a new item, or erasing would hide spam."""
    if not items or not redis.exists(ERASED_AT):
        return [False] * len(items)
    names = [[*each.hashes, *_names([each.id], filter(None, [each.author]))] for each in items]
    times = iter(redis.hmget(ERASED_AT, [*flatten(names)]))
    latest = (max(float(next(times) or "-inf") for _ in each) for each in names)
    return [item.at <= at for item, at in zip(items, latest, strict=True)]


@contextmanager
def storing(
    redis: Any, items: Sequence[SentPost], erase: Callable[[Erasure], object]
) -> Iterator[list[bool]]:
    """Gives which are `refused`, for a block that stores the others.

    An erasure that comes meanwhile may look for them before they are there, so this erases those.
    """
    before = refused(redis, items)
    yield before
    checks = zip(items, before, refused(redis, items), strict=True)
    if overtaken := {item.id for item, then, now in checks if now and not then}:
        erase(Erasure(overtaken))


def _names(ids: Iterable[str], authors: Iterable[str]) -> list[str]:
    return [*(f"item:{text_id(x)}" for x in ids), *(f"author:{text_id(x)}" for x in authors)]
