"""Kafka, on kafka-python."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from holue.settings import Settings, Source
from holue.transport.contract import Backlog, Output, Record
from holue.transport.kafka_group import Group
from holue.transport.kafka_options import client_options
from holue.transport.kafka_reader import ASK_MS, Reader, as_record
from holue.transport.kafka_topics import (
    LASTING,
    create_outputs,
    explained,
    partitions_of,
    size_limits,
)
from holue.transport.kafka_writer import Writer
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

# The group moved on without this member: the batch is delivered again.
REBALANCED = (errors.CommitFailedError, errors.RebalanceInProgressError)
COMMIT_SECONDS = 0.25  # between commits: each costs as much as publishing a small batch
UNSTORED = "Kafka did not store an output, so its batch stays uncommitted"


class _Membership(NamedTuple):
    metadata: Any  # with the generation, by which the broker fences
    partitions: frozenset[TopicPartition]


class KafkaTransport:
    """With `since`, in milliseconds, it replays from then to now, outside the consumer group."""

    def __init__(
        self,
        settings: Settings,
        since: int | None = None,
        source: Source | None = "items",
        start: int = 0,
    ) -> None:
        self._start = start
        self._topic, self._since = getattr(settings.topics, source or "items"), since
        self._once = settings.exactly_once and source == "items"
        self._ends: dict[TopicPartition, int] = {}
        self._next: dict[TopicPartition, int] = {}  # after the last record polled
        self._first: dict[TopicPartition, int] = {}  # the first ever polled
        self._stored: dict[TopicPartition, OffsetAndMetadata] = {}  # and yet to be committed
        self._commit_pause, self._committed_at = COMMIT_SECONDS * (source == "items"), 0.0
        self._member: _Membership | None = None
        self._reading = self._waiting = False
        self._polled, self._lost, self.epoch = time.monotonic(), 0, 0
        brokers = settings.brokers or ""
        admin, consumer, producer = (
            client_options(client, brokers, settings.kafka)
            for client in (KafkaAdminClient, KafkaConsumer, KafkaProducer)
        )
        if self._once and consumer["isolation_level"] != "read_committed":
            raise HolueError("--exactly-once needs the Kafka option isolation_level read_committed")
        with ExitStack() as stack, explained(f"cannot use Kafka at {brokers}"):
            self._admin = KafkaAdminClient(**admin)
            stack.callback(self._admin.close)
            create_outputs(self._admin, settings.topics)
            if not source and not partitions_of(self._admin, self._topic):
                raise HolueError(f"the topic {self._topic} does not exist")
            outputs = settings.topics[1:] if source else [self._topic]
            limits = size_limits(self._admin, outputs, producer.get("max_request_size"))
            largest = producer.setdefault("max_request_size", max(limits.values()))
            self._limits = {topic: min(size, largest) for topic, size in limits.items()}
            # The broker's limit is on a batch of records.
            producer["batch_size"] = min(producer["batch_size"], *self._limits.values())
            self._writer = Writer(producer, settings.group if self._once else None, self.keep_alive)
            stack.callback(self._writer.close)
            group = settings.group_of(source) if source and not since else None
            self._consumer = KafkaConsumer(group_id=group, **consumer)
            stack.callback(self._leave)
            self._group = Group(self._consumer)
            self._reader = Reader(self._consumer, self._group)
            if since:
                self._replay_from(since)
            self.close = stack.pop_all().close

    @property
    def finished(self) -> bool:
        position = self._consumer.position
        return bool(self._since) and all(position(p) >= end for p, end in self._ends.items())

    @property
    def joined(self) -> bool:
        return bool(self._member and self._member.partitions)

    @property
    def waiting_for(self) -> str | None:
        if not self._reading:
            return f"the topic {self._topic}"
        return None if self._group.inside else "its consumer group"

    def limit(self, topic: str) -> int:
        return self._limits[topic]

    def poll(self, most: int, seconds: float) -> list[Record]:
        with explained(f"cannot read {self._topic}"):
            if not self._reading and not self._subscribe():
                time.sleep(seconds)
                return []
            self._consumer.resume(*self._consumer.paused())
            found = self._reader.fetch(seconds * 1000, most)
            self._polled = time.monotonic()
            for partition, records in found.items():
                self._first.setdefault(partition, records[0].offset)
            if not self._since and self._membership() != self._member:
                self._start_over()
                return []
            return [record for each in found.items() for record in self._records(*each)]

    def keep_alive(self) -> None:
        """Poll with every partition paused.

        The group expels a member that stops polling, and in a rebalance all wait for its next poll.
        """
        self._commit(after=self._commit_pause)
        consumer, since = self._consumer, time.monotonic() - self._polled
        due = since > consumer.config["max_poll_interval_ms"] / 4000 or not self._group.inside
        if not (self._reading and due):
            return
        consumer.pause(*self._group.partitions)
        with explained(f"cannot read {self._topic}"):
            # A rebalance within this poll can bring partitions that are not paused.
            for partition, records in self._reader.fetch(0, None).items():
                consumer.seek(partition, records[0].offset)
        self._polled = time.monotonic()

    def publish(self, stages: Sequence[Sequence[Output]], records: Sequence[Record]) -> bool:
        if records and records[0].epoch != self.epoch:
            return False
        last = {} if self._since else {record.partition: record.offset for record in records}
        offsets = {
            TopicPartition(self._topic, partition): OffsetAndMetadata(int(offset) + 1)
            for partition, offset in last.items()
        }
        if self._once:
            return self._transact([output for stage in stages for output in stage], offsets)
        with explained(UNSTORED):
            for stage in stages:
                self._writer.send(stage)
        self._stored |= offsets
        # A lone record is committed at once: the next may be one that kills the process.
        self._commit(after=self._commit_pause if len(records) > 1 else 0)
        return True

    def backlog(self) -> Backlog:
        with explained(f"cannot reach the broker of {self._topic}"):
            every = partitions_of(self._admin, self._topic)
            waiting = self._reader.lag(self._topic, len(every))
        lost, self._lost = self._lost, 0
        return Backlog(waiting, lost)

    def _commit(self, after: float = 0, timeout_ms: int = ASK_MS) -> None:
        """The offsets whose outputs are stored, if the last commit is so many seconds old."""
        if not self._stored or time.monotonic() - self._committed_at < after:
            return
        offsets, self._stored, self._committed_at = self._stored, {}, time.monotonic()
        with explained("cannot commit offsets"):
            try:
                if self._membership() == self._member:  # or another worker may be further on
                    self._consumer.commit(offsets, timeout_ms=timeout_ms)
            except REBALANCED:
                log.warning("a rebalance came before the commit; its items will be decided again")

    def _transact(self, outputs: list[Output], offsets: dict[TopicPartition, Any]) -> bool:
        with explained(UNSTORED):
            if self._since or self._membership() == self._member:
                try:
                    self._writer.transact(outputs, offsets, self._member and self._member.metadata)
                    return True
                except errors.KafkaError as error:
                    if self._since or isinstance(error, LASTING):
                        raise
                    log.warning("a transaction failed (%s); reading on from the last commit", error)
                    self._writer.settle()
            self._start_over()
        return False

    def _membership(self) -> _Membership:
        partitions = self._group.partitions  # first, since a join may end in between
        return _Membership(self._consumer.group_metadata(), partitions)

    def _start_over(self) -> None:
        """Void what is in hand, and go back to the committed offsets."""
        self.epoch += 1
        self._member, self._next, self._stored = self._membership(), {}, {}
        for partition in self._member.partitions:
            if (offset := self._committed(partition)) is None and self._start:
                offset = self._offsets_at([partition], self._start)[partition]
            if (offset := self._first.get(partition) if offset is None else offset) is not None:
                # It may have been taken away meanwhile, and then the next poll starts over again.
                with suppress(AssertionError, KeyError, ValueError, errors.IllegalStateError):
                    self._consumer.seek(partition, offset)

    def _committed(self, partition: TopicPartition) -> int | None:
        return self._consumer.committed(partition, timeout_ms=2 * ASK_MS)

    def _records(self, partition: TopicPartition, found: list[Any]) -> list[Record]:
        resumed, start = partition not in self._next, found[0].offset
        if self._since:
            found = [each for each in found if each.offset < self._ends[partition]]
        elif (due := self._committed(partition) if resumed else self._next[partition]) is not None:
            self._lost += self._deleted(partition, due, start)
        if found:
            self._next[partition] = found[-1].offset + 1
        return [as_record(each, resumed and each.offset == start, self.epoch) for each in found]

    def _deleted(self, partition: TopicPartition, due: int, start: int) -> int:
        """Compaction and transaction markers leave gaps too, but not at the log's start."""
        if start <= due:
            return 0
        return max(
            min(self._consumer.beginning_offsets([partition], ASK_MS)[partition], start) - due, 0
        )

    def _subscribe(self) -> bool:
        if partitions_of(self._admin, self._topic):
            self._consumer.subscribe([self._topic])
            self._consumer.partitions_for_topic(self._topic)  # or the first join assigns nothing
            self._reading = True
            log.info("reading %s", self._topic)
        elif not self._waiting:
            self._waiting = True
            log.warning("the topic %s does not exist; waiting for it", self._topic)
        return self._reading

    def _replay_from(self, since: int) -> None:
        topic, consumer = self._topic, self._consumer
        if not partitions_of(self._admin, topic):
            raise HolueError(f"the topic {topic} does not exist")
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        self._ends = consumer.end_offsets(partitions)
        for partition, offset in self._offsets_at(partitions, since).items():
            consumer.seek(partition, offset)
        self._reading = True

    def _offsets_at(self, partitions: list[TopicPartition], at: int) -> dict[TopicPartition, int]:
        ends = self._consumer.end_offsets(partitions)  # first, so that no record falls between
        starts = self._consumer.offsets_for_times(dict.fromkeys(partitions, at))
        return {each: found.offset if found else ends[each] for each, found in starts.items()}

    def _leave(self) -> None:
        with suppress(HolueError):  # the broker may be why it leaves
            self._commit(timeout_ms=5000)
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=5000)
