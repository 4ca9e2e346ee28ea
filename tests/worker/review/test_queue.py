from concurrent.futures import ThreadPoolExecutor

import pytest

from galleries import DELIVERY
from holue.review.items import Delivery
from holue_gallery.errors import Conflict, HolueError, Missing
from reviews import Office, record

NONE = {"abuse": None}


@pytest.fixture
def office(redis):
    return Office(redis)


def test_severe_and_doubtful_items_go_first_and_old_ones_do_not_starve(office):
    office.receive(
        record("mild", label=None, p_error=0.6),
        record("flag", action="flag"),
        record("block"),
        record("doubtful block", p_error=0.7),
        record("old and mild", label=None, at=office.now - 5400),
    )
    order = [office.next(f"m{n}").id for n in range(5)]
    assert order == ["old and mild", "doubtful block", "block", "flag", "mild"]
    assert office.next("m5") is None and office.next("m0").id == order[0]


def test_moderators_at_once_never_share_an_item(office):
    office.receive(*map(record, range(200)))

    def work(user):
        done = []
        while case := office.next(user):
            done += [each.id for each in office.decide(user, [case.decision_id], NONE)]
        return done

    with ThreadPoolExecutor(8) as threads:
        done = [id_ for each in threads.map(work, "abcdefgh") for id_ in each]
    assert sorted(map(int, done)) == list(range(200)) and len(office.outbox) == 200
    assert office.redis.keys(office.key("group", "*")) == []


def test_an_expired_lease_returns_the_item_and_a_late_verdict_loses(office):
    office.receive(record(1))
    ids = [office.next("slow").decision_id]
    with pytest.raises(Conflict, match="another moderator holds"):
        office.decide("quick", ids, NONE)
    office.now += 301
    assert office.next("quick").id == "1"
    with pytest.raises(Conflict, match="another moderator holds"):
        office.decide("slow", ids, NONE)
    first = office.decide("quick", ids, NONE)
    with pytest.raises(Conflict, match="quick has decided"):
        office.decide("slow", ids, {"abuse": "crypto_scam"})
    assert office.decide("quick", ids, NONE) == first and len(office.outbox) == 1


def test_a_skip_is_for_one_moderator(office):
    office.receive(record(1, p_error=0.9), record(2))
    assert office.queue.skip("a", office.next("a").decision_id)
    assert (office.next("a").id, office.next("b").id) == ("2", "1")


def test_near_copies_are_one_case_and_a_verdict_reaches_only_those_shown(office):
    copies = [record(n, f"{DELIVERY} ref {n}{'!' * n}") for n in range(4)]
    office.receive(copies[0], record("other", p_error=0.3), copies[1])
    office.receive(copies[2])
    shown = [(case := office.next("a")), *case.near_copies]
    assert [each.id for each in shown] == ["0", "1", "2"]
    office.receive(copies[3])
    decided = office.decide("a", [each.decision_id for each in shown], {"abuse": "crypto_scam"})
    assert [each.action for each in decided] == ["block"] * 3
    assert (office.next("a").id, office.queue.depth().items) == ("3", 2)
    assert office.redis.hlen(office.key("lessons")) == 1


def test_a_redelivered_record_is_queued_once_and_never_after_its_verdict(office):
    assert office.receive(record(1), record(1)) == 1
    office.settle("a", None)
    assert (office.receive(record(1)), office.next("a")) == (0, None)


def test_a_verdict_is_the_next_revision_and_is_logged(office, abuse):
    office.receive(record(1, context={"room": "help"}))
    with pytest.raises(HolueError, match="abuse has no class 'nonesuch'"):
        office.settle("ana", "nonesuch")
    office.settle("ana", "harassment")
    ((decision,), (logged,)) = office.outbox, office.stream("log", b"entry")
    assert (decision["status"], decision["action"], decision["p_error"]) == ("reviewed", "flag", 0)
    assert decision["revision"] == int(office.now * 1000) and "text" not in decision
    assert (decision["context"], decision["matches"][0]["label"]) == (
        {"room": "help"},
        "harassment",
    )
    assert (logged["by"], logged["snapshots"], logged["id"]) == ("ana", {"abuse": 2}, "1")


def test_a_verdict_leaves_another_gallerys_confident_match(office):
    sure = record(1, reasons=[]).matches[0].model_copy(update={"gallery": "other"})
    office.receive(record(1, matches=[*record(1).matches, sure], action="block"))
    assert office.next("a").suggested == {"abuse": "crypto_scam"}
    assert office.settle("a", None)[0].action == "block"


