"""Kafka, on kafka-python."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from holue.settings import Settings, Source
from holue.transport.contract import Backlog, Record, Stages
from holue.transport.kafka_bulk import receive_in_bulk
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
from holue.transport.kafka_writer import TICK, Writer
from holue.transport.publisher import Publisher
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

# The group moved on without this member: the batch is delivered again.
REBALANCED = (errors.CommitFailedError, errors.RebalanceInProgressError)
COMMIT_SECONDS = 0.25  # between commits: each costs as much as publishing a small batch
UNSTORED = "Kafka did not store an output, so its batch stays uncommitted"

Offsets = dict[TopicPartition, OffsetAndMetadata]


class _Membership(NamedTuple):
    metadata: Any  # with the generation, by which the broker fences
    partitions: frozenset[TopicPartition]


class _Submitted(NamedTuple):
    stored: Future[bool]
    offsets: Offsets  # to commit then
    is_lone: bool  # it has one record


class KafkaTransport:
    """With `since`, in milliseconds, it replays from then to now, outside the consumer group.

    The publisher's thread runs `_store`. Polls and commits stay on the caller's, so that no commit
    can be delayed into a later generation of the group.
    """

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
        self._submitted = deque[_Submitted]()
        self._stored: Offsets = {}  # and yet to be committed
        self._has_gap = False  # a batch of this epoch was left out, so no later one may be stored
        self._commit_pause, self._committed_at = COMMIT_SECONDS * (source == "items"), -math.inf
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
            self._writer = Writer(producer, settings.group if self._once else None)
            stack.callback(self._writer.close)
            group = settings.group_of(source) if source and not since else None
            self._consumer = KafkaConsumer(group_id=group, **consumer)
            stack.callback(self._leave)
            self._publisher = Publisher()
            stack.callback(self._publisher.close)
            receive_in_bulk(self._consumer)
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
        self._collect()
        self._commit(after=self._commit_pause)
        if self._has_gap:
            with explained(UNSTORED):
                self._start_over()
        self._stay_in_group()

    def publish(self, stages: Stages, records: Sequence[Record]) -> bool:
        stored = self.submit(stages, records)
        self._await_publisher()
        self.keep_alive()
        return stored.result()

    def submit(self, stages: Stages, records: Sequence[Record]) -> Future[bool]:
        last = {} if self._since else {record.partition: record.offset for record in records}
        offsets = {
            TopicPartition(self._topic, partition): OffsetAndMetadata(int(offset) + 1)
            for partition, offset in last.items()
        }
        epoch = records[0].epoch if records else self.epoch
        stored = self._publisher.submit(partial(self._store, stages, offsets, epoch))
        self._submitted.append(_Submitted(stored, {} if self._once else offsets, len(records) == 1))
        return stored

    def backlog(self) -> Backlog:
        with explained(f"cannot reach the broker of {self._topic}"):
            every = partitions_of(self._admin, self._topic)
            waiting = self._reader.lag(self._topic, len(every))
        lost, self._lost = self._lost, 0
        return Backlog(waiting, lost)

    def _store(self, stages: Stages, offsets: Offsets, epoch: int) -> bool:
        """False if the batch is void."""
        if epoch != self.epoch or self._has_gap:
            return False
        with explained(UNSTORED):
            if offsets and self._membership() != self._member:
                self._has_gap = True
            elif self._once:
                self._has_gap = not self._transact(stages, offsets)
            else:
                self._writer.send(stages)
        return not self._has_gap

    def _transact(self, stages: Stages, offsets: Offsets) -> bool:
        try:
            self._writer.transact(stages, offsets, self._member and self._member.metadata)
        except errors.KafkaError as error:
            if self._since or isinstance(error, LASTING):
                raise
            log.warning("a transaction failed (%s); reading on from the last commit", error)
            return False
        return True

    def _await_publisher(self) -> None:
        while not self._publisher.idle_within(TICK):
            self._collect()
            self._commit(after=self._commit_pause)
            self._stay_in_group()

    def _collect(self) -> None:
        """Note the offsets of stored batches, in order. A failed one raises, now and ever after."""
        while self._submitted and self._submitted[0].stored.done():
            stored, offsets, is_lone = self._submitted[0]
            if stored.result():
                self._stored |= offsets
            if is_lone:  # commit at once: the next record may be one that kills the process
                self._committed_at = -math.inf
            self._submitted.popleft()

    def _stay_in_group(self) -> None:
        """Poll with every partition paused.

        The group expels a member that stops polling, and in a rebalance all wait for its next poll.
        """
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

    def _membership(self) -> _Membership:
        partitions = self._group.partitions  # first, since a join may end in between
        return _Membership(self._consumer.group_metadata(), partitions)

    def _start_over(self) -> None:
        """Void what is in hand, and go back to the committed offsets."""
        self.epoch += 1
        self._await_publisher()  # a transaction under way may yet move those offsets
        self._collect()
        self._writer.settle()
        self._member, self._next, self._stored = self._membership(), {}, {}
        self._has_gap = False
        for partition in self._member.partitions:
            offset = self._starting_offset(partition)
            if offset is not None:
                # It may have been taken away meanwhile, and then the next poll starts over again.
                with suppress(AssertionError, KeyError, ValueError, errors.IllegalStateError):
                    self._consumer.seek(partition, offset)

    def _starting_offset(self, partition: TopicPartition) -> int | None:
        committed = self._committed(partition)
        if committed is not None:
            return committed
        if self._start:
            return self._offsets_at([partition], self._start)[partition]
        return self._first.get(partition)

    def _committed(self, partition: TopicPartition) -> int | None:
        return self._consumer.committed(partition, timeout_ms=2 * ASK_MS)

    def _records(self, partition: TopicPartition, found: list[Any]) -> list[Record]:
        resumed = partition not in self._next
        if self._since:
            found = [each for each in found if each.offset < self._ends[partition]]
        else:
            due = self._committed(partition) if resumed else self._next[partition]
            self._lost += 0 if due is None else self._deleted(partition, due, found[0].offset)
        records = [as_record(each, self.epoch) for each in found]
        if records:
            self._next[partition] = found[-1].offset + 1
            records[0] = records[0]._replace(resumed=resumed)
        return records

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
        with suppress(HolueError, CancelledError):
            self._collect()
        with suppress(HolueError):  # the broker may be why it leaves
            self._commit(timeout_ms=5000)
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=5000)
