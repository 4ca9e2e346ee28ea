"""Erases what waves hold of a post."""

from collections.abc import Iterator
from typing import Any

from holue.erasure.contract import Erased, Erasure
from holue.settings import Settings
from holue.waves.store import PREFIXES, WaveStore


class WaveTexts:
    """The waves of every topic prefix, as a `TextStore`. They are limited, and need no index."""

    place = "waves"

    def __init__(self, redis: Any, settings: Settings) -> None:
        self._redis, self._settings = redis, settings

    def ids_by(self, erasure: Erasure) -> set[str]:
        return {id_ for store in self._stores() for id_ in store.ids_by(erasure.authors)}

    def hashes_of(self, erasure: Erasure) -> set[str]:
        return {each for store in self._stores() for each in store.hashes_of(erasure.ids)}

    def erase(self, erasure: Erasure) -> Erased:
        return Erased(sum(store.erase(erasure) for store in self._stores()))

    def _stores(self) -> Iterator[WaveStore]:
        for prefix in self._redis.smembers(PREFIXES):
            settings = self._settings.model_copy(update={"topic_prefix": prefix.decode()})
            yield WaveStore(self._redis, settings)
