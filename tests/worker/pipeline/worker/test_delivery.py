"""At least once, live edits and stopping, on each transport."""

import signal
import time
from contextlib import closing
from threading import Event

import pytest

from galleries import DELIVERY, HARMLESS, SCAM, examples
from holue.demo import sample_posts
from holue.transport.contract import Output
from servers import until

POSTS = sample_posts("ordinary") + sample_posts("harassment")


def test_kill_9_loses_nothing(stream, abuse, tmp_path):
    abuse.edit(lambda old: old.set_classes(["harassment"], always_review=True))
    stream.send_texts(POSTS * 10)
    with stream.process(tmp_path / "log", "--batch-size", "32") as first:
        stream.expect("decisions", 64)
        first.kill()
    assert stream.acknowledged() < stream.sent
    with stream.worker():
        until(lambda: stream.acknowledged() == stream.sent)

    decisions = [message.json for message in stream.read("decisions")]
    assert {each["id"] for each in decisions} == set(map(str, range(stream.sent)))
    assert len({each["decision_id"] for each in decisions}) == stream.sent
    pending = {each["decision_id"] for each in decisions if each["status"] == "pending"}
    assert len(pending) > 200
    assert pending == {record.json["decision_id"] for record in stream.read("review")}


def test_sigterm_finishes_the_batch_and_repeats_nothing(stream, abuse, tmp_path):
    stream.send_texts(POSTS * 10)
    with stream.process(tmp_path / "log", "--batch-size", "32") as process:
        stream.expect("decisions", 32)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert len(stream.read("decisions")) == stream.acknowledged() < stream.sent
    with stream.worker():
        until(lambda: stream.acknowledged() == stream.sent)
    assert len(stream.read("decisions")) == stream.sent


def test_a_record_that_was_not_acknowledged_comes_again(stream):
    stream.send_texts([HARMLESS])
    polled = []
    for _ in range(2):
        with closing(stream.transport(stream.settings())) as transport:
            polled += until(lambda transport=transport: transport.poll(10, 0.2))
    assert polled[0]._replace(resumed=True) == polled[1]


def test_a_failed_output_acknowledges_nothing_and_stops_later_stages(stream):
    stream.send_texts([HARMLESS])
    topics = stream.settings().topics
    with closing(stream.transport(stream.settings())) as transport:
        records = until(lambda: transport.poll(10, 0.2))
        if not stream.is_kafka:
            stream.redis.set(topics.review, "not a stream")
        else:
            stream.limit_topic("review", 500)
        stages = [
            [Output(topics.review, None, b"r" * 1000)],
            [Output(topics.decisions, None, b"d")],
        ]
        with pytest.raises(Exception, match=r"WRONGTYPE|stays uncommitted"):
            transport.publish(stages, records)
    assert (stream.acknowledged(), stream.read("decisions")) == (0, [])


def test_a_batch_fills_until_its_deadline(stream, abuse):
    with stream.worker(batch_size=3, batch_wait_ms=60_000):
        for text in POSTS[:3]:
            stream.send_texts([text])
            time.sleep(0.3)
        decisions = stream.decisions(3).values()
    assert len({each["decided_at"] for each in decisions}) == 1


def test_an_edit_applies_to_the_next_batch(stream, abuse):
    with stream.worker():
        stream.send_texts([DELIVERY])
        before = stream.decisions(1)["0"]["matches"][0]
        version = abuse.add(examples("delivery_scam")).published.version
        stream.send_texts([DELIVERY])
        after = stream.decisions(2)["1"]["matches"][0]
    assert (before["label"], before["version"]) == (None, version - 1)
    assert (after["label"], after["version"]) == ("delivery_scam", version)


def test_a_worker_waits_for_a_gallery_and_says_why(stream, admin, tmp_path):
    log = tmp_path / "log"
    stream.send_texts([SCAM])
    with stream.process(log, "--gallery", "late"):
        until(lambda: "there is no gallery late" in log.read_text())
        late = admin.create("late")
        until(lambda: "late has no class" in log.read_text())
        assert stream.read("decisions") == []
        late.add(examples("crypto_scam"))
        assert stream.decisions(1)["0"]["matches"][0]["label"] == "crypto_scam"


