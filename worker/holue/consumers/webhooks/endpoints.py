"""The webhooks that admins have set, in Redis."""

import base64
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
from pydantic import BaseModel
from redis import Redis, ResponseError

from holue.consumers.webhooks.retries import Retries
from holue.settings import Settings
from holue_gallery.errors import Conflict, HolueError, Missing

FORMAT = 2  # 1 had no old secrets, and could not be disabled
MAX_ENDPOINTS = 16


class Endpoint(BaseModel, frozen=True):
    format: int = FORMAT
    name: str
    url: str
    secret: str  # in the clear, since deliveries are signed with it
    since: int  # in milliseconds: earlier decisions are not delivered
    old_secrets: tuple[tuple[str, float], ...] = ()  # each with the time until which it signs too
    disabled: bool = False

    def secrets_at(self, now: float) -> list[str]:
        return [self.secret, *(secret for secret, until in self.old_secrets if now < until)]

    def reading(self, settings: Settings) -> Settings:
        return settings.in_group(f"webhook.{self.name}")


class Endpoints:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis: Any = redis
        self._settings, self._key = settings, f"holue:webhooks:{settings.topic_prefix}"

    def all(self) -> list[Endpoint]:
        return sorted(map(_parsed, self._redis.hvals(self._key)), key=lambda each: each.name)

    def add(self, name: str, url: str) -> Endpoint:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            raise HolueError("a webhook's name is 1 to 64 letters, digits, dashes or _")
        if self._redis.hlen(self._key) >= MAX_ENDPOINTS:
            raise HolueError(f"there can be at most {MAX_ENDPOINTS} webhooks")
        endpoint = Endpoint(
            name=name, url=_checked(url), secret=_new_secret(), since=int(time.time() * 1000)
        )
        if not self._redis.hsetnx(self._key, name, endpoint.model_dump_json()):
            raise Conflict(
                f"the webhook {name} already exists; `holue webhook move` changes its address"
            )
        return endpoint

    def move(self, name: str, url: str) -> None:
        """It keeps its secret and what is yet to be delivered, and is enabled."""
        self._change(name, lambda _: {"url": _checked(url), "disabled": False})

    def rotate(self, name: str, overlap_seconds: float) -> str:
        """Gives a new secret. The earlier ones sign too, for so long at most."""
        secret, now = _new_secret(), time.time()
        end = now + overlap_seconds

        def rotated(old: Endpoint) -> dict[str, Any]:
            earlier = [(old.secret, end), *old.old_secrets]
            kept = tuple((each, min(until, end)) for each, until in earlier if until > now)
            return {"secret": secret, "old_secrets": kept}

        self._change(name, rotated)
        return secret

    def enable(self, name: str) -> None:
        self._change(name, lambda _: {"disabled": False})

    def disable(self, gone: Endpoint) -> None:
        """Unless it has moved meanwhile."""
        self._change(gone.name, lambda now: {"disabled": True} if now.url == gone.url else {})

    def retries(self, name: str) -> Retries:
        return Retries(self._redis, self._settings.topic_prefix, name)

    def remove(self, name: str) -> None:
        endpoint = self._find(name)
        self._redis.hdel(self._key, name)
        self.release(endpoint)

    def release(self, endpoint: Endpoint) -> None:
        """Deletes what Redis holds of its progress."""
        self.retries(endpoint.name).clear()
        group = endpoint.reading(self._settings).group_of("decisions")
        with suppress(ResponseError):  # there is no such stream
            self._redis.xgroup_destroy(self._settings.topics.decisions, group)

    def _find(self, name: str) -> Endpoint:
        if (stored := self._redis.hget(self._key, name)) is None:
            raise Missing(f"there is no webhook {name}")
        return _parsed(stored)

    def _change(self, name: str, changes: Callable[[Endpoint], dict[str, Any]]) -> None:
        """A courier and an admin may change it at the same time, and neither undoes the other."""

        def write(pipeline: Any) -> None:
            old = self._find(name)
            new = old.model_copy(update=changes(old) | {"format": FORMAT})
            pipeline.multi()
            pipeline.hset(self._key, name, new.model_dump_json())

        self._redis.transaction(write, self._key)


def _parsed(stored: bytes) -> Endpoint:
    endpoint = Endpoint.model_validate_json(stored)
    if endpoint.format > FORMAT:
        raise HolueError("a webhook is stored in a newer format; upgrade holue")
    return endpoint


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def _checked(url: str) -> str:
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 65536:
            return url
    raise HolueError("a webhook's address is a URL that begins with https:// or http://")
