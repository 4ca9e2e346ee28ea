"""Who did what: verdicts, undos, appeals, expiries and erasures. It holds no text."""

import json
from datetime import UTC, datetime
from typing import Any

from holue.messages import Decision
from holue.review.storage.keys import Keys
from holue_gallery.storage.full import even_if_full


class Log:
    def __init__(self, keys: Keys) -> None:
        self._keys, self._redis, self._stream = keys, keys.redis, keys("log")

    def entry(self, event: str, by: str | None, decision: Decision) -> str:
        """For queue.lua, which writes it in one step with the change."""
        return self._entry(
            event,
            by,
            **decision.model_dump(include={"decision_id", "id", "revision", "action"}),
            labels={match.gallery: match.label for match in decision.matches},
            snapshots={match.gallery: match.version for match in decision.matches},
        )

    def write(self, event: str, by: str | None, **facts: Any) -> None:
        entry = self._entry(event, by, **facts)
        even_if_full(self._redis, "XADD", self._stream, "*", "entry", entry)

    def read(self, before: str | None, most: int) -> dict[str, Any]:
        """By their positions, newest first."""
        found = self._redis.xrevrange(self._stream, f"({before}" if before else "+", count=most)
        return {position.decode(): json.loads(fields[b"entry"]) for position, fields in found}

    def read_after(self, position: str | None, most: int) -> dict[str, Any]:
        """By their positions, oldest first."""
        found = self._redis.xrange(self._stream, f"({position}" if position else "-", count=most)
        return {position.decode(): json.loads(fields[b"entry"]) for position, fields in found}

    def trim(self) -> None:
        oldest = self._keys.clock() - self._keys.settings.log_days * 86400
        self._redis.xtrim(self._stream, minid=max(round(oldest * 1000), 0))

    def _entry(self, event: str, by: str | None, **facts: Any) -> str:
        at = datetime.fromtimestamp(self._keys.clock(), UTC).isoformat()
        return json.dumps({"at": at, "event": event, "by": by, **facts})
