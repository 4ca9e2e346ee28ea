import json

import pytest

from consoles import console
from galleries import DELIVERY, HARMLESS, SCAM
from holue.demo import sample_posts
from holue.review import learning
from holue.review.intake import keep_samples
from holue.review.items import Delivery
from holue_gallery.contents import Row
from reviews import Office, record
from servers import until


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
def test_erasing_leaves_no_copy_and_nothing_brings_it_back(admin, abuse, redis, holue, how):
    office, item = Office(redis), record(7, DELIVERY)
    office.receive(item)
    office.settle("a", "crypto_scam")
    with_it = learning.learn(office.queue, admin.store, admin.embedder, "abuse")
    office.receive(record("repost", DELIVERY), record("other", HARMLESS))
    keep_samples(office.queue, 1e9, [Delivery(item)])
    redis.xadd("holue.items", {"value": json.dumps({"id": 7, "text": DELIVERY})})
    redis.xadd("holue.review", {"value": item.model_dump_json()})
    redis.xadd("holue.dead", {"value": json.dumps({"id": 7, "text": DELIVERY})[:-1]})
    assert "1 in galleries" in holue("erase", *how).stdout
    assert DELIVERY not in everything_in(redis) and HARMLESS in everything_in(redis)
    assert office.outbox[-1]["id"] == "repost" and office.outbox[-1]["status"] == "expired"

    abuse.editor.rollback(with_it)
    office.receive(record("replayed", DELIVERY, at=office.now - 60))
    keep_samples(office.queue, 1e9, [Delivery(item)])
    assert abuse.edit(lambda old: old.background([Row(DELIVERY)])).erased == 1
    assert DELIVERY not in everything_in(redis)
    assert abuse.labels(sample_posts("crypto_scam")[0]) == ["crypto_scam"]

    office.now += 600
    office.receive(record("posted again later", DELIVERY, p_error=0.9, at=office.now))
    assert office.next("a").id == "posted again later"


def test_whatever_a_running_installation_stores_of_a_text_is_erased(redis_stream, abuse, redis):
    """It names no store, so one that keeps the text and was never registered makes it fail."""
    text = f"{SCAM} at quokkafund"
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], always_review=True))
    with redis_stream.worker(sample_rate=1), console(redis_stream) as site:
        admin = site.api()
        redis_stream.send({"id": "a", "text": text}, json.dumps({"text": text}).encode()[:-1])
        case = until(lambda: admin.post("/v1/review/next").json())
        about = {"decision_id": case["decision_id"]}
        admin.post("/v1/verdicts", json=about | {"labels": {"abuse": None}}).raise_for_status()
        admin.post("/v1/galleries/abuse/learn", json={}).raise_for_status()
        admin.post("/v1/appeals", json=about).raise_for_status()
        until(lambda: site.components.queue.samples.recent(1) and redis_stream.read("dead"))
        assert "quokkafund" in everything_in(redis)
        counts = admin.post("/v1/erase", json={"ids": ["a"]}).json()
    assert counts == {"queue and samples": 2, "streams": 5, "galleries": 1}
    assert "quokkafund" not in everything_in(redis)
