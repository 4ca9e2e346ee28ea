import json
import logging
import subprocess
import sys
import time
from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.record.default_records import DefaultRecordBatchBuilder

from galleries import HARMLESS, SCAM
from holue.demo import sample_posts
from holue.transport.kafka_options import client_options
from holue_gallery.errors import HolueError
from servers import ROOT, until


def test_a_tombstone_is_skipped_and_counted(kafka, abuse):
    kafka.create()
    kafka.send(None, {"text": HARMLESS}, key=b"k")
    with kafka.worker() as worker:
        kafka.decisions(1)
    assert (worker.counts["tombstones"], kafka.acknowledged(), kafka.read("dead")) == (1, 2, [])


def test_a_header_with_a_null_value(kafka, abuse, monkeypatch):
    kafka.create()
    append = DefaultRecordBatchBuilder.append
    with monkeypatch.context() as patch:  # kafka-python's send() refuses what other clients send
        patch.setattr(
            DefaultRecordBatchBuilder,
            "append",
            lambda self, offset, at, key, value, _: append(
                self, offset, at, key, value, [("h", None)]
            ),
        )
        kafka.send({"id": "a", "text": SCAM}, b"{bad", key=b"k")
    assert kafka.read("items")[0].headers == {"h": None}
    with kafka.worker():
        assert kafka.decisions(1)["a"]["action"] == "block"
    assert kafka.read("dead")[0].headers["h"] == b""


def test_partitions_that_are_added_under_a_busy_worker_are_read(kafka):
    """A busy worker polls without waiting."""
    kafka.create(partitions=1)
    options = kafka.defaults["kafka"] | {"metadata_max_age_ms": 500}
    with closing(kafka.transport(kafka.settings(kafka=options))) as transport:
        kafka.send_texts([HARMLESS])
        transport.publish([], until(lambda: transport.poll(10, 0.2)))
        kafka.admin.create_partitions({(topic := f"{kafka.prefix}.items"): 3})
        with closing(KafkaProducer(bootstrap_servers=kafka.defaults["brokers"])) as producer:
            producer.send(topic, b"new", partition=2).get(30)
        records = until(lambda: transport.poll(10, 0), 30)
        assert [(each.partition, each.value) for each in records] == [(2, b"new")]
        transport.publish([], records)
    assert kafka.acknowledged() == 2


def test_a_transaction_goes_on_after_its_coordinator_was_out_of_reach(kafka, monkeypatch):
    await_ready, refused = KafkaNetClient.await_ready, []

    def dead_at_first(client, node, **options):
        if str(node).startswith("coordinator") and not refused:
            refused.append(node)
            raise errors.KafkaConnectionError
        return await_ready(client, node, **options)

    monkeypatch.setattr(KafkaNetClient, "await_ready", dead_at_first)
    kafka.create()
    settings = kafka.settings(exactly_once=True, kafka={"max_block_ms": 20_000})
    kafka.send(b"item")
    with closing(kafka.transport(settings)) as transport:
        assert transport.publish([], until(lambda: transport.poll(1, 0.2)))
    assert refused
    until(lambda: kafka.acknowledged() == 1)  # the broker marks it committed a moment later


def test_work_starts_when_the_topic_appears(kafka, abuse, caplog):
    with kafka.worker():
        until(lambda: f"{kafka.prefix}.items does not exist" in caplog.text)
        assert f"{kafka.prefix}.items" not in kafka.admin.list_topics()
        kafka.create()
        kafka.send_texts([SCAM])
        assert kafka.decisions(1)["0"]["action"] == "block"


def test_a_compacted_output_topic_is_refused(kafka):
    kafka.create("decisions", cleanup_policy="compact,delete")
    with pytest.raises(HolueError, match=r"\.decisions is compacted"):
        kafka.transport(kafka.settings())


def test_an_idle_topic_causes_no_rebalance(kafka, abuse, caplog):
    caplog.set_level(logging.INFO, "kafka.coordinator")
    kafka.create()
    with kafka.worker(kafka=kafka.defaults["kafka"] | {"max_poll_interval_ms": 3000}):
        for count in 1, 2:
            time.sleep(6 * (count - 1))
            kafka.send_texts([SCAM])
            until(lambda count=count: kafka.acknowledged() == count)
    assert caplog.text.count("Successfully joined group") == 1


