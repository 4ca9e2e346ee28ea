"""The verdicts that galleries have yet to learn from, and why a gallery's are being held."""

import json
from collections import Counter
from typing import Any, NamedTuple

from pydantic import BaseModel

from holue.review.storage.keys import Keys


class LearningStatus(BaseModel):
    waiting: int
    held_because: list[str]  # the harms that learning them would do


class Lesson(NamedTuple):
    id: str
    said: dict[str, Any]  # `at`, and the `label` unless the verdict was undone


class PendingLessons:
    def __init__(self, keys: Keys) -> None:
        self._key, self._redis = keys, keys.redis

    def by_gallery(self) -> dict[str, LearningStatus]:
        counts = Counter(f.partition(b"/")[0] for f in self._redis.hkeys(self._key("lessons")))
        held = self._redis.hgetall(self._key("harms"))
        return {
            name.decode(): LearningStatus(
                waiting=count, held_because=json.loads(held.get(name, "[]"))
            )
            for name, count in counts.items()
        }

    def of(self, gallery: str) -> list[Lesson]:
        """Oldest first."""
        found = dict(self._redis.hscan_iter(self._key("lessons"), f"{gallery}/*", 1000))
        lessons = (Lesson(f.decode().partition("/")[2], json.loads(v)) for f, v in found.items())
        return sorted(lessons, key=lambda lesson: lesson.said["at"])

    def hold(self, gallery: str, harms: list[str]) -> None:
        self._redis.hset(self._key("harms"), gallery, json.dumps(harms))

    def forget(self, gallery: str, lessons: list[Lesson]) -> None:
        """Those that a later verdict has changed meanwhile stay."""
        self._key.run("learned", lessons={f"{gallery}/{id_}": json.dumps(x) for id_, x in lessons})
        self._redis.hdel(self._key("harms"), gallery)
