"""Keeps the streams, with their indexes for erasing, within their age and their size."""

import logging
import math
import time
from contextlib import suppress
from typing import Any

from redis import ResponseError

from holue.erasure.index import Index
from holue.settings import Settings

log = logging.getLogger(__name__)

SHARE = 0.5  # of Redis's maxmemory, at most: galleries and the review queue need the rest
SAMPLES = 100  # nodes of a stream, from which Redis estimates its size
HOUR = 3600
# In a group's name. A webhook's receiver may be gone for good, and looking for edited posts needs
# room in Redis itself, so trimming waits for neither.
UNAWAITED = b".webhook.", b".versions."


def index_of(redis: Any, stream: str) -> Index:
    return Index(redis, f"stream:{stream}", HOUR)


def milliseconds(id_: bytes) -> int:
    return int(id_.partition(b"-")[0])


def awaited_groups(redis: Any, stream: str) -> list[dict[str, Any]]:
    """The consumer groups that must finish an entry before it is deleted."""
    groups = redis.xinfo_groups(stream)
    return [group for group in groups if not any(each in group["name"] for each in UNAWAITED)]


def trim(redis: Any, settings: Settings) -> None:
    """The oldest entries go first, but none that a consumer group has yet to finish."""
    streams = [name for name in settings.topics if redis.type(name) == b"stream"]
    for stream in streams:
        _drop_before(redis, stream, time.time() - settings.stream_retention_hours * HOUR)
    with suppress(ResponseError):  # a managed server may not tell sizes
        _shrink(redis, settings, streams)


def _shrink(redis: Any, settings: Settings, streams: list[str]) -> None:
    """An hour at a time. A reader without a group still has the last hour to read in."""

    def size() -> int:
        own = (redis.memory_usage(name, SAMPLES) or 0 for name in streams)
        return sum(own) + sum(index_of(redis, name).size() for name in streams)

    allowed = SHARE * redis.info("memory").get("maxmemory", 0) or math.inf
    if size() <= (most := min(allowed, settings.stream_megabytes * 1e6)):
        return
    # Dead letters and review records wait for someone who may have no group yet.
    waiting = settings.topics.dead, settings.topics.review
    spare = [name for name in streams if name not in waiting or redis.xinfo_groups(name)]
    now, dropped = time.time(), 0
    first = min((_first(redis, name) for name in spare), default=now)
    for hours in range(
        int(min(now - first, settings.stream_retention_hours * HOUR) // HOUR), 0, -1
    ):
        if count := sum(_drop_before(redis, name, now - hours * HOUR) for name in spare):
            dropped += count
            if size() <= most:
                break
    if dropped:
        log.warning(
            "the streams passed %.0f MB; dropped their oldest %d entries", most / 1e6, dropped
        )


def _drop_before(redis: Any, stream: str, oldest: float) -> int:
    marks = [max(round(oldest * 1000), 0)]
    for group in awaited_groups(redis, stream):
        first = redis.xpending(stream, group["name"])["min"]
        marks.append(milliseconds(first or group["last-delivered-id"]))
    count = redis.xtrim(stream, minid=min(marks), approximate=False)
    index_of(redis, stream).drop_before(_first(redis, stream))
    return count


def _first(redis: Any, stream: str) -> float:
    """The time of its oldest entry, or now."""
    found = redis.xrange(stream, count=1)
    return milliseconds(found[0][0]) / 1000 if found else time.time()
