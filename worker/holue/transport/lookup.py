"""Reads single records from their topic again, so that nothing else need keep their texts."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from more_itertools import chunked, flatten
from redis import Redis

from holue.settings import Settings, Source
from holue.transport.contract import Interrupted, Place, Record
from holue.transport.redis_transport import as_record

PATIENCE = 10  # seconds, for a record that is there
NEARBY = 500  # records: it is quicker to read through so many than to seek
PAGE = 100


class Lookup:
    """It connects when it is first used, and joins no group. One thread uses it."""

    def __init__(self, settings: Settings, redis: Redis, source: Source = "items") -> None:
        self._settings, self._redis = settings, redis
        self._topic = getattr(settings.topics, source)
        self._consumer: Any = None
        self.deleted = 0  # how many of all the places that it was asked for were gone
        self.first_offset = 0  # that Kafka still had, of the partition that it read last

    def read(self, places: Iterable[Place]) -> Iterator[Record]:
        """Those that retention has not deleted."""
        kind = int if self._settings.brokers else str  # the others are of another transport
        ours = {each for each in places if isinstance(each.offset, kind)}
        return self._from_kafka(ours) if self._settings.brokers else self._from_redis(ours)

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            consumer.close(autocommit=False, timeout_ms=2000)

    def _from_redis(self, places: set[Place]) -> Iterator[Record]:
        pipeline = self._redis.pipeline(transaction=False)
        for page in chunked(sorted(places), PAGE):
            for _, offset in page:
                pipeline.xrange(self._topic, offset, offset)
            entries = [*flatten(pipeline.execute())]
            self.deleted += len(page) - len(entries)
            yield from (as_record(self._topic, *entry) for entry in entries)

    def _from_kafka(self, places: set[Place]) -> Iterator[Record]:
        from kafka import KafkaConsumer
        from kafka.structs import TopicPartition

        from holue.transport.kafka_options import client_options
        from holue.transport.kafka_topics import explained

        offsets = defaultdict[int, list[int]](list)
        for partition, offset in sorted(places):
            offsets[partition].append(int(offset))
        with explained(f"cannot read earlier items of {self._topic}"):
            options = client_options(
                KafkaConsumer, self._settings.brokers or "", self._settings.kafka
            )
            options["fetch_max_wait_ms"] = 5  # a fetch past the end holds up the next request
            for number, wanted in offsets.items():
                self._consumer = self._consumer or KafkaConsumer(**options)
                yield from self._from_partition(TopicPartition(self._topic, number), wanted)

    def _from_partition(self, partition: Any, offsets: list[int]) -> Iterator[Record]:
        from holue.transport.kafka_reader import as_record

        consumer, wanted, position = self._consumer, set(offsets), -NEARBY - 1
        consumer.assign([partition])
        first, end = (
            ask([partition], 1000 * PATIENCE)[partition]
            for ask in (consumer.beginning_offsets, consumer.end_offsets)
        )
        self.first_offset = first
        self.deleted += sum(each < first for each in offsets)
        for offset in (each for each in offsets if first <= each < end):
            if offset > position + NEARBY:
                consumer.seek(partition, position := offset)
            deadline = time.monotonic() + PATIENCE
            while position <= offset:
                if time.monotonic() > deadline:
                    raise Interrupted(f"an earlier item of {self._topic} does not arrive")
                found = consumer.poll(200, max_records=NEARBY).get(partition, [])
                position = consumer.position(partition, 1000 * PATIENCE) or position
                yield from (as_record(each) for each in found if each.offset in wanted)
        consumer.unsubscribe()  # or it would go on fetching
