"""The review queue. Several services can share it, since queue.lua makes each change atomic."""

import json
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from more_itertools import chunked
from redis import Redis

from holue.files.examples import tidy
from holue.messages import Decision, ReviewRecord
from holue.review.items import (
    AT_ONCE,
    Delivery,
    Ending,
    QueueChange,
    QueuedContent,
    QueuedItem,
    ReviewKind,
    head_start,
)
from holue.review.questions import question
from holue.review.storage.keys import Keys
from holue.review.storage.lessons import PendingLessons
from holue.review.storage.log import Log
from holue.review.storage.near_copies import find_near_copies
from holue.review.storage.outbox import Outbox
from holue.review.storage.queued_texts import TextKeys
from holue.review.storage.samples import Samples
from holue.review.storage.versions import Versions
from holue.settings import Settings
from holue.text.limits import MAX_TEXTS
from holue_gallery.contents import text_id
from holue_gallery.errors import HolueError
from holue_gallery.storage.full import even_if_full

FORMAT = 1
SKIP_SECONDS = 3600
LARGEST_CASE, CASE_BYTES = 50, 1_000_000
LARGEST_ITEM = 1_000_000  # bytes, about: what a topic takes


class Depth(NamedTuple):
    items: int
    oldest_seconds: int


class Queue:
    def __init__(
        self, redis: Redis, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self._key = keys = Keys(redis, settings, clock)
        self._redis, self._settings, self.clock = keys.redis, settings, clock
        self._deadline = settings.review_deadline_hours * 3600
        self.outbox, self.log, self.lessons = Outbox(keys), Log(keys), PendingLessons(keys)
        self.texts, self.versions = TextKeys(keys), Versions(keys)
        self.samples = Samples(keys, self.texts)
        self.turn = keys.turn

    def check_format(self) -> None:
        even_if_full(self._redis, "SETNX", self._key("format"), FORMAT)
        found = int(self._redis.get(self._key("format")))
        if found > FORMAT:
            raise HolueError(f"the review queue has the newer format {found}; upgrade holue")

    def try_script(self) -> None:
        """Raises if Redis would not take an item. It changes nothing."""
        self._key.run("nothing")

    def enqueue(self, kind: ReviewKind, deliveries: Sequence[Delivery], by: str = "") -> int:
        """How many were new. An item that was decided comes back only as an appeal, logged if `by`.

        An erased item is queued without its text, and expires at once.
        """
        with self.texts.storing([each.record for each in deliveries]) as erased:
            return self._store(kind, deliveries, erased, by)

    def _store(
        self, kind: ReviewKind, deliveries: Sequence[Delivery], erased: list[bool], by: str
    ) -> int:
        records, now = [each.record for each in deliveries], self.clock()
        pipeline = self._redis.pipeline(transaction=False)
        whole = [
            record.text if kind == "review" and not (gone or record.truncated) else None
            for record, gone in zip(records, erased, strict=True)
        ]
        self.texts.index(records, queued=True)
        originals = find_near_copies(self._key, whole, self._settings.markup)
        for each, gone, original in zip(deliveries, erased, originals, strict=True):
            decision = self.texts.unquoted(each.record.decision())
            texts = [] if gone else each.record.all_texts
            since = now if kind == "appeal" else min(decision.decided_at.timestamp(), now)
            life = round(since + self._key.retention - now)
            self._key.run(
                "enqueue",
                *([] if each.key is None else [each.key]),
                client=pipeline,
                id=decision.decision_id,
                item=decision.id,
                kind=kind,
                revision=str(decision.revision),
                record=decision.model_dump_json(),
                text=each.content.model_dump_json() if life > 0 and not gone else None,
                text_seconds=life,
                text_ids=" ".join(text_id(tidy(text)) for text in texts[:MAX_TEXTS]),
                trace=json.dumps([(name, value.decode("latin-1")) for name, value in each.trace]),
                priority=since - head_start(decision, kind) * self._settings.ageing_minutes * 60,
                deadline=0 if gone else since + self._deadline,
                original=original,
                question=question(decision, whole=False),
                case=uuid.uuid4().hex[:16],
                largest=LARGEST_CASE,
                case_bytes=CASE_BYTES,
                log=self.log.entry("appeal", by, decision) if kind == "appeal" and by else None,
                by=each.decided_by,
            )
        return sum(pipeline.execute())

    def replace(self, decision: Decision) -> bool:
        """By a replay's. False if the item is not known, or has a later revision."""
        id_, revision = decision.decision_id, str(decision.revision)
        record = self.texts.unquoted(decision).model_dump_json()
        return bool(self._key.run("replace", id=id_, revision=revision, record=record))

    def supersede(self, ending: Ending) -> bool:
        """Publishes it, once. False if its item has changed."""
        return self._end("supersede", ending)

    def renew(self, renewal: QueueChange, of_repeat: Ending) -> bool:
        """Publishes both or neither. The item's later revisions have the repeat's `item_at`."""
        item_at = of_repeat.decision.item_at.isoformat()
        return self._end("renew", of_repeat, renewal=self._change(renewal), item_at=item_at)

    def _end(self, operation: str, ending: Ending, **more: Any) -> bool:
        decision, last_revision, key = ending
        if self.texts.erased(ReviewRecord(**dict(decision))):
            decision = decision.model_copy(update={"context": None})
        decision = self.texts.unquoted(decision)
        change = {
            "id": decision.decision_id,
            "was_revision": str(last_revision),
            "decision": decision.model_dump_json(),
            "revision": str(decision.revision),
            "log": self.log.entry("superseded", None, decision),
            "lessons": {},
        }
        return bool(
            self._key.run(operation, *([] if key is None else [key]), change=change, **more)
        )

    def lease(self, user: str) -> list[QueuedItem]:
        """A case that is now this user's alone: the one that they hold, or the next."""
        return self.items([each.decode() for each in self._key.run("next", user=user)])

    def skip(self, user: str, id_: str) -> bool:
        return bool(self._key.run("skip", user=user, id=id_, seconds=SKIP_SECONDS))

    def skipped(self, user: str) -> int:
        """How many of the cases that this user has skipped still wait."""
        return self._key.run("skipped", user=user)

    def unskip(self, user: str) -> None:
        self._redis.delete(self._key("skipped", user))

    def release(self, user: str) -> None:
        """Put back the case that this user holds."""
        self._key.run("release", user=user)

    def decide(self, user: str, verdicts: list[QueueChange]) -> Literal["done", "held", "changed"]:
        """All of them or none. `held` is by another moderator."""
        changes = [self._change(each, user) for each in verdicts]
        return self._key.run("close", user=user, changes=changes).decode()

    def overrule(self, user: str, verdict: QueueChange) -> bool:
        """Whoever holds the item, and with no undo. False if the item has changed."""
        changes = [self._change(verdict, user)]
        return self._key.run("close", user=user, changes=changes, regardless=True) == b"done"

    def expire(self, expiries: list[QueueChange], *, even_if_held: bool) -> int:
        """Each on its own. Gives how many were closed."""
        pipeline = self._redis.pipeline(transaction=False)
        for each in expiries:
            change = self._change(each) | {"status": "expired" if each.decision else "dropped"}
            self._key.run("close", client=pipeline, changes=[change], regardless=even_if_held)
        return pipeline.execute().count(b"done")

    def reopen(self, user: str, undos: list[QueueChange]) -> bool:
        changes, case = [self._change(each, user) for each in undos], uuid.uuid4().hex[:16]
        return self._key.run("reopen", user=user, case=case, changes=changes) == b"done"

    def item(self, id_: str) -> QueuedItem | None:
        return next(iter(self.items([id_])), None)

    def items(self, ids: Sequence[str]) -> list[QueuedItem]:
        """Those that are known."""
        pipeline = self._redis.pipeline(transaction=False)
        for id_ in ids:
            pipeline.hgetall(self._key("item", id_))
            pipeline.mget(self._key("record", id_), self._key("text", id_))
        found = pipeline.execute()
        rows = zip(ids, found[::2], found[1::2], strict=True)
        return [_item(id_, fields, *values) for id_, fields, values in rows if fields]

    def last_decided(self, user: str) -> list[str]:
        """The ids of this user's last verdict, for as long as it can be undone."""
        return json.loads(self._redis.get(self._key("last", user)) or "[]")

    def has_just_undone(self, user: str) -> bool:
        return bool(self._redis.exists(self._key("undone", user)))

    def standing(self, id_: str) -> Decision | None:
        """The last revision that the queue published."""
        stored = self._redis.get(self._key("standing", id_))
        return Decision.model_validate_json(stored) if stored else None

    def batches(self, ids: Iterable[str]) -> Iterator[list[QueuedItem]]:
        return map(self.items, chunked(ids, AT_ONCE))

    def overdue(self, most: int) -> list[str]:
        due = self._redis.zrangebyscore(self._key("deadlines"), "-inf", self.clock(), 0, most)
        return [each.decode() for each in due]

    def prolong(self, appeal: QueuedItem) -> None:
        """Gives it a new deadline. Erasures and edits of its post go on finding it."""
        records = [appeal.record] if appeal.record else []
        self.texts.index(records, queued=True)
        self.versions.note(records, waiting=True)
        since, deadline = appeal.deadline - self._deadline, self.clock() + self._deadline
        self._key.run("prolong", id=appeal.id, since=since, deadline=deadline)

    def room(self) -> int:
        """For how many more items, however large they are."""
        free = self._key.most_bytes - int(self._redis.hget(self._key("bytes"), "pending") or 0)
        return min(self._settings.queue_cap - self.depth().items, math.ceil(free / LARGEST_ITEM))

    def depth(self) -> Depth:
        pipeline = self._redis.pipeline(transaction=False).zcard(self._key("deadlines"))
        for name in "deadlines", "appeals":
            pipeline.zrange(self._key(name), 0, 0, withscores=True)
        count, deadlines, appeals = pipeline.execute()
        now = self.clock()
        arrivals = [deadline - self._deadline for _, deadline in deadlines if deadline]
        oldest = min([now, *arrivals, *(since for _, since in appeals)])
        return Depth(count, round(now - oldest))

    def _change(self, wanted: QueueChange, by: str | None = None) -> dict[str, Any]:
        item, event, decision, lessons, measured = wanted
        now, about = self.clock(), decision or item.decision
        change = {
            "id": item.id,
            "was": item.status,
            "was_revision": str(item.revision),
            "decision": decision and decision.model_dump_json(),
            "revision": decision and str(decision.revision),
            "log": event and about and self.log.entry(event, by, about),
            "measured": measured and json.dumps({"at": now, "galleries": measured}),
            "lessons": {f"{g}/{item.id}": json.dumps({"at": now, **x}) for g, x in lessons.items()},
        }
        return {name: value for name, value in change.items() if value is not None}


def _item(id_: str, stored: dict[bytes, bytes], record: bytes, text: bytes) -> QueuedItem:
    fields: dict[str, Any] = {k.decode(): v.decode() for k, v in stored.items() if k != b"key"}
    decision = Decision.model_validate_json(record) if record else None
    renewed_at = datetime.fromisoformat(fields["renewed_at"]) if "renewed_at" in fields else None
    if decision and renewed_at:
        decision.item_at = renewed_at
    return QueuedItem(
        id=id_,
        status=fields["status"],
        kind=fields["kind"],
        revision=int(fields["revision"]),
        spot_check=fields["audited"] == "1",
        by=fields.get("by"),
        barred=fields["barred"].split(),
        unseen_by=fields.get("unseen_by"),
        deadline=float(fields["deadline"]),
        renewed_at=renewed_at,
        decision=decision,
        content=QueuedContent.model_validate_json(text) if text else None,
    )
