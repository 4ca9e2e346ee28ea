"""From posts that nobody enrolled to a class, through workers and the service."""

import json
import time

import numpy as np

from consoles import console
from crowds import PARCEL, REFUND, among_ordinary, campaign
from galleries import HARMLESS
from holue.pipeline.scorer import Scorer
from holue.review.redeciding import Redeciding
from holue.review.storage import versions
from holue.waves.listing import Handling
from holue.waves.observations import Observed
from holue.waves.store import WaveStore
from servers import everything_in, until

ON = {"track_waves": True, "sample_rate": 0}


def searched(stream, count):
    """The waves, once so many items have been decided and searched."""
    waves = WaveStore(stream.redis, stream.settings())
    stream.expect("decisions", count)
    until(lambda: not waves.unsearched())
    return waves.listing()


def test_a_wave_is_found_across_workers_and_enrolling_it_catches_its_earlier_posts(stream, unaware):
    unaware.edit(lambda old: old.set(review_above=0.001))  # so that some of its posts wait
    items = among_ordinary(parcels := campaign(PARCEL, 14))
    with stream.worker(**ON) as first:
        stream.send(*items[:12])
        assert searched(stream, 12) == []
    with stream.worker(**ON) as second, console(stream) as site:
        stream.send(*items[12:])
        (wave,) = searched(stream, len(items))
        assert sorted(wave.examples) == sorted(each["text"] for each in parcels)
        assert (wave.size, wave.authors, first.counts["decided"]) == (14, 14, 12)
        assert second._metrics.registry.get_sample_value("holue_waves_total", {"kind": "wave"}) == 1
        before = stream.decisions(len(items))
        assert {before[each]["action"] for each in wave.ids} == {"allow"}
        waiting = [before[i]["decision_id"] for i in wave.ids if before[i]["status"] == "pending"]
        until(lambda: len(site.components.queue.items(waiting)) == len(waiting) > 0)

        admin, how = site.api(), {"gallery": "abuse", "label": "parcel", "action": "block"}
        admin.patch("/v1/galleries/abuse", json={"review_above": 0.3}).raise_for_status()
        path = f"/v1/waves/{wave.id}/examples"
        assert admin.post(path, json=how | {"dry_run": True}).json()["version"] is None
        assert admin.post(path, json=how | {"example_ids": []}).status_code == 422
        assert admin.get("/v1/waves").json()[0]["state"] == "open"
        assert admin.post(path, json=how).json()["version"]
        assert until(lambda: admin.get("/v1/waves").json()[0]["decided_again"]) == 14
        stream.send(*campaign(PARCEL, 10, 14))
        assert len(searched(stream, len(items) + 24)) == 1  # its class's matches are no surge
        until(lambda: all(x.status != "pending" for x in site.components.queue.items(waiting)))
    latest = {}
    for each in sorted((m.json for m in stream.read("decisions")), key=lambda d: d["decided_at"]):
        latest[each["id"]] = each
    assert {latest[f"parcel-{n}"]["matches"][0]["label"] for n in range(24)} == {"parcel"}
    assert all(latest[each]["decision_id"] == before[each]["decision_id"] for each in wave.ids)


def test_enrolling_a_wave_restricts_no_post_that_was_edited_long_before(
    redis_stream, unaware, monkeypatch
):
    monkeypatch.setattr(versions, "MOST_RECENT", 15)
    stream, posts = redis_stream, campaign(PARCEL, 12)
    with stream.worker(**ON), console(stream) as site:
        stream.send(*posts)
        (wave,), admin = searched(stream, 12), site.api()
        until(lambda: not stream.redis.exists(f"holue:waves:{stream.prefix}:joined"))
        for later in [], [posts[0] | {"text": "Sorry, never mind"}]:
            stream.send(*later)
            for _ in range(3):  # so that the service forgets the posts that it does not watch
                stream.send_texts([HARMLESS] * 16)
                until(lambda: stream.acknowledged() == stream.sent and has_read_all(stream))
        how = {"gallery": "abuse", "label": "parcel", "action": "block", "force": True}
        admin.post(f"/v1/waves/{wave.id}/examples", json=how).raise_for_status()
        until(lambda: stream.decisions(1)[posts[0]["id"]].get("superseded_by"))
    last = stream.decisions(1)
    assert [last[each["id"]]["action"] for each in posts] == ["allow"] + ["block"] * 11


def has_read_all(stream):
    groups = stream.redis.xinfo_groups(f"{stream.prefix}.decisions")
    return any(b"versions" in x["name"] and x["lag"] == x["pending"] == 0 for x in groups)


