"""Brings review records and samples from their topics into the queue."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby

from pydantic import ValidationError
from redis import Redis

from holue.consumers.consumer import Consumer
from holue.messages import ReviewRecord
from holue.pipeline.worker.routing import Router, trace_headers
from holue.review.items import AT_ONCE, Delivery, QueueChange
from holue.review.revising import later, revised
from holue.review.storage.outbox import Unsent
from holue.review.storage.queue import Queue
from holue.review.superseding import supersede_earlier
from holue.settings import Settings
from holue.transport.contract import Record, Transport
from holue.transport.opening import open_transport

log = logging.getLogger(__name__)

TICK = 0.1  # seconds


class ReviewIntake(Consumer):
    """Revised decisions go out, and review records come in, over one connection."""

    def __init__(self, queue: Queue, settings: Settings, redis: Redis) -> None:
        super().__init__("intake", partial(open_transport, settings, redis, source="review"))
        self._queue, self._topics = queue, settings.topics

    def begin(self, transport: Transport, connection: ExitStack) -> None:
        self._router = Router(self._topics, transport.limit, 0)

    def read(self, transport: Transport) -> None:
        self._queue.outbox.relay(partial(self._publish, transport))
        take_reviews(self._queue, transport)

    def _publish(self, transport: Transport, revisions: list[Unsent]) -> None:
        transport.publish([[self._router.revision(*each) for each in revisions]], [])


class SampleIntake(Consumer):
    at_once = AT_ONCE

    def __init__(self, queue: Queue, settings: Settings, redis: Redis) -> None:
        opener = partial(open_transport, settings, redis, source="samples")
        super().__init__("the intake of samples", opener)
        self._queue, self._checks_per_hour = queue, settings.audits_per_hour

    def take(self, records: Sequence[Record]) -> None:
        keep_samples(self._queue, self._checks_per_hour, deliveries(records))


def take_reviews(queue: Queue, transport: Transport) -> None:
    room = queue.room()
    if room <= 0:  # the rest wait in the topic
        transport.keep_alive()
        time.sleep(TICK)
    elif records := transport.poll(min(room, AT_ONCE), TICK):
        take_in(queue, deliveries(records))
        transport.publish([], records)


def take_in(queue: Queue, delivered: Sequence[Delivery]) -> None:
    """A final decision on an item that is known here is a replay's, and recalls the item."""
    for final, run in groupby(delivered, lambda each: each.record.status == "final"):
        records = list(run)
        queue.enqueue("review", _recall(queue, records) if final else records)


def _recall(queue: Queue, finals: list[Delivery]) -> list[Delivery]:
    """Gives back those whose items the queue does not know."""
    known = {item.id: item for item in queue.items([each.record.decision_id for each in finals])}
    unknown, recalled = [], []
    for each in finals:
        item = known.get(each.record.decision_id)
        if item is None:
            unknown.append(each)
            continue
        final, now = each.record.decision(), queue.clock()
        newer = not item.decision or item.decision.decided_at < final.decided_at
        if item.status == "expired" and final.revision < item.revision and newer:
            # It waited behind a full queue.
            item_at = item.renewed_at or final.item_at
            again = revised(final, later(item.revision, now), now, item_at=item_at)
            recalled.append(QueueChange(item, "decided again", again))
        elif queue.replace(final) and item.status == "pending" and item.kind != "appeal":
            recalled.append(QueueChange(item, "decided again"))
    queue.expire(recalled, even_if_held=True)
    return unknown


def keep_samples(queue: Queue, checks_per_hour: float, delivered: Sequence[Delivery]) -> None:
    """Every so often the next one is queued as a spot check, whatever holue made of it."""
    with queue.texts.storing([each.record for each in delivered]) as erased:
        allowed = [each for each, gone in zip(delivered, erased, strict=True) if not gone]
        kept = queue.samples.keep(allowed)
    wanted = kept and checks_per_hour and queue.room() > 0
    if wanted and queue.turn("audit-pause", 3600 / checks_per_hour).take():
        queue.enqueue("audit", kept[-1:])
        supersede_earlier(queue, [(kept[-1].record, kept[-1].key)], waiting=True)


def deliveries(records: Sequence[Record]) -> list[Delivery]:
    found = []
    for record in records:
        try:
            parsed = ReviewRecord.model_validate_json(record.value or b"")
        except (ValidationError, OverflowError):  # the second is of a time that UTC cannot express
            log.warning("%s:%s:%s is not a review record; skipped", *record[:3])
        else:
            found.append(Delivery(parsed, record.key, trace_headers(record.headers)))
    return found
