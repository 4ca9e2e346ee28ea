"""The galleries of one Redis, by their names."""

import re
import uuid
from collections.abc import Collection, Sequence
from typing import Any

from more_itertools import chunked
from redis import Redis

from holue_gallery.contents import Contents
from holue_gallery.errors import Conflict, HolueError, Missing
from holue_gallery.policy import Policy
from holue_gallery.storage.full import even_if_full
from holue_gallery.storage.gallery import (
    DELETED,
    ERASED,
    FIELDS,
    NAMES,
    Draft,
    Gallery,
    erased_among,
)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise HolueError("a gallery's name is 1 to 64 letters, digits, dots, dashes or _")
    return name


class Store:
    def __init__(self, redis: Redis) -> None:
        self.redis: Any = redis

    def names(self) -> list[str]:
        return sorted(name.decode() for name in self.redis.hkeys(NAMES))

    def create(self, name: str, policy: Policy) -> Gallery:
        gallery = Gallery(self.redis, check_name(name), uuid.uuid4().hex)
        while not self.redis.hexists(NAMES, name):  # creating another gallery also fails a try
            if gallery.publish(None, Draft(Contents(policy), {}, "create")):
                return gallery
        raise Conflict(f"the gallery {name} already exists")

    def was_deleted(self, uuid: str) -> bool:
        """Whether an admin has deleted that gallery lately, as against Redis having lost it."""
        return bool(self.redis.exists(DELETED + uuid))

    def refuse(self, ids: Collection[str]) -> None:
        """No gallery may hold these texts again."""
        for some in chunked(ids, FIELDS):
            even_if_full(self.redis, "SADD", ERASED, *some)

    def erased(self, ids: Sequence[str]) -> set[str]:
        return erased_among(self.redis, ids)

    def open(self, name: str) -> Gallery:
        if (found := self.redis.hget(NAMES, name)) is None:
            raise Missing(f"there is no gallery {name}; `holue gallery create {name}` makes it")
        return Gallery(self.redis, name, found.decode())
