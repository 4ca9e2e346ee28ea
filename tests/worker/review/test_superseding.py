"""When a post is edited, only the decision on its latest version stands."""

import time
from itertools import permutations

import pytest

from consoles import console
from galleries import HARMLESS, INSULT, SCAM
from holue.admin.erasing import Eraser
from holue.messages import Decision, ReviewRecord
from holue.pipeline.worker.replay import Replay
from holue.review.intake import keep_samples, take_in
from holue.review.items import Delivery
from holue.review.revising import revised
from holue.review.storage import versions
from holue.review.superseding import Superseding, _settle, supersede_earlier
from holue.transport.contract import Record
from holue.transport.opening import open_transport
from holue.transport.redis_retention import trim
from holue_gallery.errors import Conflict
from reviews import Office, as_columns, record
from servers import until

EARLIER = time.time() - 60


@pytest.fixture
def office(redis):
    return Office(redis)


def version(number, action, status="final", post="post", text=None):
    found = record(post, at=EARLIER + number, decision_id=f"{post}-{number}")
    return found.model_copy(update={"action": action, "status": status, "text_hash": text})


def read(office, *decisions):
    read_values(office, *(each.decision().model_dump_json().encode() for each in decisions))


def read_values(office, *values):
    records = [Record("", 0, 0, 0, b"key", each) for each in values]
    Superseding(office.queue, office.settings, office.redis).take(records)


def endings(office):
    return [(x["decision_id"], x["superseded_by"], x["action"]) for x in office.outbox]


def test_an_edit_takes_the_old_text_from_its_moderator_for_good(office):
    office.receive(old := version(1, "flag", "pending"))
    case = office.next("a")
    read(office, old, version(2, "allow"))
    assert endings(office) == [("post-1", "post-2", "allow")]
    for act in (
        lambda: office.decide("a", [case.decision_id], {"abuse": "crypto_scam"}),
        lambda: office.appeal("platform", old.decision_id, Delivery(old), None),
        lambda: office.correct("admin", Delivery(old), {"abuse": None}),
    ):
        with pytest.raises(Conflict, match="edited or sent again"):
            act()
    office.receive(old)  # as when the topics deliver them again
    read(office, old, version(2, "allow"))
    office.now += 25 * 3600
    assert (office.expire(), office.next("a"), len(office.outbox)) == (0, None, 1)
    assert [each["event"] for each in office.stream("log", b"entry")] == ["superseded"]


def test_junk_on_the_topic_ends_nothing_and_holds_up_nothing(office):
    read(office, version(1, "block"))
    read_values(office, None, b"{bad", b'{"id": "post", "decision_id": "post-3", "action": "flag"}')
    assert not endings(office)
    read_values(office, b"[1]", version(2, "allow").decision().model_dump_json().encode())
    assert endings(office) == [("post-1", "post-2", "allow")]


@pytest.mark.parametrize("order", [*permutations(range(3))])
def test_every_earlier_restriction_ends_in_whatever_order_the_versions_come(office, order):
    sent = [version(1, "block"), version(2, "flag"), version(3, "allow")]
    for number in order:
        read(office, sent[number], version(9, "allow", post="another"))
    assert sorted(id_ for id_, *_ in endings(office)) == ["post-1", "post-2"]
    last = max(map(Decision.model_validate, office.outbox), key=lambda x: (x.item_at, x.rank))
    assert (last.action, last.superseded_by) == ("allow", "post-3")


def test_the_ending_lifts_no_restriction_of_the_later_version_and_outranks_a_verdict(office):
    office.receive(old := version(1, "flag", "pending"))
    (verdict,) = office.settle("a", None)
    read(office, old, version(2, "block"))
    ending = Decision(**office.outbox[-1])
    assert (ending.action, ending.item_at) == ("block", old.item_at)
    assert ending.rank > verdict.rank
    with pytest.raises(Conflict, match="no verdict to undo"):
        office.undo("a")


def test_an_accounts_case_and_its_verdict_outlast_an_edit_of_its_post(office):
    office.receive(old := version(1, "flag", "pending").model_copy(update={"reasons": ["account"]}))
    read(office, old, version(2, "allow"))
    supersede_earlier(office.queue, [(*office.settle("a", "crypto_scam"), None)])
    assert [each["action"] for each in office.outbox] == ["block"]
    assert office.appeal("platform", old.decision_id, None, None)


