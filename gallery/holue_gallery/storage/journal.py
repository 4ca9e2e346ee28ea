"""Admins' edits of a gallery, kept apart from its snapshots so that they outlast them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from typing import Any

from more_itertools import chunked, flatten
from pydantic import BaseModel

from holue_gallery.difference import Difference
from holue_gallery.storage.manifest import Manifest

UNDOABLE = timedelta(days=30)
AT_ONCE = 256  # members of a sorted set, in one command


class Step(BaseModel):
    """An edit by an admin, which changed the contents or took back other edits."""

    version: int
    at: datetime
    note: str
    fingerprint: str | None  # of the encoder, whose packaged texts the gallery then had
    undoes: list[int] = []  # versions

    @classmethod
    def of(cls, manifest: Manifest, undoes: Sequence[int] = ()) -> Step:
        fields = manifest.model_dump(include={"version", "at", "note", "fingerprint"})
        return cls(**fields, undoes=list(undoes))


class Journal:
    """Holds each step with its difference, and knows which removed texts an undo would need."""

    def __init__(self, redis: Any, key: Callable[[str], str]) -> None:
        self._redis = redis
        self._steps, self._differences, self._held = key("steps"), key("differences"), key("held")

    def steps(self, after: int = 0) -> list[Step]:
        """Those that are later than a version, newest first."""
        stored = self._redis.zrevrangebyscore(self._steps, "+inf", f"({after}")
        return [Step.model_validate_json(each) for each in stored]

    def difference(self, version: int) -> Difference | None:
        stored = self._redis.hget(self._differences, version)
        return None if stored is None else Difference.model_validate_json(zlib.decompress(stored))

    def held(self) -> list[str]:
        """The ids of the texts that its steps have removed."""
        return [key.decode() for key, _ in self._redis.zscan_iter(self._held, count=AT_ONCE)]

    def unneeded(self, ids: Collection[str]) -> list[str]:
        """Those of these texts that no undo would bring back."""
        scores = flatten(self._redis.zmscore(self._held, some) for some in chunked(ids, AT_ONCE))
        return [key for key, score in zip(ids, scores, strict=True) if score is None]

    def record(self, transaction: Any, step: Step, difference: Difference | None) -> None:
        """Queue a step. One with no difference is listed, and fails when it is undone."""
        transaction.zremrangebyscore(self._steps, step.version, step.version)
        transaction.zadd(self._steps, {step.model_dump_json(): step.version})
        if difference is None:
            return
        packed = zlib.compress(difference.model_dump_json().encode(), level=1)
        transaction.hset(self._differences, step.version, packed)
        for some in chunked(difference.removed, AT_ONCE):
            transaction.zadd(self._held, dict.fromkeys(some, step.version), gt=True)

    def prune(self, transaction: Any, up_to: int) -> list[str]:
        """Queue the deletion of the steps up to a version that are too old to be undone.

        Returns the ids of the texts that only they held.
        """
        limit = datetime.now(UTC) - UNDOABLE
        old = takewhile(lambda step: step.at < limit and step.version <= up_to, self._oldest())
        versions = [step.version for step in old]
        if not versions:
            return []
        released = self._redis.zrangebyscore(self._held, "-inf", versions[-1])
        transaction.zremrangebyscore(self._held, "-inf", versions[-1])
        transaction.zremrangebyscore(self._steps, "-inf", versions[-1])
        transaction.hdel(self._differences, *versions)
        return [key.decode() for key in released]

    def _oldest(self) -> Iterator[Step]:
        """Oldest first, and one at a time: a publication seldom needs more than the first."""
        for rank in count():
            stored = self._redis.zrange(self._steps, rank, rank)
            if not stored:
                return
            yield Step.model_validate_json(stored[0])
