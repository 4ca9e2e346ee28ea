"""On Redis Streams, other items' entries lose an erased text that their contexts quote."""

import json
from unittest.mock import patch

import pytest

from galleries import HARMLESS, SCAM
from holue.admin.erasing import Eraser
from holue.review.intake import take_reviews
from holue.review.revising import revised
from holue.transport.opening import open_transport
from holue.transport.redis_texts import StreamTexts
from reviews import Office, record
from servers import everything_in

SECRET = 'My quokka has been "sleeping" in the café since Tuesday'
REPLY = {"id": "reply", "text": SCAM, "context": {"parent": SECRET, "room": 7}}
CLEARED = {"parent": "[erased]", "room": 7}


@pytest.fixture
def eraser(redis_stream, redis):
    return Eraser(redis_stream.settings(), redis, None)


def decide(stream, *items):
    stream.send(*items)
    with patch.object(StreamTexts, "index"), stream.worker(sample_rate=1):
        stream.decisions(stream.sent)


@pytest.mark.parametrize("indexed", [False, True])
def test_a_replys_outputs_stay_without_the_quote(redis_stream, abuse, redis, eraser, indexed):
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], always_review=True))
    same_words = {"id": "same words", "text": SECRET}
    decide(redis_stream, {"id": "post", "author": "x", "text": SECRET}, REPLY, same_words)
    before = redis_stream.decisions(3)
    if indexed:
        StreamTexts(redis, redis_stream.settings()).index()
    assert eraser.consequences([], [], ["x"]).replies == 1
    assert eraser.erase([], [], "admin", ["x"]).done
    after = redis_stream.decisions(3)
    assert after == before | {"reply": before["reply"] | {"context": CLEARED}}
    assert len(redis_stream.read("decisions")) == 3
    for topic in "review", "samples":
        (copy,) = (each.json for each in redis_stream.read(topic) if each.json["id"] == "reply")
        assert (copy["text"], copy["context"]) == (SCAM, CLEARED)
    assert [each.json for each in redis_stream.read("items")] == [same_words]
    assert eraser.erase(["same words"], [], "admin").done and "quokka" not in everything_in(redis)


def test_a_reply_stays_until_every_group_has_read_it(redis_stream, abuse, redis, eraser):
    decide(redis_stream, {"id": "other", "text": HARMLESS})
    redis.xgroup_create(items := f"{redis_stream.prefix}.items", "the platform's", "$")
    redis_stream.send(REPLY)
    assert [*eraser.erase([], [SECRET], "admin").waiting] == ["streams"]
    decide(redis_stream)
    assert eraser.resume()[0].waiting["streams"].endswith("read them: the platform's")
    ((_, [(_, fields)]),) = redis.xreadgroup("the platform's", "a", {items: ">"}, noack=True)
    assert json.loads(fields[b"value"]) == REPLY
    assert eraser.resume()[0].done and "quokka" not in everything_in(redis)
    assert redis_stream.decisions(2)["reply"]["context"] == CLEARED


def test_a_thread_that_goes_on_does_not_hold_the_erasure_up(redis_stream, abuse, redis, eraser):
    slow = open_transport(redis_stream.settings(), redis, source="decisions")
    decide(redis_stream, REPLY)
    assert not eraser.erase([], [SECRET], "admin").done
    slow.publish([], slow.poll(10, 0))
    decide(redis_stream, later := REPLY | {"id": "later"})
    assert eraser.resume()[0].done
    assert [each.json for each in redis_stream.read("items")] == [later]


@pytest.mark.parametrize("named", [{"ids": ["b"]}, {"authors": ["bob"]}])
def test_a_reply_that_has_left_the_stream_can_still_be_erased(redis_stream, abuse, eraser, named):
    words = "Has the wombat been sleeping there too?"
    reply = {"id": "b", "author": "bob", "text": words, "context": SECRET}
    redis_stream.send(reply, {"id": "c", "text": HARMLESS, "context": words})
    with redis_stream.worker(sample_rate=0):
        redis_stream.decisions(2)
    assert eraser.erase([], [SECRET], "admin").done
    assert eraser.erase(**{"ids": [], "texts": [], "by": "admin"} | named).done
    assert "wombat" not in everything_in(redis_stream.redis)


def add(redis, topic, value):
    redis.xadd(
        f"holue.{topic}", {"value": value if isinstance(value, bytes) else json.dumps(value)}
    )


def values(redis, topic):
    return [json.loads(fields[b"value"]) for _, fields in redis.xrange(f"holue.{topic}")]


