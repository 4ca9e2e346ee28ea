"""When a post is edited, only the decision on its latest version stands."""

import time
from itertools import permutations

import pytest

from consoles import console
from galleries import HARMLESS, INSULT, SCAM
from holue.messages import Decision
from holue.review.intake import keep_samples
from holue.review.items import Delivery
from holue.review.storage import versions
from holue.review.superseding import supersede_earlier
from holue.stream.replay import Replay
from holue_gallery.errors import Conflict
from reviews import Office, record
from servers import until


@pytest.fixture
def office(redis):
    return Office(redis)


def version(number, action, status="final", post="post"):
    found = record(post, at=time.time() // 60 * 60 - 60 + number, decision_id=f"{post}-{number}")
    return found.model_copy(update={"action": action, "status": status})


def read(office, *decisions):
    supersede_earlier(office.queue, [(b"key", each.decision()) for each in decisions])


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
    Replay([old, ending]).apply([again := version(1, "allow")])
    assert again.rank < ending.rank


def test_an_accounts_case_outlasts_an_edit_of_its_post(office):
    office.receive(old := version(1, "flag", "pending").model_copy(update={"reasons": ["account"]}))
    read(office, old, version(2, "allow"))
    assert office.outbox == []
    supersede_earlier(office.queue, [(None, *office.settle("a", "crypto_scam"))])
    assert [(each["action"], each["reasons"][-1]) for each in office.outbox] == [
        ("block", "reviewed"),
        ("allow", "superseded"),
    ]


def test_a_review_record_that_comes_after_the_edit_is_not_queued(office):
    read(office, old := version(1, "flag", "pending"), version(2, "allow"))
    office.receive(old)
    assert office.next("a") is None
    assert office.redis.xrange(office.key("outbox"))[0][1][b"key"] == b"key"


def test_a_spot_check_of_an_allowed_post_ends_with_its_edit(office):
    keep_samples(office.queue, 1e9, [Delivery(version(1, "allow"))])
    read(office, version(2, "allow"))
    assert (office.next("a"), endings(office)) == (None, [("post-1", "post-2", "allow")])


def test_allowed_posts_publish_nothing_and_are_forgotten_but_a_flag_is_not(office, monkeypatch):
    monkeypatch.setattr(versions, "MOST_RECENT", 10)
    read(office, version(1, "flag"))
    for number in range(100):
        read(office, version(1, "allow", post=number), version(2, "allow", post=number))
    remembered = [office.redis.hlen(office.key(f"{x}-versions")) for x in ("recent", "older")]
    assert office.outbox == [] and sum(remembered) <= 22
    read(office, version(2, "allow"))
    assert endings(office) == [("post-1", "post-2", "allow")]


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
