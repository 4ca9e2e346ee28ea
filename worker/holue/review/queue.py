"""The review queue's storage. Several services can share it: queue.lua makes each change atomic."""

import json
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel
from redis import Redis

from holue.messages import Decision
from holue.settings import Settings
from holue.stream.transport import Headers
from holue_gallery.errors import HolueError

FORMAT = 1
HISTORY_SECONDS = 30 * 86400  # for which a decided item is known, without its text
SKIP_SECONDS = 3600
UNDO_SECONDS = 3600
LARGEST_GROUP = 50

Kind = Literal["review", "audit", "appeal"]


class Content(BaseModel):
    """What users wrote. It is stored apart, and expires."""

    id: str
    texts: list[str]
    truncated: bool = False
    note: str | None = None  # of an appeal


class Arrival(NamedTuple):
    kind: Kind
    decision: Decision
    content: Content | None
    text_ids: list[str]
    priority: float  # lower goes first
    since: float  # from when its deadline and its text's life are counted
    key: bytes | None = None
    trace: Headers = ()
    family: str | None = None  # of near-copies
    log: str | None = None


@dataclass(frozen=True)
class Entry:
    """An item that the queue knows."""

    id: str
    status: Literal["pending", "reviewed", "expired", "dropped"]
    kind: Kind
    revision: int  # the last published
    audited: bool  # a random sample, so it says something of error rates
    by: str | None
    barred: str | None  # whose verdict was appealed
    deadline: float
    decision: Decision | None  # as it was when it was queued
    content: Content | None


class Depth(NamedTuple):
    items: int
    oldest_seconds: int


class Queue:
    def __init__(
        self, redis: Redis, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self.redis: Any = redis
        self.settings, self.clock = settings, clock
        self._script = redis.register_script(
            files("holue.review").joinpath("queue.lua").read_text()
        )
        self._deadline = settings.review_deadline_hours * 3600
        self.retention = max(round(settings.text_retention_hours * 3600), 1)

    def key(self, *parts: str) -> str:
        return f"holue:review:{self.settings.topic_prefix}:{':'.join(parts)}"

    def check_format(self) -> None:
        self.redis.setnx(self.key("format"), FORMAT)
        if (found := int(self.redis.get(self.key("format")))) > FORMAT:
            raise HolueError(f"the review queue has the newer format {found}; upgrade holue")

    def enqueue(self, arrivals: Sequence[Arrival]) -> int:
        """How many were new. An item that was decided comes back only by appeal."""
        pipeline, now = self.redis.pipeline(transaction=False), self.clock()
        for each in arrivals:
            life = round(each.since + self.retention - now)
            self.run(
                "enqueue",
                *([] if each.key is None else [each.key]),
                client=pipeline,
                id=each.decision.decision_id,
                item=each.decision.id,
                kind=each.kind,
                revision=str(each.decision.revision),
                record=each.decision.model_dump_json(),
                text=each.content.model_dump_json() if each.content and life > 0 else None,
                text_seconds=life,
                text_ids=" ".join(each.text_ids),
                trace=json.dumps([(name, value.decode("latin-1")) for name, value in each.trace]),
                priority=each.priority,
                deadline=each.since + self._deadline if each.content else 0,
                family=each.family,
                group=uuid.uuid4().hex[:16],
                largest=LARGEST_GROUP,
                log=each.log,
            )
        return sum(pipeline.execute())

    def lease(self, user: str) -> list[str]:
        """The ids of a group that is now this user's alone: the one they hold, or the next."""
        return [each.decode() for each in self.run("next", user=user)]

    def skip(self, user: str, id_: str) -> bool:
        return bool(self.run("skip", user=user, id=id_, seconds=SKIP_SECONDS))

    def entries(self, ids: Sequence[str]) -> list[Entry]:
        """Those that are known."""
        pipeline = self.redis.pipeline()
        for id_ in ids:
            pipeline.hgetall(self.key("item", id_))
            pipeline.mget(self.key("record", id_), self.key("text", id_))
        found = pipeline.execute()
        rows = zip(ids, found[::2], found[1::2], strict=True)
        return [_entry(id_, fields, *values) for id_, fields, values in rows if fields]

    def overdue(self, most: int) -> list[str]:
        due = self.redis.zrangebyscore(self.key("deadlines"), "-inf", self.clock(), 0, most)
        return [each.decode() for each in due]

    def depth(self) -> Depth:
        deadlines = self.key("deadlines")
        count, first = (
            self.redis.pipeline()
            .zcard(deadlines)
            .zrange(deadlines, 0, 0, withscores=True)
            .execute()
        )
        since = first[0][1] - self._deadline if first and first[0][1] else self.clock()
        return Depth(count, max(round(self.clock() - since), 0))

    def run(self, operation: str, *more: bytes, client: Any = None, **arguments: Any) -> Any:
        arguments = {name: value for name, value in arguments.items() if value is not None} | {
            "now": self.clock(),
            "lease": self.settings.lease_seconds,
            "retention": self.retention,
            "history": max(HISTORY_SECONDS, self.retention),
            "undo": UNDO_SECONDS,
        }
        return self._script([], [self.key(), operation, json.dumps(arguments), *more], client)


def _entry(id_: str, stored: dict[bytes, bytes], record: bytes | None, text: bytes | None) -> Entry:
    fields: dict[str, Any] = {k.decode(): v.decode() for k, v in stored.items() if k != b"key"}
    return Entry(
        id=id_,
        status=fields["status"],
        kind=fields["kind"],
        revision=int(fields["revision"]),
        audited=fields["audited"] == "1",
        by=fields.get("by"),
        barred=fields["barred"] or None,
        deadline=float(fields["deadline"]),
        decision=Decision.model_validate_json(record) if record else None,
        content=Content.model_validate_json(text) if text else None,
    )
