"""The way to Redis: the user's, or an embedded one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redis import Redis

from holue.redis.client import open_client
from holue.redis.embedded import embedded_redis


@contextmanager
def connect(url: str | None, home: Path) -> Iterator[Redis]:
    with embedded_redis(home) if url is None else open_client(url) as client:
        yield client
