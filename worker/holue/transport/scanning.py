"""Reads all of Kafka's items topic, a stretch at a time. It joins no group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer
from kafka.structs import TopicPartition

from holue.settings import Settings
from holue.transport.contract import Interrupted, Record
from holue.transport.kafka_options import client_options
from holue.transport.kafka_reader import as_record
from holue.transport.kafka_topics import explained, partitions_of

ASK_MS = 10_000  # for an answer from the broker
AT_ONCE = 2000  # records


class Scan:
    def __init__(self, settings: Settings, offsets: Mapping[str, int]) -> None:
        self._settings, self._topic = settings, settings.topics.items
        self.offsets = dict(offsets)  # by partition, where the next stretch begins
        self.left = 0  # records after the last stretch

    def read(self, seconds: float) -> Iterator[Record]:
        """For about so long. A topic that does not exist has no records."""
        with explained(f"cannot read the topic {self._topic}"):
            with closing(self._client(KafkaAdminClient)) as admin:
                count = len(partitions_of(admin, self._topic))
            if count:
                with closing(self._client(KafkaConsumer)) as consumer:
                    yield from self._read(consumer, count, seconds)

    def _read(self, consumer: Any, count: int, seconds: float) -> Iterator[Record]:
        partitions = [TopicPartition(self._topic, number) for number in range(count)]
        consumer.assign(partitions)
        firsts = consumer.beginning_offsets(partitions, ASK_MS)
        ends = consumer.end_offsets(partitions, ASK_MS)
        for each in partitions:
            consumer.seek(each, max(firsts[each], self.offsets.get(str(each.partition), 0)))

        def note_positions() -> None:
            for each in partitions:
                self.offsets[str(each.partition)] = consumer.position(each, ASK_MS) or 0
            self.left = sum(max(ends[x] - self.offsets[str(x.partition)], 0) for x in partitions)

        note_positions()
        began, at_first = time.monotonic(), self.left
        while self.left:
            for found in consumer.poll(200, max_records=AT_ONCE).values():
                yield from map(as_record, found)
            note_positions()
            spent = time.monotonic() - began
            if spent > seconds and self.left < at_first:
                return
            if spent > seconds + ASK_MS / 1000:
                raise Interrupted(f"the records of the topic {self._topic} do not arrive")

    def _client(self, kind: Any) -> Any:
        options = client_options(kind, self._settings.brokers or "", self._settings.kafka)
        return kind(**{"bootstrap_timeout_ms": ASK_MS} | options)
