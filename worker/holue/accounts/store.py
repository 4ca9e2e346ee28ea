"""Where accounts are kept: in Redis for workers, which share them, and in memory for a file."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from redis import Redis

from holue.accounts.account import STAMP, TERM, Account, KeptPost, id_term, text_term
from holue.erasure.contract import Erased, Erasure, held_hashes
from holue.erasure.origins import Origins
from holue.erasure.refusals import SentPost, storing
from holue.settings import Settings
from holue_gallery.contents import text_id
from holue_gallery.errors import Missing

PREFIXES = "holue:tracked"  # a set of the topic prefixes that have accounts
# Stores each account whose stamp is still the one that was read, and gives the places of the rest.
# KEYS: the accounts by their last post, and PREFIXES. ARGV: the prefix, the time, an account's
# life in seconds and the most accounts; then for each its name, that stamp and its new value.
SAVE = """#!lua
local now, life, changed, saved = tonumber(ARGV[2]), tonumber(ARGV[3]), {}, {}
for i = 5, #ARGV, 3 do
  local key = KEYS[1] .. ':' .. ARGV[i]
  if redis.call('GETRANGE', key, 0, 7) == ARGV[i + 1] then
    redis.call('SET', key, ARGV[i + 2], 'EX', ARGV[3])
    saved[#saved + 1], saved[#saved + 2] = ARGV[2], ARGV[i]
  else
    changed[#changed + 1] = (i - 5) / 3
  end
end
for i = 1, #saved, 2000 do  -- Lua unpacks only so many values
  redis.call('ZADD', KEYS[1], unpack(saved, i, math.min(i + 1999, #saved)))
end
local old = redis.call('ZCOUNT', KEYS[1], '-inf', now - life)
local over = math.min(math.max(redis.call('ZCARD', KEYS[1]) - ARGV[4], old), #ARGV)
if over > 0 then
  local gone = redis.call('ZPOPMIN', KEYS[1], over)
  for i = 1, #gone, 2 do redis.call('DEL', KEYS[1] .. ':' .. gone[i]) end
end
redis.call('EXPIRE', KEYS[1], life)
redis.call('SADD', KEYS[2], ARGV[1])
return changed
"""
# A page of accounts: the next cursor, their names, and the terms of each.
SCAN = """#!lua flags=no-writes
local page, names, terms = redis.call('ZSCAN', KEYS[1], ARGV[1], 'COUNT', 1000), {}, {}
for i = 1, #page[2], 2 do
  local head = redis.call('GETRANGE', KEYS[1] .. ':' .. page[2][i], 8, 1032)
  names[#names + 1], terms[#terms + 1] = page[2][i], head:sub(2, 1 + 16 * (head:byte(1) or 0))
end
return {page[1], names, terms}
"""
REPLACE = """#!lua flags=allow-oom
if redis.call('GETRANGE', KEYS[1], 0, 7) ~= ARGV[1] then return 0 end
return redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
"""


class Keeper(Protocol):
    def storing(self, posts: Sequence[SentPost]) -> AbstractContextManager[list[bool]]:
        """Gives which have been erased, for a block that saves the others."""

    def load(self, authors: Sequence[str]) -> list[bytes | None]: ...

    def save(self, accounts: Mapping[str, tuple[bytes | None, bytes]]) -> list[str]:
        """Each as it was loaded, and as it is now. Gives those that another has changed since."""


class InMemory:
    def __init__(self, most: int = 0) -> None:
        self._most, self._accounts = most, OrderedDict[str, bytes]()

    def storing(self, posts: Sequence[SentPost]) -> AbstractContextManager[list[bool]]:
        return nullcontext([False] * len(posts))

    def load(self, authors: Sequence[str]) -> list[bytes | None]:
        return [*map(self._accounts.get, authors)]

    def save(self, accounts: Mapping[str, tuple[bytes | None, bytes]]) -> list[str]:
        for author, (_, new) in accounts.items():
            self._accounts[author] = new
            self._accounts.move_to_end(author)
        while len(self._accounts) > self._most:
            self._accounts.popitem(last=False)
        return []


class AccountStore:
    """As a `TextStore`, it erases whatever the topic prefix.

    It needs no index, since the accounts are limited in number and each begins with its terms.
    """

    place = "accounts"

    def __init__(
        self, redis: Redis, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self._redis: Any = redis
        self._prefix, self._clock, self._most = settings.topic_prefix, clock, settings.max_accounts
        self._life = max(round(half_life(settings)), 1)
        self._save, self._scan, self._replace = map(redis.register_script, (SAVE, SCAN, REPLACE))

    def storing(self, posts: Sequence[SentPost]) -> AbstractContextManager[list[bool]]:
        return storing(self._redis, posts, self.erase)

    def load(self, authors: Sequence[str]) -> list[bytes | None]:
        before_name = _key(self._prefix, "")
        return self._redis.mget([before_name + _name(each) for each in authors])

    def save(self, accounts: Mapping[str, tuple[bytes | None, bytes]]) -> list[str]:
        arguments: list[Any] = [self._prefix, self._clock(), self._life, self._most]
        for author, (old, new) in accounts.items():
            arguments += _name(author), old[:STAMP] if old else b"", new
        authors = [*accounts]
        return [authors[place] for place in self._save([_key(self._prefix), PREFIXES], arguments)]

    def posts(self, author: str) -> list[KeptPost]:
        """Oldest first."""
        (stored,) = self.load([author])
        return Account.unpack(stored).posts if stored else []

    def texts(self, author: str) -> list[str]:
        """For a gallery, so there must be some, and their origin is noted."""
        posts = self.posts(author)
        if not posts:
            raise Missing(
                f"holue has no posts of the account {author[:100]!r}; it keeps them only while "
                "workers run with track_authors"
            )
        for post in posts:
            Origins(self._redis).note(post.id, author, [post.text])
        return [post.text for post in posts]

    def ids_by(self, erasure: Erasure) -> set[str]:
        stored = filter(None, map(self._redis.get, self._keys_of(erasure.authors)))
        return {post.id for each in stored for post in Account.unpack(each).posts}

    def hashes_of(self, erasure: Erasure) -> set[str]:
        terms = {*map(id_term, erasure.ids)}
        stored = filter(None, map(self._redis.get, self._holding(terms)))
        return held_hashes(p.text for each in stored for p in Account.unpack(each).remove(terms))

    def erase(self, erasure: Erasure) -> Erased:
        terms, count = {*map(id_term, erasure.ids), *map(text_term, erasure.hashes)}, 0
        for key in self._holding(terms):
            while stored := self._redis.get(key):
                account = Account.unpack(stored)
                gone = account.remove(terms)
                if self._replace([key], [stored[:STAMP], account.pack()]):
                    count += len(gone)
                    break
        for key in self._keys_of(erasure.authors):
            self._redis.unlink(key)
            self._redis.zrem(*key.rsplit(":", 1))
        return Erased(count)

    def _prefixes(self) -> list[str]:
        return [each.decode() for each in self._redis.smembers(PREFIXES)]

    def _keys_of(self, authors: Iterable[str]) -> list[str]:
        return [_key(prefix, _name(each)) for each in authors for prefix in self._prefixes()]

    def _holding(self, terms: set[bytes]) -> Iterator[str]:
        wanted = np.frombuffer(b"".join(terms), f"<u{TERM}")
        for prefix in self._prefixes() if terms else ():
            cursor = None
            while cursor != b"0":
                cursor, names, found = self._scan([_key(prefix)], [cursor or 0])
                hits = np.isin(np.frombuffer(b"".join(found), wanted.dtype), wanted)
                owners = np.arange(len(names)).repeat([len(each) // TERM for each in found])
                yield from (_key(prefix, names[n].decode()) for n in np.unique(owners[hits]))


def half_life(settings: Settings) -> float:
    """In seconds. An account's next post drops older ones, and a silent account goes whole."""
    return settings.account_days * 86400 / 2


@lru_cache(maxsize=2048)  # a batch's accounts are loaded, and then saved
def _name(author: str) -> str:
    return text_id(author)[:24]


def _key(prefix: str, *name: str) -> str:
    return ":".join([PREFIXES, prefix, *name])
