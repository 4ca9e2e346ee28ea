"""What moderators and platforms do to items: lease, decide, undo, appeal. And their expiry."""

import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from holue.messages import Decision, ReviewRecord
from holue.review import revising
from holue.review.arrivals import Delivery, arrivals
from holue.review.cases import Case, make_case
from holue.review.policies import Policies
from holue.review.queue import Entry, Queue
from holue.review.revising import Labels
from holue_gallery.errors import Conflict, HolueError, Missing
from holue_gallery.policy import Action

EXPIRED_AT_ONCE = 500


class Desk:
    def __init__(self, queue: Queue, policies: Policies) -> None:
        self.queue, self._policies = queue, policies

    def next(self, user: str) -> Case | None:
        while entries := self.queue.entries(self.queue.lease(user)):
            for entry in entries:
                if not (entry.content and entry.decision):
                    self.close_unreviewed(entry, regardless=True)
            if case := make_case(entries):
                return case
        return None

    def decide(self, user: str, ids: Sequence[str], labels: Labels) -> list[Decision]:
        """The first id must be open to this user. Of the others, those that are not are left."""
        while True:
            entries = self.queue.entries(list(dict.fromkeys(ids)))
            if not entries or entries[0].id != ids[0] or not (first := entries[0]).decision:
                raise Missing("this item is not in the queue; send its review record as `record`")
            if first.status == "reviewed":
                return [self._repeated(user, first, labels)]
            if first.barred == user:
                raise Conflict("an appeal must go to another moderator")
            if unknown := labels.keys() - {match.gallery for match in first.decision.matches}:
                raise HolueError(f"this item was not scored against {min(unknown)}")
            actions = {
                name: self._action(first.decision, name, label) for name, label in labels.items()
            }
            found = [
                self._verdict(user, entry, entry.decision, labels, actions, teach=entry is first)
                for entry in entries
                if entry.decision and entry.status != "reviewed" and entry.barred != user
            ]
            result = self.queue.run("close", user=user, changes=[change for _, change in found])
            if result == b"held":
                raise Conflict("another moderator holds this item")
            if result == b"done":
                return [decision for decision, _ in found]

    def undo(self, user: str) -> None:
        """Take back this user's last verdict, and lease its items to them again."""
        ids = json.loads(self.queue.redis.get(self.queue.key("last", user)) or "[]")
        now, changes = self.queue.clock(), []
        for entry in self.queue.entries(ids):
            if entry.decision and entry.content and (entry.status, entry.by) == ("reviewed", user):
                revision = revising.later(entry.revision, now)
                change = self._change(
                    "undo", user, entry, revising.restored(entry.decision, revision, now)
                )
                taught = entry.decision.matches if entry.id == ids[0] else []
                change["lessons"] = {
                    f"{m.gallery}/{entry.id}": json.dumps({"at": now}) for m in taught
                }
                changes.append(change)
        group = uuid.uuid4().hex[:16]
        if (
            not changes
            or self.queue.run("reopen", user=user, group=group, changes=changes) != b"done"
        ):
            raise Conflict("there is no verdict to undo")

    def admit(self, delivery: Delivery) -> None:
        """For a verdict that is here before its review record."""
        if not self.queue.entries([delivery.record.decision_id]):
            self.queue.enqueue(arrivals(self.queue, "review", [delivery]))

    def appeal(self, user: str, id_: str, delivery: Delivery | None, note: str | None) -> bool:
        """False if the item is waiting for review already. Until a verdict, the decision stands."""
        entry = next(iter(self.queue.entries([id_])), None)
        if entry and entry.status == "pending":
            return False
        if self.queue.depth().items >= self.queue.settings.queue_cap:
            raise Conflict("the review queue is full; try again later")
        stored = entry and (self._standing(entry) or entry.decision)
        if stored and (content := entry and entry.content):
            record = ReviewRecord(**dict(stored), texts=content.texts, truncated=content.truncated)
            delivery = Delivery(record, delivery and delivery.key)
        if delivery is None:
            raise Missing(
                "holue has no text for this decision; send it, with its text, as `record`"
            )
        (arrival,) = arrivals(self.queue, "appeal", [delivery])
        if arrival.content is None:
            raise Conflict("this item's text has been erased")
        arrival.content.note = note
        return bool(
            self.queue.enqueue([arrival._replace(log=self._log("appeal", user, arrival.decision))])
        )

    def expire(self) -> int:
        """Close some of the items past their deadline. One that is being looked at can wait."""
        entries = self.queue.entries(self.queue.overdue(EXPIRED_AT_ONCE))
        pipeline = self.queue.redis.pipeline(transaction=False)
        for entry in entries:
            self.close_unreviewed(entry, client=pipeline)
        return pipeline.execute().count(b"done")

    def close_unreviewed(
        self, entry: Entry, *, regardless: bool = False, client: Any = None
    ) -> None:
        """A sample or an appeal that nobody got to leaves its decision as it is."""
        change = self._change("expired", None, entry, None) | {"status": "dropped"}
        if (decision := entry.decision) and decision.status == "pending":
            to, now = self.queue.settings.expired_action, self.queue.clock()
            closed = revising.expired(decision, to, entry.revision, now)
            change = self._change("expired", None, entry, closed) | {"status": "expired"}
        elif decision and entry.kind == "appeal":
            change["log"] = self._log("appeal expired", None, decision)
        self.queue.run("close", client=client, changes=[change], regardless=regardless or None)

    def _repeated(self, user: str, entry: Entry, labels: Labels) -> Decision:
        """The same verdict again, as from a retry, is no conflict."""
        standing = self._standing(entry)
        given = {match.gallery: match.label for match in standing.matches} if standing else {}
        if not standing or entry.by != user or not labels.items() <= given.items():
            raise Conflict(f"{entry.by} has decided this item already")
        return standing

    def _standing(self, entry: Entry) -> Decision | None:
        stored = self.queue.redis.get(self.queue.key("standing", entry.id))
        return Decision.model_validate_json(stored) if stored else None

    def _action(self, decision: Decision, gallery: str, label: str | None) -> Action:
        """By the present policy; for a class or gallery that has gone since, as it was."""
        match = next(each for each in decision.matches if each.gallery == gallery)
        try:
            return self._policies(gallery).action(label)
        except (Missing, KeyError):
            if label is not None and label != match.label:
                raise HolueError(f"{gallery} has no class {label!r}") from None
            return match.action if label == match.label else "allow"

    def _verdict(
        self,
        user: str,
        entry: Entry,
        decision: Decision,
        labels: Labels,
        actions: dict[str, Action],
        teach: bool,
    ) -> tuple[Decision, dict[str, Any]]:
        now, cap = self.queue.clock(), self.queue.settings.uncertain_action
        revision = revising.later(entry.revision, now)
        revised = revising.reviewed(decision, labels, actions, cap, revision, now)
        change = self._change("verdict", user, entry, revised)
        if teach:  # one text of a group does for its near-copies
            change["lessons"] = {
                f"{gallery}/{entry.id}": json.dumps({"at": now, "label": label})
                for gallery, label in labels.items()
            }
        if entry.audited:
            pairs = zip(decision.matches, revised.matches, strict=True)
            facts = {old.gallery: [old.p_error, old.label, new.label] for old, new in pairs}
            change["measured"] = json.dumps({"at": now, "galleries": facts})
        return revised, change

    def _change(
        self, event: str, user: str | None, entry: Entry, decision: Decision | None
    ) -> dict[str, Any]:
        change = {
            "id": entry.id,
            "was": entry.status,
            "was_revision": str(entry.revision),
            "lessons": {},
        }
        if decision is None:
            return change
        return change | {
            "decision": decision.model_dump_json(),
            "revision": str(decision.revision),
            "log": self._log(event, user, decision),
        }

    def _log(self, event: str, user: str | None, decision: Decision) -> str:
        return json.dumps(
            {
                "at": datetime.fromtimestamp(self.queue.clock(), UTC).isoformat(),
                "event": event,
                "by": user,
                **decision.model_dump(include={"decision_id", "id", "revision", "action"}),
                "labels": {match.gallery: match.label for match in decision.matches},
                "snapshots": {match.gallery: match.version for match in decision.matches},
            }
        )
