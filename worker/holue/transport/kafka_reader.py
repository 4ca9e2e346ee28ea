"""Polls a Kafka consumer, and notices when it has stopped without saying so."""

import time
from typing import Any

from kafka.structs import TopicPartition

from holue.transport.contract import Interrupted, Record
from holue.transport.kafka_group import Group

ASK_MS = 30_000  # for an answer from the broker, before the transport is opened anew
GLANCE_MS = 2000  # for one that can as well be asked for again later
STUCK_SECONDS = 15  # for which a partition may hold records that polls do not bring


def as_record(found: Any, epoch: int = 0) -> Record:
    headers = found.headers and [(name, value or b"") for name, value in found.headers]  # no null
    topic, partition, offset = found.topic, found.partition, found.offset
    key, value = found.key, found.value
    return Record(topic, partition, offset, found.timestamp, key, value, headers, False, epoch)


class Reader:
    def __init__(self, consumer: Any, group: Group) -> None:
        self._consumer, self._group = consumer, group
        self._drained, self._lag = False, 0
        self._stuck: dict[tuple[TopicPartition, int | None], float] = {}  # at a position, since

    def fetch(self, timeout_ms: float, most: int | None) -> dict[TopicPartition, list[Any]]:
        if not self._group.ready_within(timeout_ms):
            return {}
        found = self._consumer.poll(timeout_ms=timeout_ms, max_records=most)
        self._drained |= most is not None and sum(map(len, found.values())) < most
        return found

    def lag(self, topic: str, partitions: int) -> int:
        """In its own partitions. Outside its group, any that are uncommitted may become its own."""
        if not self._group.held_by_broker:  # or the question would wait as long as the join
            self._lag = self._count(topic, partitions)
        return self._lag

    def _count(self, topic: str, partitions: int) -> int:
        consumer, member = self._consumer, self._group.inside
        known = consumer._cluster.partitions_for_topic(topic) or ()
        if partitions > len(known):
            consumer._cluster.request_update()  # sooner than its own timer would
        asked = list(consumer.assignment() if member else (TopicPartition(topic, n) for n in known))
        try:
            ends = consumer.end_offsets(asked, timeout_ms=ASK_MS)
            places = self._positions(asked) if member else self._committed(asked)
        except KeyError as error:  # kafka-python's way of saying so
            raise Interrupted(f"a partition of {topic} has no leader") from error
        behind = [(p, places[p]) for p, end in ends.items() if (places[p] or 0) < end]
        self._watch(behind if member and self._drained else [])
        return sum(ends[p] - place for p, place in behind if place is not None)

    def _positions(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int | None]:
        return {each: self._consumer.position(each, GLANCE_MS) for each in partitions}

    def _committed(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int | None]:
        found = self._consumer._coordinator.fetch_committed_offsets(partitions, timeout_ms=ASK_MS)
        firsts = self._consumer.beginning_offsets(partitions, ASK_MS)
        return {p: max(first, found[p].offset if p in found else 0) for p, first in firsts.items()}

    def _watch(self, behind: list[tuple[TopicPartition, int | None]]) -> None:
        """Only polls that had room for more show that a partition is being passed over."""
        now, self._drained = time.monotonic(), False
        self._stuck = {each: self._stuck.get(each, now) for each in behind}
        for (partition, _), since in self._stuck.items():
            if now - since > STUCK_SECONDS:
                raise Interrupted(f"records wait in {partition[0]}:{partition[1]}, and none arrive")
