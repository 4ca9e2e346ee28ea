"""What holue relies on below kafka-python's public interface, against a real broker."""

import socket
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Producer
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.partitioner import StickyPartitioner, murmur2

from holue.transport.contract import Output
from holue.transport.kafka_bulk import send_all
from holue.transport.kafka_partitions import RUN, by_partition
from servers import until


@pytest.fixture
def topic(kafka):
    return f"{kafka.prefix}.items"


def producer_of(kafka, **options):
    return closing(KafkaProducer(bootstrap_servers=kafka.defaults["brokers"], **options))


def stored(kafka, topic):
    """Every record, partition by partition."""
    with closing(KafkaConsumer(bootstrap_servers=kafka.defaults["brokers"])) as consumer:
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        total, records = sum(consumer.end_offsets(partitions).values()), []
        while len(records) < total:
            records += [each for some in consumer.poll(200).values() for each in some]
    return sorted(records, key=lambda each: (each.partition, each.offset))


@settings(deadline=None)
@given(st.lists(st.binary(max_size=40)), st.integers(1, 100))
@example([b"", b"\xff" * 100_003], 7)
def test_a_key_has_the_partition_that_the_library_gives_it(keys, count):
    groups = by_partition([Output("t", key, b"") for key in keys], range(count), [0])
    expected = {}
    for key in keys:
        expected.setdefault((murmur2(key) & 0x7FFFFFFF) % count, []).append(key)
    assert {n: [each.key for each in group] for n, group in groups.items()} == expected


def test_outputs_without_a_key_are_spread_over_the_partitions_that_have_a_leader():
    groups = by_partition([Output("t", None, b"")] * 4 * RUN, range(3), [0, 2])
    assert {n: len(group) for n, group in groups.items()} == {0: 2 * RUN, 2: 2 * RUN}
    lone = {n for _ in range(100) for n in by_partition([Output("t", None, b"")], range(3), [0, 2])}
    assert lone == {0, 2}


def test_records_arrive_as_other_producers_would_have_sent_them(kafka, topic):
    kafka.create(partitions=5)
    keys = [uuid.uuid4().bytes[: 1 + n % 16] for n in range(50)]
    outputs = [Output(topic, keys[n % 50], b"%d" % n, [("é", b"h")] * (n % 3)) for n in range(500)]
    with producer_of(kafka, batch_size=500) as producer:
        send_all(producer, outputs).result(30)
        for each in outputs:
            producer.send(topic, each.value, each.key, each.headers)
    java_like = {"bootstrap.servers": kafka.defaults["brokers"], "partitioner": "murmur2"}
    other = Producer(java_like | {"enable.idempotence": True})
    for each in outputs:
        other.produce(topic, each.value, each.key, headers=each.headers)
    assert other.flush(30) == 0
    records = stored(kafka, topic)
    assert len(records) == 1500
    for partition in range(5):
        found = [(r.key, r.value, r.headers) for r in records if r.partition == partition]
        assert found == found[: len(found) // 3] * 3
    assert max(r.timestamp for r in records) - min(r.timestamp for r in records) < 100_000


def test_a_batch_that_the_library_splits_is_awaited_whole_and_stays_in_order(kafka, topic):
    kafka.create(partitions=1, max_message_bytes=1000)
    values = [b"%300d" % n for n in range(20)]
    with producer_of(kafka) as producer:
        send_all(producer, [Output(topic, b"k", value) for value in values]).result(30)
        assert [each.value for each in kafka.read("items")] == values


def test_one_refused_record_fails_them_all(kafka, topic):
    kafka.create(partitions=1, max_message_bytes=1000)
    outputs = [Output(topic, None, b"v" * size) for size in (10, 10, 2000)]
    with producer_of(kafka) as producer, pytest.raises(errors.MessageSizeTooLargeError):
        send_all(producer, outputs).result(30)


def test_nothing_is_sent_with_a_record_over_the_producers_limit(kafka, topic):
    kafka.create(partitions=1)
    outputs = [Output(topic, None, b"v" * size) for size in (10, 2000)]
    with (
        producer_of(kafka, batch_size=1000, max_request_size=1000) as producer,
        pytest.raises(errors.MessageSizeTooLargeError),
    ):
        send_all(producer, outputs)
    assert kafka.read("items") == []


def test_a_partitioner_of_the_users_is_asked(kafka, topic):
    kafka.create(partitions=2)
    with producer_of(kafka, partitioner=StickyPartitioner()) as producer:
        for value in b"a", b"b":
            send_all(producer, [Output(topic, None, value)] * 2 * RUN).result(30)
    places = {(each.value, each.partition) for each in stored(kafka, topic)}
    assert places in ({(b"a", 0), (b"b", 1)}, {(b"a", 1), (b"b", 0)})


def test_a_fetch_is_read_in_large_pieces(kafka, monkeypatch):
    kafka.create()
    kafka.send(b"v" * 500_000)
    sizes, recv = [], socket.socket.recv

    def counted(self, size):
        received = recv(self, size)
        sizes.append(len(received))
        return received

    monkeypatch.setattr(socket.socket, "recv", counted)
    with closing(kafka.transport(kafka.settings())) as transport:
        assert len(until(lambda: transport.poll(1, 0.2))[0].value) == 500_000
    assert max(sizes) > 4096
