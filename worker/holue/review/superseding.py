"""Ends the decisions on a post's earlier versions, so that only its latest version stands."""

import time
from collections.abc import Sequence

from holue.messages import Decision
from holue.review.revising import later, superseded
from holue.review.storage.queue import Queue
from holue.review.storage.versions import Outdated
from holue.settings import Settings
from holue.stream.decoding import Keyed, decisions_in
from holue.transport.contract import Transport

AT_ONCE = 256  # decisions
PAUSE = 0.25  # seconds, after a small batch, so that the next is worth its round trips


def reading_versions(settings: Settings) -> Settings:
    """It reads the decisions in a consumer group of its own."""
    return settings.model_copy(update={"group": f"{settings.group}.versions"})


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
        _supersede(queue, outdated, *found[outdated.found_by])


def _supersede(queue: Queue, outdated: Outdated, of_post: Decision, key: bytes | None) -> None:
    _, id_, item_at, newest_id, action = outdated
    while True:  # again if a verdict has just come
        last = next((item.revision for item in queue.items([id_])), 0)
        now = queue.clock()
        ending = superseded(of_post, id_, item_at, newest_id, action, later(last, now), now)
        if queue.supersede(ending, last, key):
            return queue.versions.forget(ending)
