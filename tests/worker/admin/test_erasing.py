import json
import os
from unittest.mock import patch

import pytest

from consoles import console
from galleries import DELIVERY, HARMLESS, SCAM
from holue.demo import sample_posts
from holue.review import learning
from holue.review.intake import keep_samples
from holue.review.items import Delivery
from holue.settings import Settings
from holue.transport.redis_retention import trim
from holue.transport.redis_texts import StreamTexts
from holue_gallery.contents import Row
from reviews import Office, record
from servers import everything_in, until


def index_everything(redis):
    """As workers and the service do in the background."""
    office = Office(redis)
    for _ in range(2):
        office.queue.texts.tidy_index()
        office.now += 3600
    with patch("holue.transport.redis_texts.INDEX_SECONDS", 60):
        StreamTexts(redis, Settings()).index()


@pytest.mark.parametrize("how", [["--id", "7"], ["--text", f" {DELIVERY}"]])
@pytest.mark.parametrize("indexed", ["as it came", "after an upgrade", "not yet"])
def test_erasing_leaves_no_copy_and_nothing_brings_it_back(
    admin, abuse, redis, holue, how, indexed
):
    if indexed == "as it came":
        index_everything(redis)
    office, item = Office(redis), record(7, DELIVERY)
    office.receive(item)
    office.settle("a", "crypto_scam")
    with_it = learning.learn(office.queue, admin.store, admin.embedder, "abuse")
    office.receive(record("reply", HARMLESS, context={"parent": DELIVERY, "room": "help"}))
    keep_samples(office.queue, 1e9, [Delivery(item)])
    redis.xadd("holue.items", {"value": json.dumps({"id": 7, "text": DELIVERY})})
    redis.xadd("holue.review", {"value": item.model_dump_json()})
    redis.xadd("holue.dead", {"value": json.dumps({"id": 7, "text": DELIVERY})[:-1]})
    if indexed != "as it came":
        redis.delete(*redis.keys("holue:index*"))
    if indexed == "after an upgrade":
        index_everything(redis)
    said = holue("erase", *how).stdout
    assert "3 in streams, 1 in galleries" in said and "dumps until it is 168 hours old" in said
    assert DELIVERY not in everything_in(redis) and HARMLESS in everything_in(redis)
    assert office.next("a").context == {"parent": "[erased]", "room": "help"}

    abuse.editor.rollback(with_it)
    office.receive(record(7, DELIVERY, at=office.now - 60, decision_id="replayed"))
    keep_samples(office.queue, 1e9, [Delivery(item)])
    assert abuse.edit(lambda old: old.background([Row(DELIVERY)])).erased == 1
    assert DELIVERY not in everything_in(redis)
    assert abuse.labels(sample_posts("crypto_scam")[0]) == ["crypto_scam"]

    office.now += 600
    office.receive(record("posted again later", DELIVERY, p_error=0.9, at=office.now))
    office.expire()
    assert office.next("b").id == "posted again later"


@pytest.mark.parametrize("how", [["--id", "mine"], ["--text", DELIVERY]])
def test_erasing_reads_nothing_of_unrelated_traffic(redis, holue, how):
    office, pipeline = Office(redis), redis.pipeline()
    office.receive(record("mine", DELIVERY), *map(record, range(300)))
    for id_, text in [("mine", DELIVERY), *((n, HARMLESS) for n in range(3000))]:
        pipeline.xadd("holue.items", {"value": json.dumps({"id": id_, "text": text})})
    pipeline.xadd(
        "holue.items", {"value": json.dumps({"id": "mine", "texts": [DELIVERY, *"a" * 300]})}
    )
    pipeline.execute()
    index_everything(redis)
    redis.config_resetstat()
    assert "1 in queue and samples, 2 in streams" in holue("erase", *how).stdout
    assert redis.info()["total_net_output_bytes"] < 30_000


def test_an_index_ends_with_what_it_points_to(redis):
    office = Office(redis)
    office.receive(record(1))
    redis.xadd("holue.items", {"value": json.dumps({"text": HARMLESS})}, id="1000-0")
    index_everything(redis)
    assert redis.keys("holue:index:review:*") and redis.keys("holue:index:stream:*")
    office.now += 35 * 86400
    office.queue.texts.tidy_index(), trim(redis, Settings())
    assert redis.keys("holue:index:*") == []


def test_the_last_of_very_many_texts_is_erased(redis, holue):
    index_everything(redis)
    Office(redis).receive(record(1, texts=[*map(str, range(300)), DELIVERY]))
    assert "1 in queue" in holue("erase", "--text", DELIVERY).stdout
    assert DELIVERY not in everything_in(redis)


def test_entries_that_were_indexed_by_other_fields_are_found(redis, holue):
    redis.xadd("holue.items", {"value": json.dumps({"post": "p-1", "body": DELIVERY})})
    index_everything(redis)
    with patch.dict(os.environ, HOLUE_TEXT_FIELD="body", HOLUE_ID_FIELD="post"):
        assert "1 in streams" in holue("erase", "--id", "p-1").stdout


