"""Each point of failure in docs/operations.md that one worker can be shown to survive."""

import json
import os
import signal
import sys
import time
from contextlib import closing
from threading import Event

import httpx
import psutil
import pytest
from kafka import TopicPartition

from galleries import HARMLESS, SCAM
from holue.transport.contract import Output
from holue_gallery.errors import HolueError
from servers import free_ports, until

POISON = "this one breaks the model"
# The command, with a backbone that ends the process when it meets one text. It is started again by
# forking, which saves importing torch each time.
DEADLY = f"""
import os, sys
import holue.pipeline.worker.running
from holue.cli import main
from holue.encoder.encoder import Encoder
run = Encoder.run
Encoder.run = lambda self, batch: os._exit(9) if [{POISON!r}] in batch.plain else run(self, batch)
os.environ["HOLUE_PROCESS_NUMBER"] = "0"  # so that a worker ends with this process
while os.fork():
    print("ended with", os.waitstatus_to_exitcode(os.wait()[1]), file=sys.stderr, flush=True)
main()
"""


def breaking(when):
    def wrap(scorer):
        def run(batch, run=scorer.encoder.run):
            if when(batch.plain):
                raise IndexError(f"no such token in {batch.plain}")
            return run(batch)

        scorer.encoder.run = run
        return scorer

    return wrap


def test_an_item_that_breaks_scoring_goes_to_review_alone(redis_stream, abuse, caplog):
    redis_stream.send_texts([HARMLESS, POISON, SCAM, HARMLESS])
    with redis_stream.worker(breaking(lambda plain: [POISON] in plain)):
        found = redis_stream.decisions(4)
    assert [found[n]["action"] for n in "0123"] == ["allow", "flag", "block", "allow"]
    assert (found["1"]["status"], found["1"]["reasons"]) == ("pending", ["scoring_failed"])
    assert redis_stream.read("review")[0].json["text"] == POISON
    assert "IndexError" in caplog.text and POISON not in caplog.text


def test_a_model_that_fails_on_everything_stops_the_worker(redis_stream, abuse):
    redis_stream.send_texts([HARMLESS, SCAM])
    with pytest.raises(IndexError), redis_stream.worker(breaking(lambda _: True)) as worker:
        worker.running.exception(60)
    assert (redis_stream.acknowledged(), redis_stream.read("decisions")) == (0, [])


def test_an_item_that_kills_the_process_is_isolated(stream, abuse, tmp_path):
    stream.send_texts([HARMLESS, POISON, SCAM])
    log = tmp_path / "log"
    with stream.process(log, program=[sys.executable, "-c", DEADLY]):
        until(lambda: stream.acknowledged() == 3 or log.read_text().count("ended with") > 6)
    assert 2 <= log.read_text().count("ended with 9") <= 6, log.read_text()
    found = stream.decisions(3)
    assert [found[n]["reasons"] for n in "012"] == [[], ["scoring_failed"], []]


def test_a_flood_of_dead_letters_stops_the_worker_and_can_be_replayed(
    stream, abuse, holue, monkeypatch
):
    stream.send(*({"id": n, "body": HARMLESS} for n in range(150)), b"{bad", key=b"k")
    with pytest.raises(HolueError, match="--max-dead-share"), stream.worker() as worker:
        worker.running.exception(60)
    assert stream.acknowledged() < 100
    with stream.worker(max_dead_share=1):
        until(lambda: stream.acknowledged() == 151)
    sent = max(int(letter.headers["holue.timestamp"]) for letter in stream.read("dead"))

    monkeypatch.setenv("HOLUE_TEXT_FIELD", "body")
    flags = ["--topic-prefix", stream.prefix, "--group", stream.prefix]
    flags += ["--brokers", stream.defaults["brokers"]] if stream.is_kafka else []
    assert "Replayed 150; 1 still" in holue("replay-dead", *flags).stdout
    with stream.worker():
        decisions = stream.expect("decisions", 150)
    assert {each.key for each in decisions} == {b"k"} and stream.read("dead")[-1].value == b"{bad"
    first_sent = time.strftime("%Y-%m-%dT%H:%M:%S.999999Z", time.gmtime(sent / 1000))
    assert max(each.json["item_at"] for each in decisions) <= first_sent