def test_undo_reopens_the_item_and_every_later_revision_outranks_it(office):
    office.receive(record(1, p_error=0.9), record(2))
    office.settle("a", None)
    assert office.next("a").id == "2"
    office.undo("a")
    assert (office.next("a").id, office.next("b").id) == ("1", "2")
    with pytest.raises(Conflict, match="no verdict to undo"):
        office.undo("b")
    office.undo("a")  # as after a lost reply
    office.now += 2 * 86400
    office.expire()
    own = [each for each in office.outbox if each["id"] == "1"]
    assert [each["status"] for each in own] == ["reviewed", "pending", "expired"]
    assert own[0]["revision"] < own[1]["revision"] < own[2]["revision"]


def test_every_pending_item_expires_and_an_untrusted_one_never_to_allow(redis):
    office = Office(redis, expired_action="allow", review_deadline_hours=1)
    office.receive(
        record("held", p_error=0.9),
        record("doubt"),
        record("odd", label=None, reasons=["too_long"]),
    )
    office.now += 3599
    case = office.next("a")
    assert office.expire() == 0
    office.now += 2
    assert office.expire() == 2
    closed = {
        each["id"]: (each["action"], each["revision"], each["status"]) for each in office.outbox
    }
    assert closed == {"doubt": ("allow", 1, "expired"), "odd": ("flag", 1, "expired")}
    office.now += 300
    assert (office.expire(), office.queue.depth().items) == (1, 0)
    assert office.decide("a", [case.decision_id], NONE)[0].revision > 1  # a person outranks it


def test_an_appeal_goes_to_another_moderator(office):
    office.receive(record(1))
    (verdict,) = office.settle("first", "crypto_scam")
    assert office.appeal("platform", verdict.decision_id, None, "It was a joke")
    assert not office.appeal("platform", verdict.decision_id, None, None)
    assert office.next("first") is None
    with pytest.raises(Conflict, match="another moderator"):
        office.decide("first", [verdict.decision_id], NONE)
    case = office.next("second")
    assert (case.kind, case.note, case.decision.action) == ("appeal", "It was a joke", "block")
    assert office.settle("second", None)[0].revision > verdict.revision


def test_an_appeal_of_a_final_decision_brings_its_text_and_publishes_nothing(office):
    final = record(1, reasons=[])
    with pytest.raises(Missing, match="as `record`"):
        office.appeal("platform", final.decision_id, None, None)
    assert office.appeal("platform", final.decision_id, Delivery(final), None)
    assert (office.next("a").texts, office.outbox) == ([final.text], [])


def test_texts_expire_and_an_item_without_its_text_is_still_closed(office, redis):
    office.receive(record(1, at=office.now - 3600))
    (key,) = redis.keys(office.key("text", "*"))
    assert redis.ttl(key) == pytest.approx(71 * 3600, abs=5)
    redis.delete(key)
    assert office.next("a") is None and office.outbox[0]["status"] == "expired"


def test_a_verdict_does_not_reach_a_copy_that_was_appealed_against_its_moderator(office):
    office.receive(record("appealed"))
    (verdict,) = office.settle("first", "crypto_scam")
    office.appeal("platform", verdict.decision_id, None, None)
    office.receive(other := record("other"))
    decided = office.decide("first", [other.decision_id, verdict.decision_id], NONE)
    assert [each.id for each in decided] == ["other"] and office.next("second").id == "appealed"


def test_a_full_queue_refuses_appeals(redis):
    office, final = Office(redis, queue_cap=1), record(2, reasons=[])
    office.receive(record(1))
    with pytest.raises(Conflict, match="the review queue is full"):
        office.appeal("platform", final.decision_id, Delivery(final), None)


def test_revisions_rise_even_if_the_clock_goes_back(office):
    office.receive(record(1))
    office.settle("a", None)
    office.now -= 60
    office.undo("a")
    office.settle("a", "crypto_scam")
    first = office.outbox[0]["revision"]
    assert [each["revision"] for each in office.outbox] == [first, first + 1, first + 2]


def test_a_verdict_that_changes_while_it_is_being_learned_is_still_to_be_learned(office):
    office.receive(record(1, p_error=0.9), record(2))
    office.settle("a", None), office.settle("a", None)
    being_learned = office.queue.lessons.of("abuse")
    office.undo("a")
    office.settle("a", "crypto_scam")
    office.queue.lessons.forget("abuse", being_learned)
    assert [each.said["label"] for each in office.queue.lessons.of("abuse")] == ["crypto_scam"]


def test_a_revision_stays_in_the_outbox_until_it_is_published(office):
    office.receive(record(1))
    office.settle("a", None)
    with pytest.raises(ZeroDivisionError):
        office.queue.outbox.relay(lambda _: 1 / 0)
    assert len(office.outbox) == 1