def test_an_edit_ends_the_appeal_of_an_allowed_post_however_long_it_has_waited(office):
    office.appeal("platform", "post-1", Delivery(version(1, "allow")), None)
    (key,) = office.redis.keys(office.key("versions", "*"))
    assert office.redis.ttl(key) == pytest.approx(30 * 86400, abs=60)
    office.redis.delete(key)  # as after those 30 days, if nothing renewed it
    office.now += 25 * 3600
    office.expire()
    read(office, version(2, "allow"))
    assert (office.next("a"), endings(office)) == (None, [("post-1", "post-2", "allow")])


def test_an_outdated_version_cannot_be_appealed_with_its_record(office):
    read(office, old := version(1, "allow"), version(2, "allow"))
    with pytest.raises(Conflict, match="edited or sent again"):
        office.appeal("platform", old.decision_id, Delivery(old), None)


def test_an_ending_outranks_a_verdict_that_comes_while_it_is_made(office, monkeypatch):
    office.receive(old := version(1, "flag", "pending"))
    publish = office.queue.supersede

    def after_a_verdict(*ending):
        if office.next("a"):
            office.settle("a", "crypto_scam")
        return publish(*ending)

    monkeypatch.setattr(office.queue, "supersede", after_a_verdict)
    read(office, old, version(2, "allow"))
    verdict, ending = office.outbox
    assert ending["superseded_by"] and ending["revision"] > verdict["revision"]


def test_an_ending_has_the_action_that_stands_and_not_the_last_that_was_read(office):
    cleared = version(2, "allow", "reviewed").model_copy(update={"revision": 5})
    read(office, cleared, version(2, "block"), version(1, "flag"))
    assert endings(office) == [("post-1", "post-2", "allow")]


def test_an_ending_brings_no_erased_text_back(office):
    quoted = "A text that its author has had erased"
    Eraser(office.settings, office.redis, None).erase(["post"], [quoted], "admin")
    for post in "post", "reply":
        new = version(2, "allow", post=post)
        new.context = {"parent": quoted, "room": "help"}
        read(office, version(1, "flag", post=post), new)
    contexts = [each["context"] for each in office.outbox]
    assert contexts == [None, {"parent": "[erased]", "room": "help"}]


def consumer_keeps(office, *sent):
    every = [*sent, *map(Decision.model_validate, office.outbox)]
    kept = max(every, key=lambda each: (each.item_at, each.rank))
    return kept.decision_id, kept.status, kept.action


@pytest.mark.parametrize("automatic", ["allow", "flag"])
def test_a_verdict_outlasts_repeats_of_its_post_but_no_edit(office, automatic):
    office.receive(old := version(1, "flag", "pending", text="a"))
    office.settle("a", "crypto_scam")
    sent = [old]
    for number in 2, 3:
        status = "final" if automatic == "allow" else "pending"
        sent.append(again := version(number, automatic, status, text="a"))
        office.receive(*[again] * (status == "pending"))
        for _ in range(2):  # as when the topic delivers them again
            read(office, *sent)
        assert consumer_keeps(office, *sent) == ("post-1", "reviewed", "block")
    assert (office.next("b"), len(office.outbox)) == (None, 5)
    office.undo("a")
    assert consumer_keeps(office, *sent) == ("post-1", "pending", "flag")
    office.settle("a", "crypto_scam")
    read(office, edit := version(4, "allow", text="b"))
    assert consumer_keeps(office, *sent, edit) == ("post-4", "final", "allow")
    assert office.outbox[-1]["superseded_by"] == "post-4"


def test_an_appeal_outlasts_a_repeat_of_its_post_and_its_verdict_stands(office):
    office.appeal("platform", "post-1", Delivery(old := version(1, "block", text="a")), "Why?")
    read(office, old, again := version(2, "block", text="a"))
    assert office.next("a").note == "Why?"
    office.settle("a", None)
    assert consumer_keeps(office, old, again) == ("post-1", "reviewed", "allow")


def reviewed_and_repeated(office, label):
    office.receive(old := version(1, "flag", "pending", text="a"))
    (verdict,) = office.settle("a", label)
    read(office, old, again := version(2, "flag", text="a"))
    office.now += 5
    return old, verdict, again


def replayed_as_allowed(office, old):
    office.now += 5
    cleared = revised(old, 0, office.now, status="final", action="allow")
    replay = Replay([old, *map(Decision.model_validate, office.outbox)])
    again, recalled = replay.apply(as_columns([cleared]))
    cleared.revision, cleared.item_at = again.revision.item(), again.items[0].at
    if recalled:
        take_in(office.queue, [Delivery(cleared)])
    read(office, cleared)
    return cleared


def test_a_replay_and_then_a_verdict_both_outrank_a_repeat(office):
    office.appeal("platform", "post-1", Delivery(old := version(1, "block", text="a")), "Why?")
    read(office, old, again := version(2, "block", text="a"))
    cleared = replayed_as_allowed(office, old)
    assert consumer_keeps(office, old, again, cleared) == ("post-1", "final", "allow")
    office.settle("a", "crypto_scam")
    assert consumer_keeps(office, old, again, cleared) == ("post-1", "reviewed", "block")