def test_items_deleted_unread_are_counted(stream):
    stream.send(b"first", key=b"k")
    with closing(stream.transport(stream.settings())) as transport:
        (first,) = until(lambda: transport.poll(10, 0.2))
        transport.publish([], [first])
    stream.send(*[b"later"] * 6, key=b"k")
    if stream.is_kafka:
        stream.admin.delete_records({TopicPartition(first.topic, first.partition): 5})
    else:
        stream.redis.xtrim(first.topic, maxlen=2, approximate=False)
    with closing(stream.transport(stream.settings())) as transport:
        assert len(until(lambda: transport.poll(1, 0.2))) == 1
        assert transport.backlog() == (1, 4) and transport.backlog().lost == 0


def test_a_worker_that_lost_its_partitions_is_fenced(kafka):
    kafka.create(partitions=1)
    kafka.send(b"item")
    options = kafka.defaults["kafka"] | {"max_poll_interval_ms": 3000}
    settings = kafka.settings(exactly_once=True, kafka=options)

    def output(value):
        return [[Output(settings.topics.decisions, None, value)]]

    with closing(kafka.transport(settings)) as zombie:
        held = until(lambda: zombie.poll(10, 0.2))
        member = zombie._member
        with closing(kafka.transport(settings)) as heir:
            assert heir.publish(output(b"heir"), until(lambda: heir.poll(10, 0.2)))
            zombie._membership = lambda: member  # as if it had been frozen, and noticed nothing
            assert not zombie.publish(output(b"zombie"), held)
    assert ([each.value for each in kafka.read("decisions")], kafka.acknowledged()) == (
        [b"heir"],
        1,
    )


def test_a_hung_worker_fails_its_liveness_probe(redis_stream, abuse):
    free = Event()
    with redis_stream.worker(breaking(lambda _: not free.wait(60)), hung_seconds=1) as worker:
        time.sleep(1.5)
        assert worker._health.dead() is None
        redis_stream.send_texts([SCAM])
        assert "nothing has moved" in until(worker._health.dead)
        free.set()
        until(lambda: not worker._health.dead())


def test_probes_metrics_and_json_logs_of_several_processes(
    redis_stream, admin, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOLUE_LOG_FORMAT", "json")
    (port,), log = free_ports(1), tmp_path / "log"

    def get(path, number=0):
        try:
            return httpx.get(f"http://127.0.0.1:{port + number}{path}", trust_env=False)
        except httpx.TransportError:
            return httpx.Response(599)

    with redis_stream.process(log, "--processes", "2", "--metrics-port", str(port)) as parent:
        until(lambda: "waiting for a gallery" in get("/readyz").text)
        assert (get("/healthz").status_code, get("/readyz").status_code) == (200, 503)
        admin.standard("abuse")
        until(lambda: get("/readyz").is_success and get("/readyz", 1).is_success)
        redis_stream.send({"text": SCAM}, b"{bad " + SCAM.encode())
        for line in [
            'holue_decisions_total{action="block",status="final"} 1.0',
            "holue_dead_letters_total 1.0",
            'holue_snapshot_version{gallery="abuse"} 2.0',
            'holue_stage_seconds_count{stage="backbone"}',
            'holue_stage_seconds_count{stage="publish"}',
        ]:
            until(lambda line=line: line in get("/metrics").text + get("/metrics", 1).text)
        os.kill(psutil.Process(parent.pid).children()[0].pid, signal.SIGKILL)
        until(lambda: log.read_text().count("reading") == 3)
        children = psutil.Process(parent.pid).children()
        parent.terminate()
        assert parent.wait(60) == 0 and not any(child.is_running() for child in children)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert any("starting it again" in line["message"] for line in lines) and SCAM not in str(lines)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_each_codec_from_and_to_another_client(kafka, abuse, codec):
    from confluent_kafka import Consumer, Producer

    kafka.create()
    servers = {"bootstrap.servers": kafka.defaults["brokers"]}
    producer = Producer(servers | {"compression.type": codec})
    for number in range(20):
        producer.produce(f"{kafka.prefix}.items", json.dumps({"id": number, "text": SCAM}))
    assert producer.flush(30) == 0
    with kafka.worker(
        kafka=kafka.defaults["kafka"] | {"compression_type": codec}, exactly_once=True
    ):
        until(lambda: kafka.acknowledged() == 20)
    with closing(
        Consumer(servers | {"group.id": codec, "auto.offset.reset": "earliest"})
    ) as reader:
        reader.subscribe([f"{kafka.prefix}.decisions"])
        assert [json.loads(each.value())["action"] for each in reader.consume(20, 60)] == [
            "block"
        ] * 20
