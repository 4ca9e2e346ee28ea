"""Verdicts as corrections, samples as measurements, and erasing."""

import json

import pytest

from desks import Office, record
from galleries import DELIVERY, HARMLESS, SCAM, examples
from holue.demo import sample_posts
from holue.review import learning, samples
from holue.review.arrivals import Delivery
from holue.review.policies import Policies
from holue_gallery.contents import Row, text_id


@pytest.fixture
def office(redis):
    return Office(redis, audits_per_hour=1e9)


def learn(office, admin, **options):
    return learning.learn(office.queue, admin.store, admin.embedder, "abuse", **options)


def test_verdicts_become_one_version_that_a_rollback_undoes(office, admin, abuse):
    office.receive(record(1, SCAM, p_error=0.9), record(2, DELIVERY, label=None))
    office.settle("a", None), office.settle("a", "crypto_scam")
    before = abuse.gallery.head()
    assert learn(office, admin) == before + 1
    assert abuse.labels(SCAM, DELIVERY) == [None, "crypto_scam"]
    abuse.editor.rollback(before)
    assert (learn(office, admin), abuse.labels(SCAM, DELIVERY)) == (None, ["crypto_scam", None])


def test_an_undone_verdict_is_unlearned_and_an_admins_example_stays(office, admin, abuse):
    enrolled = examples("crypto_scam")[0].text
    office.receive(record(1, enrolled, p_error=0.9), record(2, SCAM))
    office.settle("a", None), office.settle("a", None)
    learn(office, admin)
    assert abuse.labels(enrolled, SCAM) == ["crypto_scam", None]
    office.undo("a")
    learn(office, admin)
    assert text_id(SCAM) not in abuse.contents.entries


def test_a_harmful_batch_waits_for_an_admin(office, admin, abuse, monkeypatch):
    monkeypatch.setattr(
        "holue_gallery.editing.editor.harms", lambda *_: ["harassment would suffer"]
    )
    office.receive(record(1, SCAM))
    office.settle("a", None)
    assert learn(office, admin) is None
    assert learning.waiting(office.queue)["abuse"].held_because == ["harassment would suffer"]
    assert learn(office, admin, force=True) and not learning.waiting(office.queue)


def test_only_random_samples_measure_the_error_rate(office, abuse, store, redis):
    office.receive(*(record(f"escalated {n}") for n in range(5)))
    for n in range(40):
        redis.delete(office.queue.key("audit-pause"))
        sample = record(n, label=None, p_error=0.05, reasons=[])
        samples.keep_samples(office.queue, [Delivery(sample)])
    while case := office.next("a"):
        office.settle("a", "crypto_scam" if case.id in ["0", "1", "2", "3"] else None)
    (found,) = samples.measure(office.queue, Policies(store))
    assert (found.verdicts, found.measured_error) == (40, 0.1)
    assert found.predicted_error == pytest.approx(0.05)
    assert found.interval == pytest.approx((0.04, 0.23), abs=0.005)
    assert found.suggested_unknown_share == pytest.approx(0.9, abs=0.015)


def everything_in(redis):
    readers = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"stream": redis.xrange,
        b"set": redis.smembers,
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"zset": lambda key: redis.zrange(key, 0, -1),
    }
    return repr([readers[redis.type(key)](key) for key in redis.scan_iter()])


@pytest.mark.parametrize("how", [["--id", "7"], ["--text", f" {DELIVERY}"]])
def test_erasing_leaves_no_copy_and_nothing_brings_it_back(office, admin, abuse, redis, holue, how):
    item = record(7, DELIVERY)
    office.receive(item)
    office.settle("a", "crypto_scam")
    with_it = learn(office, admin)
    office.receive(record("repost", DELIVERY), record("other", HARMLESS))
    samples.keep_samples(office.queue, [Delivery(item)])
    redis.xadd("holue.items", {"value": json.dumps({"id": 7, "text": DELIVERY})})
    redis.xadd("holue.review", {"value": item.model_dump_json()})
    redis.xadd("holue.dead", {"value": json.dumps({"id": 7, "text": DELIVERY})[:-1]})
    assert "1 in galleries" in holue("erase", *how).stdout
    assert DELIVERY not in everything_in(redis) and HARMLESS in everything_in(redis)
    assert office.outbox[-1]["id"] == "repost" and office.outbox[-1]["status"] == "expired"

    abuse.editor.rollback(with_it)
    office.receive(record("replayed", DELIVERY, at=office.now - 60))
    samples.keep_samples(office.queue, [Delivery(item)])
    assert abuse.edit(lambda old: old.background([Row(DELIVERY)])).erased == 1
    assert DELIVERY not in everything_in(redis)
    assert abuse.labels(sample_posts("crypto_scam")[0]) == ["crypto_scam"]

    office.now += 600
    office.receive(record("posted again later", DELIVERY, p_error=0.9, at=office.now))
    assert office.next("a").id == "posted again later"