def test_only_a_waves_texts_are_kept_and_a_redelivery_or_replay_changes_nothing(
    kafka, unaware, holue
):
    kafka.create()
    since, items = int(time.time() * 1000), among_ordinary(campaign(PARCEL, 12))
    kafka.send(*items)
    with kafka.worker(**ON):
        found = searched(kafka, len(items))
    stored = everything_in(kafka.redis, "holue:waves:*")
    assert "your parcel is held" in stored and "lentil curry" not in stored
    assert holue.json("waves", "--topic-prefix", kafka.prefix)[0]["ids"] == found[0].ids
    kafka.admin.delete_groups([kafka.prefix])
    with kafka.worker(**ON):
        assert searched(kafka, 2 * len(items)) == found
    kafka.replay(since, **ON)
    kafka.expect("decisions", 3 * len(items))
    assert everything_in(kafka.redis, "holue:waves:*") == stored
    lasting = {
        key.split(b":")[-1] for key in kafka.redis.keys("holue:waves:*") if kafka.redis.ttl(key) < 0
    }
    assert lasting == {b"list", b"progress"}


def test_a_wave_is_dismissed_for_good_or_joins_the_background(redis_stream, unaware):
    stream, items = redis_stream, campaign(PARCEL, 12) + campaign(REFUND, 10)
    stream.send(*items)
    with stream.worker(**ON), console(stream) as site:
        (parcel, refund), admin = searched(stream, 22), site.api()
        admin.post(f"/v1/waves/{parcel.id}/dismiss").raise_for_status()
        how = {"gallery": "abuse", "example_ids": refund.example_ids[:4]}
        size = len(unaware.contents.entries)
        admin.post(f"/v1/waves/{refund.id}/background", json=how).raise_for_status()
        assert len(unaware.contents.entries) == size + 4
        assert [each["state"] for each in admin.get("/v1/waves").json()] == [
            "dismissed",
            "harmless",
        ]
        assert admin.post("/v1/waves/nothing/dismiss").status_code == 404
    stream.redis.delete(*(k for k in stream.redis.keys("holue:waves:*") if stream.redis.ttl(k) > 0))
    stream.send(*campaign(PARCEL, 12, 12), *campaign(REFUND, 10, 10))
    with stream.worker(**ON):
        assert [min(each.ids) for each in searched(stream, 44) if each.state == "open"] == [
            "tax-10"
        ]
    later = WaveStore(stream.redis, stream.settings(), lambda: time.time() + 73 * 3600)
    assert [(each.id, each.by) for each in later.dismissals()] == [(parcel.id, "admin")]


def test_what_is_erased_leaves_its_wave_and_does_not_come_back(redis_stream, unaware, holue):
    stream, items = redis_stream, campaign(PARCEL, 12)
    stream.send(*items)
    with stream.worker(**ON):
        searched(stream, 12)
        said = holue(
            "erase", "--id", "parcel-0", "--author", "sender-1", "--text", items[2]["text"]
        )
        assert "3 in waves" in said.stdout
        stream.redis.xgroup_setid(f"{stream.prefix}.items", stream.prefix, 0)
        stream.send(*campaign(PARCEL, 1, 12))
        (wave,) = until(lambda: [x for x in searched(stream, 25) if "parcel-12" in x.ids])
    assert sorted(wave.ids) == sorted(f"parcel-{n}" for n in range(3, 13))
    stored = everything_in(stream.redis, "holue:waves:*")
    assert not [
        x for x in ("£1.99", "£2.99", "£3.99", '"sender-1"') if repr(x.encode())[2:-1] in stored
    ]


def test_nothing_is_kept_of_posts_or_authors_unless_it_is_turned_on(redis_stream, unaware, holue):
    redis_stream.send(*campaign(PARCEL, 12))
    with redis_stream.worker():
        redis_stream.decisions(12)
    assert redis_stream.redis.keys("holue:waves*") + redis_stream.redis.keys("holue:tracked*") == []
    said = holue("waves", "--json")
    assert json.loads(said.stdout) == [] and "--track-waves" in said.stderr


def test_an_enrolled_wave_waits_for_the_posts_that_the_search_has_yet_to_reach(
    redis_stream, unaware, monkeypatch
):
    stream = redis_stream
    stream.send(*campaign(PARCEL, 12))
    with stream.worker(**ON):
        (wave,) = searched(stream, 12)
    waves = WaveStore(stream.redis, stream.settings())
    late = waves.posts(wave.id)[0]._replace(decision_id="late")
    waves.observe(Observed([late], np.zeros((1, 384), np.int8)))
    waves.handle(wave.id, Handling(state="enrolled", enrolled_as="abuse/harassment"))
    monkeypatch.setattr("holue.review.redeciding.DELAY_SECONDS", 0)
    redeciding = Redeciding(
        stream.settings(), stream.redis, Scorer(stream.settings(), stream.store)
    )
    redeciding.those_due()
    assert waves.get(wave.id).handling.decided_again is None
    stream.redis.delete(f"holue:waves:{stream.prefix}:order")  # nothing is left to search
    redeciding.those_due()
    assert waves.get(wave.id).handling.decided_again == 0
