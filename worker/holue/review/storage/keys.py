"""The queue's keys, which docs/architecture.md lists, and the script that changes them."""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from redis import Redis

from holue.redis.turn import Turn
from holue.settings import Settings

HISTORY_SECONDS = 30 * 86400  # for which a decided item is known, without its text
UNDO_SECONDS = 3600


class Keys:
    def __init__(self, redis: Redis, settings: Settings, clock: Callable[[], float]) -> None:
        self.redis: Any = redis
        self.settings, self.clock = settings, clock
        self.retention = max(round(settings.text_retention_hours * 3600), 1)
        self.history = max(HISTORY_SECONDS, self.retention)
        self.longest = self.history + self.retention  # for which anything of an item is kept
        self.most_bytes = round(settings.queue_megabytes * 1e6)
        source = files(__package__).joinpath("queue.lua").read_text()
        # A full Redis takes no more items, and lets those that it has be closed.
        self._add = redis.register_script(f"#!lua\n{source}")
        self._change = redis.register_script(f"#!lua flags=allow-oom\n{source}")

    def __call__(self, *parts: str) -> str:
        return f"holue:review:{self.settings.topic_prefix}:{':'.join(parts)}"

    def turn(self, job: str, seconds: float) -> Turn:
        """Taken and then left, it comes once in so long among all copies of the service."""
        return Turn(self.redis, self(job), seconds)

    def run(self, operation: str, *more: bytes, client: Any = None, **arguments: Any) -> Any:
        arguments = {name: value for name, value in arguments.items() if value is not None} | {
            "now": self.clock(),
            "lease": self.settings.lease_seconds,
            "retention": self.retention,
            "history": self.history,
            "most_bytes": self.most_bytes,
            "undo": UNDO_SECONDS,
        }
        script = self._add if operation in ("enqueue", "nothing") else self._change
        return script([], [self(), operation, json.dumps(arguments), *more], client)