def test_a_topics_own_size_limit_is_kept(kafka, abuse):
    kafka.create()
    kafka.create("samples", max_message_bytes=3000)
    kafka.send_texts([HARMLESS + " " * 5000] * 20)
    with kafka.worker(sample_rate=1):
        kafka.decisions(20)
    assert [each.json["truncated"] for each in kafka.read("samples")] == [True] * 20


def test_two_workers_share_a_topic(kafka, abuse):
    kafka.create(partitions=4)
    posts = sample_posts("ordinary")
    with kafka.worker() as one, kafka.worker() as other:
        while not (one.counts["decided"] and other.counts["decided"]):
            for n, text in enumerate(posts):
                kafka.send({"id": str(kafka.sent), "text": text}, key=bytes([n]))
        until(lambda: kafka.acknowledged() == kafka.sent)
    assert len(kafka.decisions(kafka.sent)) == kafka.sent


def test_commits_are_spaced_and_closing_makes_the_last(kafka, monkeypatch):
    monkeypatch.setattr("holue.transport.kafka_transport.COMMIT_SECONDS", 600)
    kafka.create(partitions=1)
    kafka.send_texts([HARMLESS] * 5)
    with closing(kafka.transport(kafka.settings())) as transport:
        records, committed = until(lambda: transport.poll(5, 0.2)), []
        for batch in records[:1], records[1:3], records[3:]:
            transport.publish([], batch)
            committed.append(kafka.acknowledged())
    assert (committed, kafka.acknowledged()) == ([1, 1, 1], 5)


def test_the_example_consumer_acts_on_the_workers_decisions(kafka, broker, abuse, tmp_path):
    kafka.create()
    kafka.send_texts([SCAM, HARMLESS])
    with kafka.worker(exactly_once=True):
        kafka.decisions(2)
    script, log = ROOT / "examples/consumer.py", tmp_path / "acted"
    command = [sys.executable, script, broker.address, f"{kafka.prefix}.decisions"]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, cwd=tmp_path) as consumer:
        try:
            until(lambda: log.read_text().count("\n") == 2)
        finally:
            consumer.kill()
    assert sorted(log.read_text().splitlines()) == ['"0" block', '"1" allow']


def test_sasl_over_tls(kafka, broker, abuse):
    kafka.create()
    kafka.send_texts([SCAM])
    options = broker.login | {"compression_type": "zstd"}
    with kafka.worker(brokers=broker.secure_address, kafka=options):
        assert kafka.decisions(1)["0"]["action"] == "block"
    options |= {"sasl_plain_password": "wrong", "bootstrap_timeout_ms": "1500"}
    with pytest.raises(HolueError, match="cannot use Kafka"):
        kafka.transport(kafka.settings(brokers=broker.secure_address, kafka=options))


def test_options_reach_the_clients_that_know_them_with_their_types():
    given = {
        "linger.ms": "20",
        "check_crcs": "False",
        "ssl_password": "007",
        "partitioner": "json:dumps",
    }
    producer = client_options(KafkaProducer, "a:1, b:2", given)
    consumer = client_options(KafkaConsumer, "a:1", given)
    assert (producer["linger_ms"], producer["ssl_password"]) == (20, "007")
    assert (producer["partitioner"], producer["bootstrap_servers"]) == (json.dumps, ["a:1", "b:2"])
    assert consumer["check_crcs"] is False and "linger_ms" not in consumer


@pytest.mark.parametrize(
    "option",
    [
        {"lingerms": "1"},
        {"linger_ms": "soon"},
        {"enable_auto_commit": True},
        {"acks": "0"},
        {"acks": 1},
    ],
)
def test_a_wrong_or_unsafe_option_is_refused(option):
    with pytest.raises(HolueError, match=next(iter(option))):
        client_options(KafkaProducer, "a:1", option)
