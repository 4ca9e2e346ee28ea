"""Revised decisions wait here until the decisions topic has them, so no crash can lose one."""

import json
from collections.abc import Callable

from holue.messages import Decision
from holue.review.storage.keys import Keys
from holue.transport.contract import Headers

BATCH = 1000
RELAY_SECONDS = 5  # for which one copy of the service has it to itself; a repeat does no harm
Unsent = tuple[bytes | None, Decision, Headers]  # with the item's key and its trace headers


class Outbox:
    def __init__(self, keys: Keys) -> None:
        self._redis, self._stream, self._turn = keys.redis, keys("outbox"), keys("relaying")

    def size(self) -> int:
        return self._redis.xlen(self._stream)

    def relay(self, publish: Callable[[list[Unsent]], object]) -> None:
        """The oldest batch leaves the outbox only if `publish` returns."""
        if not self.size() or not self._redis.set(self._turn, 1, nx=True, ex=RELAY_SECONDS):
            return
        if entries := self._redis.xrange(self._stream, count=BATCH):
            publish([_unsent(fields) for _, fields in entries])
            self._redis.xdel(self._stream, *(id_ for id_, _ in entries))
        self._redis.delete(self._turn)


def _unsent(fields: dict[bytes, bytes]) -> Unsent:
    trace = [(name, value.encode("latin-1")) for name, value in json.loads(fields[b"trace"])]
    return fields.get(b"key"), Decision.model_validate_json(fields[b"value"]), trace
