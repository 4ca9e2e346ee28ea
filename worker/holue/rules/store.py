"""The versions of the rules, in Redis. docs/architecture.md lists the keys."""

import zlib
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from redis import Redis

from holue.rules.definitions import Definitions
from holue_gallery.errors import Conflict, HolueError, Missing

FORMAT = 2  # 1 had no source, and its rules no wording for statements
HISTORY = 30
HEAD, VERSIONS = "holue:rules:head", "holue:rules:versions"
# The head is `VERSION TIME`, so that a restored backup with the same number is told apart.
PUBLISH = """#!lua
local version = tonumber(string.match(redis.call('GET', KEYS[1]) or '0', '%d+')) + 1
if ARGV[4] and ARGV[4] + 1 ~= version then return 0 end
redis.call('HSET', KEYS[2], version, ARGV[1])
redis.call('HDEL', KEYS[2], version - ARGV[3])
redis.call('SET', KEYS[1], version .. ' ' .. ARGV[2])
return version
"""


class StoredRules(BaseModel):
    format: int = FORMAT
    at: datetime
    definitions: Definitions
    source: str | None = None  # the TOML that was typed, which may lack some of the lists


class _Format(BaseModel):
    format: int


class RuleStore:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    def head(self) -> tuple[int, bytes]:
        """The latest version, which is 0 before any, and a mark that no other has."""
        mark = self._redis.get(HEAD) or b"0"
        return int(mark.split()[0]), mark

    def load(self, version: int) -> StoredRules:
        packed = self._redis.hget(VERSIONS, version)
        if packed is None:
            raise Missing(f"the rules have no version {version}; the last {HISTORY} are kept")
        try:
            stored = zlib.decompress(packed)
            found = _Format.model_validate_json(stored).format
            if found <= FORMAT:
                return StoredRules.model_validate_json(stored)
        except (zlib.error, ValueError) as error:
            raise HolueError(
                f"version {version} of the rules is damaged; apply them again"
            ) from error
        raise HolueError(f"the rules are in format {found}, and this holue reads up to {FORMAT}")

    def publish(
        self, definitions: Definitions, seen_version: int | None = None, source: str | None = None
    ) -> int:
        stored = StoredRules(at=datetime.now(UTC), definitions=definitions, source=source)
        packed = zlib.compress(stored.model_dump_json().encode(), 3)
        given = [packed, stored.at.isoformat(), HISTORY, *{seen_version} - {None}]
        version = self._redis.eval(PUBLISH, 2, HEAD, VERSIONS, *given)
        if not version:
            raise Conflict("the rules have changed since you looked at them; look at them again")
        return version