def test_an_erasure_that_a_full_redis_stopped_is_resumed(abuse, redis, holue):
    text = sample_posts("crypto_scam")[0]
    redis.xadd("holue.items", {"value": json.dumps({"id": "p-1", "text": text})})
    redis.config_set("maxmemory", 1)
    try:
        said = holue("erase", "--id", "p-1", status=3).stdout
        assert "waits for the galleries: Redis is full" in said and "1 in streams" in said
    finally:
        redis.config_set("maxmemory", 0)
    assert "1 in streams, 1 in galleries" in holue("erase", "--resume").stdout
    assert text not in everything_in(redis)


def test_an_id_erases_one_post_and_a_text_erases_all_that_have_it(redis, holue):
    office = Office(redis)
    office.receive(*(record(n, DELIVERY) for n in range(5)))
    holue("erase", "--id", "0")
    case = office.next("a")
    assert [each.id for each in [case, *case.near_copies]] == ["1", "2", "3", "4"]
    holue("erase", "--text", DELIVERY)
    assert office.next("a") is None and DELIVERY not in everything_in(redis)
    events = [each["event"] for each in office.stream("log", b"entry")]
    assert events.count("closed by an erasure") == 5
    assert [each["reasons"] for each in office.outbox] == [["uncertain", "erased"]] * 5


@pytest.mark.parametrize("how", [["--id", "0"], ["--text", DELIVERY]])
def test_items_that_wait_for_a_worker_are_still_decided(redis_stream, abuse, holue, how):
    redis_stream.send_texts([DELIVERY])
    with redis_stream.worker():
        redis_stream.decisions(1)
    redis_stream.send({"id": "1", "text": DELIVERY}, {"id": "2", "texts": [HARMLESS, DELIVERY]})
    with patch.dict(os.environ, HOLUE_GROUP=redis_stream.prefix):
        waits, prefix = how[0] == "--text", ["--topic-prefix", redis_stream.prefix]
        said = holue("erase", *how, *prefix, status=3 if waits else 0).stdout
        assert ("entries stay until these consumer groups have read them" in said) == waits
        with redis_stream.worker():
            assert redis_stream.decisions(3).keys() == {"0", "1", "2"}
        redis_stream.send({"id": "posted afterwards", "text": DELIVERY})
        holue("erase", "--resume", *prefix)
    left = [each.json["id"] for each in redis_stream.read("items")]
    assert left == (["posted afterwards"] if waits else ["1", "2", "posted afterwards"])


def test_an_unreadable_item_is_erased_by_its_id_and_a_wrong_id_is_told(redis, holue):
    for id_ in "c-1", "c-2":
        redis.xadd("holue.dead", {"value": json.dumps({"id": id_, "text": f"by {id_}"})[:-1]})
    redis.xadd("holue.dead", {"value": '{"text": "with no id"'})
    redis.xadd("holue.dead", {"value": '{"user": {"id": "c-1"}, "id": "c-4"}'})
    assert "1 in streams" in holue("erase", "--id", "c-1").stdout
    assert "by c-1" not in everything_in(redis) and redis.xlen("holue.dead") == 3
    assert "No store holds a copy" in holue("erase", "--id", "c-3").stdout
    logged = Office(redis).stream("log", b"entry")
    assert [each["event"] for each in logged] == ["erase", "erase, which found no copy"]


def test_whatever_a_running_installation_stores_of_a_text_is_erased(
    redis_stream, abuse, redis, on_sqlite, tmp_path
):
    """It names no store, so one that keeps the text and was never registered makes it fail."""
    text = f"{SCAM} at quokkafund"
    everything = {"sample_rate": 1, "track_waves": True, "track_authors": True}
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], always_review=True))
    with redis_stream.worker(**everything), console(redis_stream) as site:
        admin = site.api()
        redis_stream.send(
            {"id": "a", "author": "x", "text": text}, json.dumps({"text": text}).encode()[:-1]
        )
        case = until(lambda: admin.post("/v1/review/next").json())
        about = {"decision_id": case["decision_id"]}
        admin.post("/v1/verdicts", json=about | {"labels": {"abuse": None}}).raise_for_status()
        admin.post("/v1/galleries/abuse/learn", json={}).raise_for_status()
        admin.post("/v1/appeals", json=about).raise_for_status()
        until(lambda: site.components.queue.samples.recent(1) and redis_stream.acknowledged() == 2)
        until(lambda: admin.get(f"/v1/decisions/{case['decision_id']}").json().get("texts"))
        assert "quokkafund" in everything_in(redis)
        counts = admin.post("/v1/erase", json={"ids": ["a"]}).json()
    assert counts == {
        "queue and samples": 2,
        "accounts": 1,
        "waves": 1,
        "records": 1,
        "streams": 5,
        "galleries": 1,
    }
    assert "quokkafund" not in everything_in(redis)
    assert not any(b"quokkafund" in path.read_bytes() for path in tmp_path.iterdir())
