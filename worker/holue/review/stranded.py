"""Finds the pending items that Redis has lost, by reading the review topic a second time."""

import logging
from collections.abc import Iterator, Mapping, Set
from contextlib import closing
from datetime import datetime
from typing import NamedTuple

from more_itertools import chunked
from redis import Redis

from holue.review.intake import deliveries, take_in
from holue.review.items import AT_ONCE
from holue.review.storage.queue import Queue
from holue.review.storage.unchecked import Unchecked
from holue.review.superseding import supersede_earlier
from holue.settings import Settings
from holue.transport.contract import Place
from holue.transport.decisions import Outline, outlines_in
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport

log = logging.getLogger(__name__)

TURN_SECONDS = 15  # a record is looked for one turn after it was taken in, when a failover is over
PLACES_AT_ONCE = 10_000
CLOCKS_MS = 300_000  # by which the service's clock may be behind a worker's


class _Missing(NamedTuple):
    place: Place
    timestamp: int  # milliseconds


class Stranded:
    """Only on Kafka: a Redis that holds the topic as well loses the acknowledgement too."""

    def __init__(self, queue: Queue, settings: Settings, redis: Redis) -> None:
        self._queue, self._settings, self._redis = queue, settings, redis
        self._unchecked = Unchecked(redis, settings, queue.clock)
        self.requeued = 0  # by this copy of the service

    def requeue_when_due(self) -> None:
        if self._settings.brokers and self._queue.turn("checking", TURN_SECONDS).take():
            self.requeue()

    def requeue(self) -> None:
        """Look for what the last turn noted, and note what has been taken in since."""
        due = self._unchecked.read()
        with closing(Lookup(self._settings, self._redis, "review")) as topic:
            if missing := dict(self._missing(topic, due)):
                since = min(each.timestamp for each in missing.values()) - CLOCKS_MS
                settled = self._settled(missing.keys(), since)
                self._take_in(topic, [missing[id_].place for id_ in missing.keys() - settled])
        following = {}
        for partition, taken in self._taken_in().items():
            start = due[partition].stop if partition in due else taken.start
            following[partition] = range(start, taken.stop)
        self._unchecked.replace(due, following)

    def _taken_in(self) -> dict[int, range]:
        """As far back as a Redis that remembers nothing is checked."""
        from holue.transport.kafka_progress import committed_since

        settings = self._settings
        hours = max(settings.review_deadline_hours, settings.text_retention_hours)
        since = max(self._queue.clock() - hours * 3600, 0)
        return committed_since(settings, "review", round(since * 1000))

    def _missing(self, topic: Lookup, due: Mapping[int, range]) -> Iterator[tuple[str, _Missing]]:
        """The pending items that the queue does not know, by their decisions' ids."""
        places = (Place(partition, offset) for partition in due for offset in due[partition])
        records = (each for some in chunked(places, PLACES_AT_ONCE) for each in topic.read(some))
        for batch in chunked(records, AT_ONCE):
            pending = {}
            for record in batch:
                where = _Missing(Place(record.partition, record.offset), record.timestamp)
                for each in deliveries([record]):
                    if each.record.status == "pending":
                        pending[each.record.decision_id] = where
            known = {item.id for item in self._queue.items([*pending])}
            yield from ((id_, pending[id_]) for id_ in pending.keys() - known)

    def _settled(self, ids: Set[str], since: int) -> set[str]:
        """Those whose last revision is not pending. An expiry would overrule a lost verdict."""
        last: dict[str, tuple[int, datetime, bool]] = {}
        for each in self._decisions(since):
            if each.decision_id in ids:
                revision = each.revision, each.decided_at, each.status != "pending"
                last[each.decision_id] = max(last.get(each.decision_id, revision), revision)
        return {id_ for id_, (*_, settled) in last.items() if settled}

    def _decisions(self, since: int) -> Iterator[Outline]:
        with closing(open_transport(self._settings, self._redis, since, "decisions")) as topic:
            while not topic.finished:
                yield from (each for each, _ in outlines_in(topic.poll(1000, 0.25)))

    def _take_in(self, topic: Lookup, places: list[Place]) -> None:
        for batch in chunked(topic.read(places), AT_ONCE):
            found = deliveries(batch)
            # Redis has forgotten these decisions' posts too.
            supersede_earlier(self._queue, [(each.record, each.key) for each in found])
            take_in(self._queue, found)
            self.requeued += len(batch)
        if places:
            log.error("Redis had lost %d pending items; they are in the queue again", len(places))