@pytest.mark.parametrize("hours", [0, 25])
def test_a_replay_outranks_a_repeated_posts_wait_for_review_and_its_expiry(office, hours):
    old, _, again = reviewed_and_repeated(office, "crypto_scam")
    office.undo("a")
    office.now += hours * 3600
    assert office.expire() == bool(hours)
    cleared = replayed_as_allowed(office, old)
    assert consumer_keeps(office, old, again, cleared) == ("post-1", "final", "allow")


def test_an_appeal_does_not_block_a_repeat_that_holue_allows(office):
    office.appeal("platform", "post-1", Delivery(old := version(1, "block", text="a")), "Why?")
    read(office, old, again := version(2, "allow", text="a"))
    assert consumer_keeps(office, old, again) == ("post-2", "final", "allow")


def test_an_edit_of_a_waves_post_is_remembered_for_longer_than_the_wave(office):
    read(office, version(1, "allow"))
    office.queue.versions.watch(["post"], 60)
    read(office, version(2, "allow"))
    office.redis.delete(*office.redis.keys(office.key("versions", "*")))
    read(office, version(1, "block"))
    assert endings(office) == [("post-1", "post-2", "allow")]


def test_an_appeal_with_a_record_from_before_the_repeat_can_still_win(office):
    old, verdict, again = reviewed_and_repeated(office, "crypto_scam")
    office.redis.delete(*(office.key(kind, "post-1") for kind in ("text", "record", "standing")))
    office.appeal("platform", "post-1", Delivery(ReviewRecord(**dict(verdict), text=SCAM)), None)
    office.settle("b", None)
    assert consumer_keeps(office, old, again) == ("post-1", "reviewed", "allow")


def meanwhile(monkeypatch, queue, step, act):
    """Another moderator, or another copy of the service, acts just before the queue's step."""
    take = getattr(queue, step)

    def overtaken(*arguments):
        monkeypatch.setattr(queue, step, take)
        act()
        return take(*arguments)

    monkeypatch.setattr(queue, step, overtaken)


def test_an_undo_during_a_repeat_leaves_the_post_waiting(office, monkeypatch):
    office.receive(old := version(1, "flag", "pending", text="a"))
    office.settle("a", None)
    office.receive(again := version(2, "flag", "pending", text="a"))
    meanwhile(monkeypatch, office.queue, "renew", lambda: office.undo("a"))
    read(office, old, again)
    assert consumer_keeps(office, old, again) == ("post-2", "pending", "flag")
    assert office.next("b").decision_id == "post-2"


@pytest.mark.parametrize("step", ["items", "renew"])
def test_a_repeat_that_another_has_overtaken_does_not_put_the_time_back(office, monkeypatch, step):
    office.appeal("platform", "post-1", Delivery(old := version(1, "block", text="a")), "Why?")
    again, last = (version(number, "block", text="a") for number in (2, 3))
    meanwhile(monkeypatch, office.queue, step, lambda: read(office, last))
    read(office, again)
    office.settle("a", None)
    assert consumer_keeps(office, old, again, last) == ("post-1", "reviewed", "allow")


def test_an_edit_during_a_repeat_lifts_the_block_for_a_webhook_too(office, monkeypatch):
    office.receive(old := version(1, "flag", "pending", text="a"))
    office.settle("a", "crypto_scam")
    read(office, old)
    again = version(2, "allow", text="a")
    slow = office.queue.versions.note([again])
    meanwhile(
        monkeypatch, office.queue, "items", lambda: _settle(office.queue, *slow, (again, None))
    )
    read(office, version(3, "allow", text="b"))
    assert consumer_keeps(office, old) == ("post-1", "final", "allow")  # it hears of no plain allow


def test_a_verdict_on_the_repeat_outranks_the_earlier_one(office):
    sent = [version(number, "flag", "pending", text="a") for number in (1, 2)]
    for each, label in zip(sent, ["crypto_scam", None], strict=True):
        office.receive(each)
        office.settle("a", label)
    read(office, *sent)
    assert consumer_keeps(office, *sent) == ("post-2", "reviewed", "allow")


def test_repeats_that_are_read_together_all_end_with_the_verdicts_action(office):
    office.receive(old := version(1, "flag", "pending", text="a"))
    office.settle("a", None)
    read(office, old)
    read(office, *(version(number, "block", text="a") for number in (2, 3)))
    ended = [(x["decision_id"], x["superseded_by"]) for x in office.outbox if "superseded_by" in x]
    assert ended == [("post-3", "post-1"), ("post-2", "post-1")]
    assert {each["action"] for each in office.outbox} == {"allow"}


