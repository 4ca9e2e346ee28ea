"""On Redis Streams, other items' entries lose an erased text that their contexts quote."""

import json
from unittest.mock import patch

import pytest

from galleries import HARMLESS, SCAM
from holue.admin.erasing import Eraser
from holue.stream.texts import StreamTexts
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
    assert not eraser.resume()[0].done
    ((_, [(_, fields)]),) = redis.xreadgroup("the platform's", "a", {items: ">"}, noack=True)
    assert json.loads(fields[b"value"]) == REPLY
    assert eraser.resume()[0].done and "quokka" not in everything_in(redis)
    assert redis_stream.decisions(2)["reply"]["context"] == CLEARED


def test_a_dead_letter_keeps_all_but_the_quote(redis, holue):
    broken = json.dumps(REPLY)[:-1].encode() + b"\xff"
    redis.xadd("holue.dead", {"value": broken, "holue.cause": "not JSON"})
    holue("erase", "--text", "Another text, which it does not quote")
    ((offset, _),) = redis.xrange("holue.dead")
    redis.xadd("holue.items", {"value": json.dumps({"id": "post", "text": SECRET})})
    holue("erase", "--id", "post")
    ((copied, fields),) = redis.xrange("holue.dead")
    mended = json.dumps(REPLY | {"context": CLEARED})[:-1].encode() + b"\xff"
    assert copied != offset and fields == {b"value": mended, b"holue.cause": b"not JSON"}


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
