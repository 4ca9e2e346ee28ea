"""Revised decisions wait here until the decisions topic has them, so no crash can lose one."""

import json
from collections.abc import Callable

from holue.messages import Decision
from holue.review.items import AT_ONCE
from holue.review.storage.keys import Keys
from holue.transport.contract import Headers

BATCHES = 30  # in one call
RELAY_SECONDS = 5  # for which one copy of the service has it to itself; a repeat does no harm
Unsent = tuple[bytes | None, Decision, Headers]  # with the item's key and its trace headers


class Outbox:
    def __init__(self, keys: Keys) -> None:
        self._key, self._redis, self._stream = keys, keys.redis, keys("outbox")

    def size(self) -> int:
        return self._redis.xlen(self._stream)

    def relay(self, publish: Callable[[list[Unsent]], object]) -> None:
        """Oldest first. A batch leaves the outbox only if `publish` returns."""
        turn = self._key.turn("relaying", RELAY_SECONDS)
        for _ in range(BATCHES):
            entries = self._redis.xrange(self._stream, count=AT_ONCE)
            # Taking the turn is a write, so it also waits until the replicas have these entries.
            if not (entries and turn.take()):
                return
            publish([_unsent(fields) for _, fields in entries])
            self._redis.xdel(self._stream, *(id_ for id_, _ in entries))
            turn.give_up()


def _unsent(fields: dict[bytes, bytes]) -> Unsent:
    trace = [(name, value.encode("latin-1")) for name, value in json.loads(fields[b"trace"])]
    return fields.get(b"key"), Decision.model_validate_json(fields[b"value"]), trace
