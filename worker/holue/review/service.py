"""What moderators and platforms do to items: lease, decide, undo and appeal."""

from collections.abc import Sequence

from holue.messages import Decision, ReviewRecord
from holue.review import revising
from holue.review.cases import Case, asking_the_same, make_case
from holue.review.expiry import Expiry
from holue.review.items import Delivery, QueueChange, QueuedItem
from holue.review.policies import Policies
from holue.review.questions import in_question, is_settled
from holue.review.revising import Labels
from holue.review.storage.queue import Queue
from holue.review.superseding import supersede_earlier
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

        Of the others, those that are not open, or that ask something else, are left. The verdict
        overrules the rules, unless `shown` is the action that they lead to.
        """
        while True:
            items = self._queue.items(list(dict.fromkeys(ids)))
            first = items[0] if items and items[0].id == ids[0] else None
            _refuse_if_superseded(first)
            if not (first and first.decision):
                raise Missing("this item is not in the queue; send its review record as `record`")
            if first.status == "reviewed":
                return [self._repeated(user, first, labels, shown)]
            if user in first.barred:
                raise Conflict("an appeal must go to another moderator")
            if user == first.unseen_by:
                raise Conflict("this item has been appealed meanwhile; look at it again")
            self._check(first.decision, labels, shown)
            verdicts = [
                self._verdict(item, item.decision, labels, shown)
                for item in asking_the_same(items)
                if item.decision
                and item.status not in ("reviewed", "superseded")
                and user not in [*item.barred, item.unseen_by]
            ]
            # One text of a case teaches for its near-copies too.
            lessons = {gallery: {"label": label} for gallery, label in labels.items()}
            verdicts[0] = verdicts[0]._replace(lessons=lessons)
            result = self._queue.decide(user, verdicts)
            if result == "held":
                raise Conflict("another moderator holds this item")
            if result == "done":
                return [each.decision for each in verdicts if each.decision]

    def correct(
        self, user: str, delivery: Delivery, labels: Labels, shown: Action | None = None
    ) -> Decision:
        """An admin's verdict on any decision, whoever made or holds it."""
        id_ = delivery.record.decision_id
        standing = self._queue.standing(id_)
        if standing and standing.rank > delivery.record.rank:
            raise Conflict("this decision has changed meanwhile; look at it again")
        _refuse_if_superseded(delivery=delivery)
        self._check(delivery.record, labels, shown)  # so that a wrong verdict queues nothing
        while True:
            item = self._queue.item(id_)
            _refuse_if_superseded(item)
            if not (item and item.status == "pending" and item.decision):
                self._queue.enqueue("appeal", [delivery])
                continue
            lessons = {
                name: {"label": x} for name, x in labels.items() if delivery.record.all_texts
            }
            verdict = self._verdict(item, item.decision, labels, shown)._replace(lessons=lessons)
            if verdict.decision and self._queue.overrule(user, verdict):
                return verdict.decision

    def last_verdict(self, user: str) -> list[Decision]:
        """The revisions that `undo` would take back."""
        ours = (x for x in self._queue.items(self._queue.last_decided(user)) if _undoable(x, user))
        return [*filter(None, (self._queue.standing(item.id) for item in ours))]

    def action_of(self, decision: Decision, labels: Labels, *, upholding: bool = False) -> Action:
        """What a verdict would publish now, overruling the rules or `upholding` them."""
        upheld = revising.demanded_by_rules(decision) if upholding else None
        return self._reviewed(decision, labels, upheld, 0).action

    def undo(self, user: str, revision: int | None = None) -> None:
        """Take back this user's last verdict, and lease its items to them again.

        If they name the `revision` that they mean, no other verdict is taken back.
        """
        ids, now, undos = self._queue.last_decided(user), self._queue.clock(), []
        if ids and revision and revision not in (x.revision for x in self._queue.items(ids)):
            raise Conflict("that is no longer your last verdict, so nothing was undone")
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
        item = self._queue.item(id_)
        _refuse_if_superseded(item, delivery)
        waiting = item is not None and item.status == "pending"
        if self._queue.room() <= 0 and not waiting:
            raise Conflict("the review queue is full; try again later")
        stored = item and (item.decision if waiting else self._queue.standing(id_) or item.decision)
        content = item and item.content
        if stored and content:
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
        if self._queue.texts.erased(delivery.record):
            raise Conflict("this item's text has been erased")
        supersede_earlier(self._queue, [(delivery.record, delivery.key)], waiting=True)
        _refuse_if_superseded(self._queue.item(id_))
        return bool(self._queue.enqueue("appeal", [delivery._replace(note=note)], user))

    def _repeated(
        self, user: str, item: QueuedItem, labels: Labels, shown: Action | None
    ) -> Decision:
        """The same verdict again, as from a retry, is no conflict."""
        if item.by == user and (standing := self._queue.standing(item.id)):
            given = {match.gallery: match.label for match in standing.matches}
            if labels.items() <= given.items() and shown in (None, standing.action):
                return standing
        raise Conflict(f"{item.by} has decided this item already")

    def _check(self, decision: Decision, labels: Labels, shown: Action | None) -> None:
        if not labels and in_question(decision, whole=True):
            raise HolueError("give the right class, or null for none, for at least one gallery")
        action = self._reviewed(decision, labels, shown, 0).action
        if shown and shown != action:
            raise Conflict(f"that verdict would now {action} the item; look at it again")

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

    def _reviewed(
        self, decision: Decision, labels: Labels, upheld: Action | None, last_revision: int
    ) -> Decision:
        if unknown := labels.keys() - {match.gallery for match in decision.matches}:
            raise HolueError(f"this item was not scored against {min(unknown)}")
        # To repeat the author that a settled account resembles is not to ban it.
        settled = [(match.gallery, match.label) for match in decision.matches if is_settled(match)]
        labels = {name: label for name, label in labels.items() if (name, label) not in settled}
        actions = {name: self._action(decision, name, label) for name, label in labels.items()}
        now = self._queue.clock()
        revision = revising.later(last_revision, now)
        return revising.reviewed(
            decision, labels, actions, self._cap, revision, now, upheld or "allow"
        )

    def _verdict(
        self, item: QueuedItem, decision: Decision, labels: Labels, shown: Action | None
    ) -> QueueChange:
        asked = (match for match in decision.matches if match.gallery in labels and item.spot_check)
        measured = {m.gallery: [m.p_error, m.label, labels[m.gallery]] for m in asked}
        revised = self._reviewed(decision, labels, shown, item.revision)
        return QueueChange(item, "verdict", revised, measured=measured or None)


def _refuse_if_superseded(item: QueuedItem | None = None, delivery: Delivery | None = None) -> None:
    if (item and item.status == "superseded") or (delivery and delivery.record.superseded_by):
        raise Conflict(
            "this post has been edited or sent again, and only the decision on its latest version "
            "stands"
        )


def _undoable(item: QueuedItem, user: str) -> bool:
    return bool(item.decision and item.content) and (item.status, item.by) == ("reviewed", user)
