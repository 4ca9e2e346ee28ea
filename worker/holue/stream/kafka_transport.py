"""Kafka, on kafka-python."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource
from kafka.structs import OffsetAndMetadata, TopicPartition

from holue.settings import Settings
from holue.stream.kafka_options import client_options
from holue.stream.transport import Output, Record
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

# The group moved on without this member: the batch is delivered again.
REBALANCED = (errors.CommitFailedError, errors.RebalanceInProgressError)


class KafkaTransport:
    """With `since`, in milliseconds, it replays from then to now, outside the consumer group."""

    def __init__(self, settings: Settings, since: int | None = None) -> None:
        self._topics, self._since = settings.topics, since
        self._ends: dict[TopicPartition, int] = {}
        self._reading = self._waiting = False
        self._polled = time.monotonic()
        brokers = settings.brokers or ""
        admin, consumer, producer = (
            client_options(client, brokers, settings.kafka)
            for client in (KafkaAdminClient, KafkaConsumer, KafkaProducer)
        )
        with ExitStack() as stack, _explained(f"cannot use Kafka at {brokers}"):
            self._admin = KafkaAdminClient(**admin)
            stack.callback(self._admin.close)
            self._limits = self._prepare_outputs()
            largest = producer.setdefault("max_request_size", max(self._limits.values()))
            self._limits = {topic: min(size, largest) for topic, size in self._limits.items()}
            # The broker's limit is on a batch of records.
            producer["batch_size"] = min(producer["batch_size"], *self._limits.values())
            self._producer = KafkaProducer(**producer)
            stack.callback(self._producer.close, timeout=5)
            self._consumer = KafkaConsumer(group_id=None if since else settings.group, **consumer)
            stack.callback(self._consumer.close, autocommit=False, timeout_ms=5000)
            if since:
                self._rewind(since)
            self.close = stack.pop_all().close

    @property
    def finished(self) -> bool:
        position = self._consumer.position
        return bool(self._since) and all(position(p) >= end for p, end in self._ends.items())

    def limit(self, topic: str) -> int:
        return self._limits[topic]

    def poll(self, most: int, seconds: float) -> list[Record]:
        with _explained(f"cannot read {self._topics.items}"):
            if not self._reading and not self._subscribe():
                time.sleep(seconds)
                return []
            self._consumer.resume(*self._consumer.paused())
            found = self._consumer.poll(timeout_ms=seconds * 1000, max_records=most)
        self._polled = time.monotonic()
        return [
            _record(each)
            for partition, records in found.items()
            for each in records
            if not self._since or each.offset < self._ends[partition]
        ]

    def keep_alive(self) -> None:
        """Poll with every partition paused, since the group expels a member that stops polling."""
        consumer = self._consumer
        if time.monotonic() - self._polled < consumer.config["max_poll_interval_ms"] / 4000:
            return
        consumer.pause(*consumer.assignment())
        with _explained(f"cannot read {self._topics.items}"):
            # A rebalance within this poll can bring partitions that are not paused.
            for partition, records in consumer.poll(timeout_ms=100).items():
                consumer.seek(partition, records[0].offset)
        self._polled = time.monotonic()

    def publish(self, stages: Sequence[Sequence[Output]], records: Sequence[Record]) -> None:
        for stage in stages:
            with _explained("Kafka did not store an output, so its batch stays uncommitted"):
                self._send(stage)
        if not self._since:
            self._commit(records)

    def _send(self, outputs: Sequence[Output]) -> None:
        futures = [
            self._producer.send(each.topic, each.value, each.key, list(each.headers))
            for each in outputs
        ]
        for future in futures:
            while not future.is_done:
                with suppress(errors.KafkaTimeoutError):
                    self._producer.flush(timeout=0.25)
                self.keep_alive()
            if future.failed():  # flush() does not say
                raise future.exception

    def _commit(self, records: Sequence[Record]) -> None:
        owned = self._consumer.assignment()
        offsets = {
            partition: OffsetAndMetadata(int(record.offset) + 1)
            for record in records
            if (partition := TopicPartition(record.topic, record.partition)) in owned
        }
        with _explained("cannot commit offsets"):
            try:
                self._consumer.commit(offsets)
            except REBALANCED:
                log.warning("a rebalance came before the commit; the batch will be decided again")

    def _subscribe(self) -> bool:
        topic = self._topics.items
        if topic in self._admin.list_topics():
            self._consumer.subscribe([topic])
            self._consumer.partitions_for_topic(topic)  # or the first join assigns nothing
            self._reading = True
            log.info("reading %s", topic)
        elif not self._waiting:
            self._waiting = True
            log.warning("the topic %s does not exist; waiting for it", topic)
        return self._reading

    def _rewind(self, since: int) -> None:
        topic, consumer = self._topics.items, self._consumer
        if topic not in self._admin.list_topics():
            raise HolueError(f"the topic {topic} does not exist")
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        self._ends = consumer.end_offsets(partitions)
        for partition, found in consumer.offsets_for_times(
            dict.fromkeys(partitions, since)
        ).items():
            consumer.seek(partition, found.offset if found else self._ends[partition])
        self._reading = True

    def _prepare_outputs(self) -> dict[str, int]:
        """Create the missing output topics, refuse compacted ones, and give each one's limit."""
        outputs, existing = self._topics[1:], set(self._admin.list_topics())
        options: dict[str, Any] = {"configs": {"cleanup.policy": "delete"}}
        if self._topics.items in existing:
            (described,) = self._admin.describe_topics([self._topics.items])
            options["num_partitions"] = len(described["partitions"])
        for topic in outputs:
            if topic not in existing:
                with suppress(errors.TopicAlreadyExistsError):  # another worker was quicker
                    self._admin.create_topics({topic: options})
                    log.info("created the topic %s", topic)
        self._admin.wait_for_topics(list(outputs))
        wanted = ["cleanup.policy", "max.message.bytes"]
        resources = [ConfigResource("TOPIC", topic, wanted) for topic in outputs]
        configs = self._admin.describe_configs(resources, config_filter="all")["topic"]
        for topic in outputs:
            if "cleanup.policy" not in configs.get(topic, {}):
                raise HolueError(
                    f"cannot read the settings of {topic}; grant DescribeConfigs on it"
                )
            if "compact" in configs[topic]["cleanup.policy"]["value"]:
                raise HolueError(
                    f"the topic {topic} is compacted, which would drop verdicts and reject records "
                    "without a key; set its cleanup.policy to delete"
                )
        return {topic: int(configs[topic]["max.message.bytes"]["value"]) for topic in outputs}


def _record(found: Any) -> Record:
    headers = [(name, value or b"") for name, value in found.headers]  # null cannot be sent on
    place = found.topic, found.partition, found.offset
    return Record(*place, found.timestamp, found.key, found.value, headers)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise HolueError(f"{what}: {error}") from error
