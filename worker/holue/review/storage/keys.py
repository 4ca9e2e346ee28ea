"""The queue's keys, which docs/architecture.md lists, and the script that changes them."""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from redis import Redis

from holue.settings import Settings

HISTORY_SECONDS = 30 * 86400  # for which a decided item is known, without its text
UNDO_SECONDS = 3600


class Keys:
    def __init__(self, redis: Redis, settings: Settings, clock: Callable[[], float]) -> None:
        self.redis: Any = redis
        self.settings, self.clock = settings, clock
        self.retention = max(round(settings.text_retention_hours * 3600), 1)
        self._script = redis.register_script(files(__package__).joinpath("queue.lua").read_text())

    def __call__(self, *parts: str) -> str:
        return f"holue:review:{self.settings.topic_prefix}:{':'.join(parts)}"

    def run(self, operation: str, *more: bytes, client: Any = None, **arguments: Any) -> Any:
        arguments = {name: value for name, value in arguments.items() if value is not None} | {
            "now": self.clock(),
            "lease": self.settings.lease_seconds,
            "retention": self.retention,
            "history": max(HISTORY_SECONDS, self.retention),
            "undo": UNDO_SECONDS,
        }
        return self._script([], [self(), operation, json.dumps(arguments), *more], client)
