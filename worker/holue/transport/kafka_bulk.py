"""Sends and receives in bulk, below the public interface of kafka-python 3.0.

`KafkaProducer.send` checks, partitions and locks for each record, gives each a future, and wakes
the sender for most. Here whole batches are built with the library's own classes and put in its
queue. Sequence numbers, compression, retries and transactions remain its business.
tests/worker/transport/test_kafka_bulk.py fails if what this relies on has changed.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from threading import Lock
from typing import Any

from kafka.partitioner import DefaultPartitioner
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.structs import TopicPartition

from holue.transport.contract import Output
from holue.transport.kafka_partitions import by_partition

RECEIVE_BYTES = 256 * 1024


def send_all(producer: Any, outputs: Sequence[Output]) -> Future[None]:
    """The future ends when all are stored, or with the first error. There must be an output."""
    topics = defaultdict[str, list[Output]](list)
    for output in outputs:
        topics[output.topic].append(output)
    batches = [
        batch
        for topic, of_topic in topics.items()
        for partition, group in _partitioned(producer, topic, of_topic).items()
        for batch in _batches(producer, TopicPartition(topic, partition), group)
    ]
    receipt = _Receipt(len(outputs))
    for batch in batches:
        receipt.watch(batch)
        _enqueue(producer, batch)
    producer._sender.wakeup()
    return receipt.stored


def _partitioned(producer: Any, topic: str, outputs: list[Output]) -> Mapping[int, list[Output]]:
    partitions = sorted(producer.partitions_for(topic))
    if type(producer.config["partitioner"]) is DefaultPartitioner:
        available = producer._metadata.available_partitions_for_topic(topic) or partitions
        return by_partition(outputs, partitions, list(available))
    groups = defaultdict[int, list[Output]](list)
    for output in outputs:
        key, value = output.key, output.value
        groups[producer._partition(topic, None, key, value, key, value)].append(output)
    _move_on(producer, topic, groups)
    return groups


def _move_on(producer: Any, topic: str, used: Mapping[int, object]) -> None:
    """A sticky partitioner stays with one partition until it hears that a batch is complete."""
    on_new_batch = getattr(producer.config["partitioner"], "on_new_batch", None)
    if on_new_batch:
        for partition in used:
            on_new_batch(topic, producer._metadata, partition)


def _batches(producer: Any, partition: TopicPartition, outputs: list[Output]) -> Iterator[Any]:
    config, now = producer._accumulator.config, int(time.time() * 1000)
    shape = config["message_version"], config["compression_attrs"], config["batch_size"]
    builders = [MemoryRecordsBuilder(*shape)]
    for _, key, value, headers in outputs:
        while builders[-1].append(now, key, value, headers) is None:  # an empty one takes any
            builders.append(MemoryRecordsBuilder(*shape))
    for builder in builders:
        producer._ensure_valid_record_size(builder.size_in_bytes())
        yield ProducerBatch(partition, builder)


def _enqueue(producer: Any, batch: Any) -> None:
    accumulator, partition = producer._accumulator, batch.topic_partition
    if producer.config["transactional_id"]:
        producer._transaction_manager.maybe_add_partition_to_transaction(partition)
    with accumulator._tp_lock(partition):
        accumulator._batches[partition].append(batch)
        accumulator._incomplete.add(batch)


class _Receipt:
    """Counts the records that the broker has yet to store. It stands in for the future of each."""

    def __init__(self, records: int) -> None:
        self.stored = Future[None]()
        self._unstored, self._lock = records, Lock()

    def watch(self, batch: Any) -> None:
        batch._record_futures = [self] * batch.record_count
        batch.produce_future.add_callback(self._answered, batch.record_count)

    def rebind(self, produce_future: Any, index: int) -> None:
        """The library calls this for each record of a batch that it splits, and then drops."""
        produce_future.add_callback(self._answered, 1)

    def _answered(self, records: int, answer: tuple[int, int, Any]) -> None:
        _, _, error_of_record = answer
        with self._lock:
            if self.stored.done():
                return
            if error_of_record:
                self.stored.set_exception(error_of_record(0))
                return
            self._unstored -= records
            if not self._unstored:
                self.stored.set_result(None)


def receive_in_bulk(consumer: Any) -> None:
    """The library reads 4 kB at a time, and after each read waits for the interpreter's lock."""
    manager = consumer._manager
    build = manager._build_transport

    async def build_transport(*arguments: Any, **options: Any) -> Any:
        transport = await build(*arguments, **options)
        transport._sock = _BulkSocket(transport._sock)
        return transport

    manager._build_transport = build_transport


class _BulkSocket:
    def __init__(self, socket: Any) -> None:
        self._socket = socket

    def recv(self, asked: int) -> bytes:
        return self._socket.recv(max(asked, RECEIVE_BYTES))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)