def test_a_reply_is_not_deleted_before_any_worker_has_run(redis, holue):
    add(redis, "items", REPLY)
    assert "read them: holue" in holue("erase", "--text", SECRET, status=3).stdout
    assert values(redis, "items") == [REPLY]


def test_a_reply_stays_until_its_decision_has_been_read(redis_stream, abuse, redis, eraser):
    """The recorder looks its text up then."""
    recorder = open_transport(redis_stream.settings(), redis, source="decisions")
    decide(redis_stream, REPLY)
    assert not eraser.erase([], [SECRET], "admin").done
    assert [each.json for each in redis_stream.read("items")] == [REPLY]
    recorder.publish([], recorder.poll(10, 0))
    assert eraser.resume()[0].done and "quokka" not in everything_in(redis)
    assert recorder.backlog() == (1, 0)  # the copy waits, and nothing counts as lost


@pytest.mark.parametrize("read_before", [False, True])
def test_items_that_a_replay_has_recalled_are_not_queued_again(redis, abuse, read_before):
    office = Office(redis)
    for number in range(10):
        waiting = record(number, context={"parent": SECRET})
        for each in waiting, revised(waiting, 0, office.now + 1, status="final", action="allow"):
            add(redis, "review", each.model_dump_json().encode())
    StreamTexts(redis, office.settings).index()
    for is_due in read_before, True:
        if is_due:
            take_reviews(office.queue, open_transport(office.settings, redis, source="review"))
        assert Eraser(office.settings, redis, None).erase([], [SECRET], "admin").done
    assert office.queue.depth().items == 0 and redis.xlen("holue.review") == 20 * (not read_before)


def test_another_persons_post_of_the_same_words_keeps_them(redis, holue):
    add(redis, "items", {"id": "post", "text": SECRET})
    add(redis, "review", record("repost", SECRET, context=SECRET).model_dump_json().encode())
    add(redis, "dead", letter := {"id": "other", "body": SECRET})
    holue("erase", "--id", "post")
    assert [(x["text"], x["context"]) for x in values(redis, "review")] == [(SECRET, "[erased]")]
    assert values(redis, "dead") == [letter]


def test_a_dead_letter_keeps_all_but_the_quote(redis, holue, monkeypatch):
    monkeypatch.setenv("HOLUE_CONTEXT_FIELD", "post.about")
    add(redis, "dead", {"id": "reply", "post": {"body": SCAM, "about": REPLY["context"]}})
    holue("erase", "--text", SECRET)
    assert values(redis, "dead") == [{"id": "reply", "post": {"body": SCAM, "about": CLEARED}}]


def test_a_dead_letter_waits_for_no_replay_and_is_not_replayed_twice(redis, holue):
    for id_ in "replayed", "waiting":
        add(redis, "dead", {"id": id_, "context": SECRET})
    redis.xgroup_create("holue.dead", "holue.dead", redis.xrange("holue.dead")[0][0])
    holue("erase", "--text", SECRET)
    assert values(redis, "dead") == [{"id": "waiting", "context": "[erased]"}]


def test_a_dead_letter_that_is_broken_json_keeps_its_other_bytes(redis, holue):
    broken = json.dumps(REPLY)[:-1].encode() + b"\xff"
    redis.xadd("holue.dead", {"value": broken, "holue.cause": "not JSON"})
    add(redis, "items", {"id": "post", "text": SECRET})
    holue("erase", "--id", "post")
    ((_, fields),) = redis.xrange("holue.dead")
    mended = json.dumps(REPLY | {"context": CLEARED})[:-1].encode() + b"\xff"
    assert fields == {b"value": mended, b"holue.cause": b"not JSON"}


def test_a_quote_in_a_context_that_is_too_deep_to_pass_on_goes_too(redis_stream, abuse, eraser):
    context = {"text": SECRET}
    for _ in range(40):
        context = {"parent": context}
    decide(redis_stream, REPLY | {"context": context})
    assert eraser.erase([], [SECRET], "admin").done
    assert "quokka" not in everything_in(redis_stream.redis)


def test_a_revision_that_is_published_late_loses_the_quote_too(redis, abuse):
    office = Office(redis)
    office.receive(record("reply", context={"parent": SECRET}))
    office.settle("ana", None)
    eraser = Eraser(office.settings, redis, None)
    assert not eraser.erase([], [SECRET], "admin").done
    office.queue.outbox.relay(
        lambda some: redis.xadd("holue.decisions", {"value": some[0][1].model_dump_json()})
    )
    assert eraser.resume()[0].done and "quokka" not in everything_in(redis)
    assert redis.xlen("holue.decisions") == 1
