"""Ends the decisions on a post's earlier versions, so that only its latest version stands.

If the text has not changed, what a person has decided or appealed stands for the new version too.
"""

import time
from collections.abc import Sequence

from holue.messages import Decision
from holue.review.items import QueueChange, QueuedItem
from holue.review.revising import later, revised, superseded
from holue.review.storage.queue import Queue
from holue.review.storage.versions import Outdated, Version
from holue.stream.decoding import Keyed, decisions_in
from holue.transport.contract import Transport

AT_ONCE = 256  # decisions
PAUSE = 0.25  # seconds, after a small batch, so that the next is worth its round trips
SENT_AGAIN = "sent again unchanged"  # its event in the log


def take_decisions(queue: Queue, transport: Transport) -> None:
    if records := transport.poll(AT_ONCE, 2 * PAUSE):
        supersede_earlier(queue, [*decisions_in(records)])
        transport.publish([], records)
        if len(records) < AT_ONCE // 2:
            time.sleep(PAUSE)


def supersede_earlier(queue: Queue, found: Sequence[Keyed], *, waiting: bool = False) -> None:
    """With `waiting` they go to the queue, though they may be plain allows, as spot checks are."""
    found = [(each, key) for each, key in found if not each.superseded_by]
    for outdated in queue.versions.note([each for each, _ in found], waiting=waiting):
        while not _settle(queue, outdated, found[outdated.found_by]):
            pass  # a verdict has just come


def _settle(queue: Queue, outdated: Outdated, of_post: Keyed) -> bool:
    """False if the item has changed meanwhile."""
    old, newest = outdated.version, outdated.newest
    item = queue.item(old.decision_id)
    if item and item.decision and _is_a_persons(item) and _is_unchanged(item.decision, newest):
        return _renew(queue, item, item.decision, newest, of_post)
    return _end(queue, item, old, newest, of_post)


def _is_a_persons(item: QueuedItem) -> bool:
    return item.status == "reviewed" or (item.status, item.kind) == ("pending", "appeal")


def _is_unchanged(decision: Decision, newest: Version) -> bool:
    return decision.text_hash is not None and decision.text_hash == newest.text_hash


def _end(
    queue: Queue, item: QueuedItem | None, ended: Version, by: Version, of_post: Keyed
) -> bool:
    decision, key = of_post
    last, now = item.revision if item else 0, queue.clock()
    ending = superseded(
        decision, ended.decision_id, ended.item_at, by.decision_id, by.action, later(last, now), now
    )
    if done := queue.supersede(ending, last, key):
        queue.versions.forget(ending)
    return done


def _renew(
    queue: Queue, item: QueuedItem, queued: Decision, newest: Version, of_post: Keyed
) -> bool:
    """The item's decision takes the newest version's time, and the place of that one's decision."""
    standing = queue.standing(item.id) if item.status == "reviewed" else None
    standing = standing or queued
    if not _end(queue, queue.item(newest.decision_id), newest, Version.of(standing), of_post):
        return False
    repeat, now = queue.item(newest.decision_id), queue.clock()
    revision = later(max(item.revision, repeat.revision if repeat else 0), now)
    renewed = revised(standing, revision, now, item_at=newest.item_at)
    record = queued.model_copy(update={"item_at": newest.item_at})
    if done := queue.renew(QueueChange(item, SENT_AGAIN, renewed), record):
        queue.versions.note([renewed])
    return done