def test_a_review_record_that_comes_after_the_edit_is_not_queued(office):
    read(office, old := version(1, "flag", "pending"), version(2, "allow"))
    office.receive(old)
    assert office.next("a") is None
    assert office.redis.xrange(office.key("outbox"))[0][1][b"key"] == b"key"


def test_a_spot_check_of_an_allowed_post_ends_with_its_edit(office):
    keep_samples(office.queue, 1e9, [Delivery(version(1, "allow"))])
    read(office, version(2, "allow"))
    assert (office.next("a"), endings(office)) == (None, [("post-1", "post-2", "allow")])


def test_allowed_posts_are_forgotten_sooner_than_flagged_or_edited_ones(office, monkeypatch):
    monkeypatch.setattr(versions, "MOST_RECENT", 10)
    read(office, version(1, "flag"), *(version(n, "allow", post="edited") for n in (1, 2)))
    for number in range(100):
        read(office, version(1, "allow", post=number))
    memories = office.redis.keys(office.key("*-versions", "*"))
    assert office.outbox == [] and sum(map(office.redis.hlen, memories)) <= 23
    read(office, version(2, "allow"), version(1, "block", post="edited"))  # as by a wave
    assert endings(office) == [("post-1", "post-2", "allow"), ("edited-1", "edited-2", "allow")]


def test_a_service_that_is_down_does_not_keep_the_decisions_from_being_trimmed(redis_stream):
    settings, redis = redis_stream.settings(stream_retention_hours=1), redis_stream.redis
    open_transport(settings.in_group("versions"), redis, source="decisions").close()
    redis.xadd(topic := settings.topics.decisions, {"value": "{}"}, id="1-0")
    trim(redis, settings)
    assert redis.xinfo_groups(topic) and redis.xlen(topic) == 0


def test_the_service_ends_the_decisions_on_posts_that_workers_decide_again(stream, abuse):
    abuse.edit(lambda old: old.set_classes(["harassment"], always_review=True))
    stream.send({"id": "waits", "text": INSULT}, {"id": "blocked", "text": SCAM})
    with stream.worker(sample_rate=0), console(stream) as site:
        until(lambda: site.components.queue.depth().items == 1)
        stream.send({"id": "waits", "text": SCAM}, {"id": "blocked", "text": HARMLESS})
        found = [each.json for each in stream.expect("decisions", 6)]
        assert site.api().post("/v1/review/next").json() is None
    ended = {each["id"]: each for each in found if "superseded_by" in each}
    assert {id_: each["action"] for id_, each in ended.items()} == {
        "waits": "block",
        "blocked": "allow",
    }


def test_of_one_calls_versions_the_last_stands_and_a_replay_leaves_the_others(stream, abuse):
    since = int(time.time() * 1000) - 1000
    stream.send({"id": "other", "text": HARMLESS})
    with stream.worker(sample_rate=0), console(stream) as site:
        site.api().post("/v1/items", json=[{"id": "b", "text": x} for x in (SCAM, HARMLESS)])
        earlier = [Decision(**each.json) for each in stream.expect("decisions", 4)]
    (ending,) = (each for each in earlier if each.superseded_by)
    stream.replay(since, earlier)
    every = [each.json for each in stream.expect("decisions", 6)]
    of_old = [each["action"] for each in every if each["decision_id"] == ending.decision_id]
    assert sorted(of_old) == ["allow", "block"]


def test_a_repeated_post_keeps_its_record_and_can_be_appealed_by_its_id(
    redis_stream, abuse, on_sqlite
):
    stream, post = redis_stream, {"id": "p", "text": SCAM}
    stream.send(post)
    with stream.worker(sample_rate=0), console(stream) as site:
        api, here = site.api(), f"/v1/decisions/{stream.decisions(1)['p']['decision_id']}"
        until(lambda: api.get(here).json().get("texts"))
        api.post(f"{here}/correction", json={"labels": {"abuse": "harassment"}}).raise_for_status()
        stream.send(post)
        until(lambda: api.get(here).json()["revisions"][-1]["renewal"])
        until(lambda: len(api.get("/v1/decisions?action=block").json()["items"]) == 0)
        assert "sent again unchanged" in api.get(here.removeprefix("/v1")).text
        assert api.post("/v1/appeals", json={"id": "p"}).json() == {"queued": True}
        case = site.api("moderator").post("/v1/review/next").json()
    assert (case["decision"]["action"], case["decided_by"]) == ("flag", "admin")