def test_a_worker_loads_no_training_code(stream, abuse, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")  # which lists every import in the log
    stream.send_texts([SCAM])
    with stream.process(tmp_path / "log", "--gallery", "late"):
        until(lambda: "there is no gallery late" in (tmp_path / "log").read_text())
        abuse.admin.create("late").add(examples("crypto_scam"))
        stream.decisions(1)
    imports = (tmp_path / "log").read_text()
    assert "holue.admin.migrating" in imports and "holue_gallery.model.stacker" in imports
    assert "holue_gallery.fit" not in imports and "holue_gallery.editing" not in imports


def test_a_slow_batch_is_not_given_to_another_worker(stream, abuse):
    def slow(scorer):
        def score(items, *how, score=scorer.score):
            if not busy.is_set():
                busy.set()
                time.sleep(7)  # more than twice the limit below, on either transport
            return score(items, *how)

        scorer.score = score
        return scorer

    busy = Event()
    options = stream.defaults.get("kafka", {}) | {"max_poll_interval_ms": 3000}
    stream.send_texts([SCAM] * (5 if stream.is_kafka else 1))  # so many that it stops polling
    with stream.worker(slow, kafka=options, batch_size=1):
        assert busy.wait(60)
        if stream.is_kafka:
            # A rival's joining would itself move partitions, so the broker is asked who has them.
            holder = stream.members()
            while stream.acknowledged() < stream.sent:
                assert stream.members() == holder != []
                time.sleep(0.2)
        else:
            with closing(stream.transport(stream.settings())) as rival:
                while not stream.acknowledged():
                    assert rival.poll(10, 0.2) == []
    assert len(stream.read("decisions")) == stream.sent


def test_since_decides_recent_items_again_and_exits(stream, abuse, holue, monkeypatch):
    stream.send_texts(["an old one"])
    time.sleep(1)
    recent = time.time()
    stream.send_texts([DELIVERY, HARMLESS])
    with stream.worker():
        first = stream.decisions(3)
    abuse.add(examples("delivery_scam"))
    if stream.is_kafka:
        monkeypatch.setenv("HOLUE_BROKERS", stream.defaults["brokers"])
    since = f"{time.time() - recent + 0.5:.3f}s"
    holue("run", "--since", since, "--topic-prefix", stream.prefix, "--group", stream.prefix)

    again = stream.decisions(5)
    assert (len(stream.read("decisions")), stream.acknowledged()) == (5, 3)
    assert (first["1"]["action"], again["1"]["action"]) == ("allow", "flag")
    assert again["1"]["decision_id"] == first["1"]["decision_id"]
    assert again["1"]["decided_at"] > first["1"]["decided_at"]
    assert again["0"] == first["0"]


def test_scoring_goes_on_while_a_batch_is_stored_until_four_are_in_hand(stream, abuse):
    def counted(scorer):
        def score(items, *how, score=scorer.score):
            scored.extend(items)
            return score(items, *how)

        scorer.score = score
        return scorer

    scored, free = [], Event()
    with stream.worker(counted, batch_size=2, batch_wait_ms=60_000) as worker:
        until(lambda: hasattr(worker, "_transport") and worker._transport.joined)
        worker._transport._publisher.submit(lambda: free.wait(60))  # as if the broker were slow
        try:
            stream.send(*({"id": str(n), "text": POSTS[n]} for n in range(12)), key=b"k")
            until(lambda: (len(scored), len(worker._waiting)) == (6, 2))
            time.sleep(0.3)
            assert (len(scored), len(worker._waiting)) == (6, 2)
            assert (stream.acknowledged(), worker.counts["decided"]) == (0, 0)
        finally:
            free.set()
        until(lambda: stream.acknowledged() == 12)
    assert [each.json["id"] for each in stream.read("decisions")] == [str(n) for n in range(12)]
