"""A worker that says it is ready makes progress, and its lag is true."""

import json
import time
from contextlib import closing
from threading import Event
from unittest.mock import Mock

import pytest
from confluent_kafka import Producer

from galleries import HARMLESS
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker import running
from holue.settings import Settings
from holue.telemetry.health import Health
from holue.transport.contract import Interrupted
from holue_gallery.storage.store import Store
from servers import everything_in, until


def test_a_worker_scores_before_it_joins_its_group_and_stores_nothing_of_that(
    redis, abuse, monkeypatch
):
    scored, score, before = [], Scorer.score, everything_in(redis)
    monkeypatch.setattr(Scorer, "score", lambda *given: scored.append(score(*given)) or scored[-1])
    monkeypatch.setattr(running, "gc", Mock())  # its settings would outlast the test
    monkeypatch.setattr(running, "open_transport", Mock(side_effect=KeyboardInterrupt))
    settings = Settings(track_waves=True, track_authors=True)
    with pytest.raises(KeyboardInterrupt):
        running.run_worker(settings, redis, Store(redis), Event(), None, lambda _: None)
    assert [len(each.decisions.matches) for (each,) in scored] == [1]
    assert everything_in(redis) == before


def test_a_worker_outside_its_group_is_not_ready_and_counts_every_partition(
    kafka, abuse, monkeypatch
):
    monkeypatch.setattr("holue.pipeline.worker.loop.CHECK_SECONDS", 0.2)
    with kafka.worker() as worker:
        health, lag = worker._health, lambda: worker._metrics.registry.get_sample_value("holue_lag")
        until(lambda: health.unready() == f"waiting for the topic {kafka.prefix}.items")
        kafka.create(partitions=1)
        kafka.send_texts([HARMLESS] * 2)
        until(lambda: kafka.acknowledged() == 2 and not health.unready() and lag() == 0)

        group = worker._transport._consumer._coordinator
        with monkeypatch.context() as patch:
            patch.setattr(group, "poll", lambda timeout_ms: time.sleep(0.05))  # it cannot join
            group.request_rejoin()
            kafka.admin.create_partitions({f"{kafka.prefix}.items": 2})
            producer = Producer({"bootstrap.servers": kafka.defaults["brokers"]})
            for _ in range(7):
                producer.produce(f"{kafka.prefix}.items", json.dumps({"text": "hi"}), partition=1)
            assert producer.flush(30) == 0
            until(lambda: health.unready() == "waiting for its consumer group" and lag() == 7, 20)
        until(lambda: kafka.acknowledged() == 9 and not health.unready() and lag() == 0)


def test_a_partition_that_is_passed_over_is_an_outage_and_a_transactions_end_is_not(
    kafka, monkeypatch
):
    monkeypatch.setattr("holue.transport.kafka_reader.STUCK_SECONDS", 0.5)
    kafka.create(partitions=1)
    producer = Producer(
        {"bootstrap.servers": kafka.defaults["brokers"], "transactional.id": kafka.prefix}
    )
    producer.init_transactions(30)
    for end in producer.commit_transaction, producer.abort_transaction:
        producer.begin_transaction()
        producer.produce(f"{kafka.prefix}.items", b"item")
        producer.flush(30), end(30)

    def lag():
        transport.publish([], transport.poll(10, 0.1))
        return transport.backlog().waiting

    with closing(kafka.transport(kafka.settings())) as transport:
        transport.publish([], until(lambda: transport.poll(10, 0.1)))
        until(lambda: lag() == 0, 20)
        monkeypatch.setattr(
            transport._consumer._fetcher, "fetch_records", lambda *_, **__: ({}, True)
        )
        kafka.send(b"never brought")
        with pytest.raises(Interrupted, match=r"records wait in .*:0, and none arrive"):
            until(lambda: lag() != 1, 20)


def test_a_worker_that_stands_still_is_unready_long_before_it_is_dead():
    health = Health(hung_seconds=300)
    health.waiting_for = None
    assert health.unready() is None
    health.beat(time.monotonic() - 25)
    assert (health.unready(), health.dead()) == ("nothing has moved for 25 s", None)
