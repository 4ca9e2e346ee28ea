"""What moderators and platforms do to items: lease, decide, undo and appeal."""

from collections.abc import Sequence

from holue.messages import Decision, ReviewRecord
from holue.review import revising
from holue.review.cases import Case, asking_the_same, make_case
from holue.review.expiry import Expiry
from holue.review.items import Delivery, QueueChange, QueuedItem
from holue.review.policies import Policies
from holue.review.revising import Labels
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue_gallery.errors import Conflict, HolueError, Missing
from holue_gallery.policy import Action

MAX_NOTES = 6000  # characters, of all the appeals of a waiting item


class ReviewService:
    def __init__(self, queue: Queue, policies: Policies, settings: Settings) -> None:
        self._queue, self._policies, self._cap = queue, policies, settings.uncertain_action
        self._expiry = Expiry(queue, settings)

    def next(self, user: str) -> Case | None:
        while items := self._queue.lease(user):
            self._expiry.close([item for item in items if not (item.content and item.decision)])
            if case := make_case(items):
                return case
        return None

    def decide(
        self, user: str, ids: Sequence[str], labels: Labels, shown: Action | None = None
    ) -> list[Decision]:
        """The first id must be open to this user, and lead to the action that they were `shown`.

        Of the others, those that are not open, or that ask something else, are left.
        """
        while True:
            items = self._queue.items(list(dict.fromkeys(ids)))
            if not items or items[0].id != ids[0] or not (first := items[0]).decision:
                raise Missing("this item is not in the queue; send its review record as `record`")
            if first.status == "reviewed":
                return [self._repeated(user, first, labels)]
            if user in first.barred:
                raise Conflict("an appeal must go to another moderator")
            if user == first.unseen_by:
                raise Conflict("this item has been appealed meanwhile; look at it again")
            if shown and shown != (action := self.action_of(first.decision, labels)):
                raise Conflict(f"that verdict would now {action} the item; look at it again")
            verdicts = [
                self._verdict(item, item.decision, labels)
                for item in asking_the_same(items)
                if item.decision
                and item.status != "reviewed"
                and user not in [*item.barred, item.unseen_by]
            ]
            # One text of a case teaches for its near-copies too.
            lessons = {gallery: {"label": label} for gallery, label in labels.items()}
            verdicts[0] = verdicts[0]._replace(lessons=lessons)
            if (result := self._queue.decide(user, verdicts)) == "held":
                raise Conflict("another moderator holds this item")
            if result == "done":
                return [each.decision for each in verdicts if each.decision]

    def correct(self, user: str, delivery: Delivery, labels: Labels) -> Decision:
        """An admin's verdict on any decision, whoever made or holds it."""
        id_ = delivery.record.decision_id
        standing = self._queue.standing(id_)
        if standing and standing.rank > delivery.record.rank:
            raise Conflict("this decision has changed meanwhile; look at it again")
        self.action_of(delivery.record, labels)  # so that a wrong label queues nothing
        while True:
            item = next(iter(self._queue.items([id_])), None)
            if not (item and item.status == "pending" and item.decision):
                self._queue.enqueue("appeal", [delivery])
                continue
            lessons = {
                name: {"label": x} for name, x in labels.items() if delivery.record.all_texts
            }
            verdict = self._verdict(item, item.decision, labels)._replace(lessons=lessons)
            if verdict.decision and self._queue.overrule(user, verdict):
                return verdict.decision

    def last_verdict(self, user: str) -> list[Decision]:
        """The revisions that `undo` would take back."""
        ours = (x for x in self._queue.items(self._queue.last_decided(user)) if _undoable(x, user))
        return [*filter(None, (self._queue.standing(item.id) for item in ours))]

    def action_of(self, decision: Decision, labels: Labels) -> Action:
        """What a verdict would publish now."""
        return self._reviewed(decision, labels, 0).action

    def undo(self, user: str) -> None:
        """Take back this user's last verdict, and lease its items to them again."""
        ids, now, undos = self._queue.last_decided(user), self._queue.clock(), []
        for item in self._queue.items(ids):
            if item.decision and _undoable(item, user):
                restored = revising.revised(item.decision, revising.later(item.revision, now), now)
                taught = item.decision.matches if item.id == ids[0] else []
                undos.append(QueueChange(item, "undo", restored, {m.gallery: {} for m in taught}))
        retried = not ids and self._queue.has_just_undone(user)
        if not retried and not (undos and self._queue.reopen(user, undos)):
            raise Conflict("there is no verdict to undo")

    def admit(self, delivery: Delivery) -> None:
        """For a verdict that is here before its review record."""
        if not self._queue.items([delivery.record.decision_id]):
            self._queue.enqueue("review", [delivery])

    def holds(self, id_: str) -> bool:
        """Whether an appeal needs nothing but the id."""
        return any(item.decision and item.content for item in self._queue.items([id_]))

    def appeal(self, user: str, id_: str, delivery: Delivery | None, note: str | None) -> bool:
        """False if the item was waiting already. Until a verdict, the decision stands."""
        item = next(iter(self._queue.items([id_])), None)
        waiting = item is not None and item.status == "pending"
        if self._queue.room() <= 0 and not waiting:
            raise Conflict("the review queue is full; try again later")
        stored = item and (item.decision if waiting else self._queue.standing(id_) or item.decision)
        if stored and (content := item and item.content):
            record = ReviewRecord(**dict(stored), texts=content.texts, truncated=content.truncated)
            delivery = Delivery(record, delivery and delivery.key)
            if waiting and item and item.kind == "appeal":
                if (note or "") in (content.note or ""):
                    return False  # a retry, which must not take the item from its moderator
                note = "\n\n".join(filter(None, [content.note, note]))[-MAX_NOTES:]
        if delivery is None or not delivery.record.all_texts:
            raise Missing(
                "holue has no text for this decision; unless that was erased, send the decision, "
                "with its text, as `record`"
            )
        if any(self._queue.texts.erased([delivery.record])):
            raise Conflict("this item's text has been erased")
        return bool(self._queue.enqueue("appeal", [delivery._replace(note=note)], user))

    def _repeated(self, user: str, item: QueuedItem, labels: Labels) -> Decision:
        """The same verdict again, as from a retry, is no conflict."""
        standing = self._queue.standing(item.id)
        given = {match.gallery: match.label for match in standing.matches} if standing else {}
        if not standing or item.by != user or not labels.items() <= given.items():
            raise Conflict(f"{item.by} has decided this item already")
        return standing

    def _action(self, decision: Decision, gallery: str, label: str | None) -> Action:
        """By the present policy; for a class or gallery that has gone since, as it was."""
        match = next(each for each in decision.matches if each.gallery == gallery)
        if label == "":
            raise HolueError("a class's name cannot be empty; null is no class")
        try:
            return self._policies(gallery).action(label)
        except (Missing, KeyError):
            if label is not None and label != match.label:
                raise HolueError(f"{gallery} has no class {label!r}") from None
            return match.action if label == match.label else "allow"

    def _reviewed(self, decision: Decision, labels: Labels, last_revision: int) -> Decision:
        if unknown := labels.keys() - {match.gallery for match in decision.matches}:
            raise HolueError(f"this item was not scored against {min(unknown)}")
        actions = {name: self._action(decision, name, label) for name, label in labels.items()}
        now = self._queue.clock()
        revision = revising.later(last_revision, now)
        return revising.reviewed(decision, labels, actions, self._cap, revision, now)

    def _verdict(self, item: QueuedItem, decision: Decision, labels: Labels) -> QueueChange:
        asked = (match for match in decision.matches if match.gallery in labels and item.spot_check)
        measured = {m.gallery: [m.p_error, m.label, labels[m.gallery]] for m in asked}
        revised = self._reviewed(decision, labels, item.revision)
        return QueueChange(item, "verdict", revised, measured=measured or None)


def _undoable(item: QueuedItem, user: str) -> bool:
    return bool(item.decision and item.content) and (item.status, item.by) == ("reviewed", user)
