"""A verdict settles what was asked, as it was shown, and an appeal is seen by someone new."""

import pytest

from galleries import DELIVERY
from holue.review.error_rates import measure
from holue.review.intake import keep_samples, take_in
from holue.review.items import Delivery
from holue.review.policies import Policies
from holue_gallery.errors import Conflict, HolueError
from reviews import Office, record, two_galleries

NONE, SCAM = {"abuse": None}, {"abuse": "crypto_scam"}


@pytest.fixture
def office(redis):
    return Office(redis)


def test_a_verdict_that_would_publish_another_action_than_was_shown_is_refused(office, abuse):
    office.receive(record(1, label="harassment", action="flag"))
    case, labels = office.next("a"), {"abuse": "harassment"}
    shown = office.action_of(case.decision, labels)
    abuse.edit(lambda old: old.set_classes(["harassment"], action="block"))
    with pytest.raises(Conflict, match="would now block"):
        office.decide("a", [case.decision_id], labels, shown)
    assert (shown, office.outbox) == ("flag", [])
    assert office.decide("a", [case.decision_id], labels, "block")[0].action == "block"


def test_an_empty_label_decides_nothing(office, abuse):
    office.receive(record(1))
    with pytest.raises(HolueError, match="cannot be empty"):
        office.settle("a", "")
    assert office.outbox == []


def test_near_copies_that_are_in_doubt_in_different_galleries_are_different_cases(office):
    first = two_galleries("first", f"{DELIVERY} 1", doubted="abuse")
    second = two_galleries("second", f"{DELIVERY} 2", doubted="other")
    office.receive(first, second, two_galleries("third", f"{DELIVERY} 3", doubted="abuse"))
    cases = {case.id: case for case in (office.next("a"), office.next("b"))}
    assert [each.id for each in cases["first"].near_copies] == ["third"]
    office.now += 301
    decided = office.decide("a", [first.decision_id, second.decision_id], NONE)
    assert [each.id for each in decided] == ["first"]


def test_a_spot_check_asks_about_every_gallery_and_measures_only_the_answers(office, admin, store):
    admin.create("abuse"), admin.create("other")
    office.receive(both := two_galleries(1, doubted="abuse"))
    keep_samples(office.queue, 1e9, [Delivery(both)])
    assert office.next("a").suggested.keys() == {"abuse", "other"}
    office.decide("a", [both.decision_id], NONE)
    assert [each.gallery for each in measure(office.queue, Policies(store), store, "x")] == [
        "abuse"
    ]


@pytest.mark.parametrize("held", [False, True])
def test_the_moderator_sees_the_appeal_of_an_item_that_was_waiting(office, held):
    copies = [record(n, f"{DELIVERY} {n}") for n in range(2)]
    office.receive(*copies)
    appealed, depth = copies[1].decision_id, office.queue.depth()
    if held:
        office.next("a")
    for note in "I was warning them", "Please answer", "Please answer", None:
        assert not office.appeal("platform", appealed, None, note)
    assert office.queue.depth() == depth
    if held:
        with pytest.raises(Conflict, match="appealed meanwhile"):
            office.decide("a", [appealed], SCAM)
        decided = office.decide("a", [each.decision_id for each in copies], SCAM)
        assert [each.id for each in decided] == ["0"]
    case = office.next("a")
    assert (case.id, case.kind, case.near_copies) == ("1", "appeal", [])
    assert case.note == "I was warning them\n\nPlease answer"
    assert office.settle("a", None)[0].action == "allow"


def test_no_later_appeal_goes_to_a_moderator_who_has_been_appealed_against(office):
    office.receive(item := record(1))
    office.settle("a", "crypto_scam")
    office.appeal("platform", item.decision_id, None, None)
    assert office.next("a") is None
    office.settle("ab", None)
    office.appeal("platform", item.decision_id, None, None)
    assert (office.next("a"), office.next("ab"), office.next("b").id) == (None, None, "1")


def test_an_appeal_keeps_the_items_place_and_reasons_and_a_retry_changes_nothing(office):
    old = record("old", reasons=["self_harm"], at=office.now - 72_000)
    office.receive(old, record("newer", at=office.now - 36_000))
    office.appeal("platform", old.decision_id, None, "Please")
    case = office.next("a")
    assert (case.id, len(case.why)) == ("old", 2) and "self-harm" in case.why[1]
    office.appeal("platform", old.decision_id, None, "Please")
    assert office.decide("a", [old.decision_id], NONE) and len(office.stream("log", b"entry")) == 2


@pytest.mark.parametrize("before", ["undo", "expiry"])
def test_a_replay_that_follows_a_revision_is_what_an_appeal_shows(office, before):
    office.receive(item := record(1, label=None))
    if before == "undo":
        office.settle("a", None)
        office.undo("a")
    else:
        office.now += 25 * 3600
        office.expire()
    sure = record(1, reasons=[], revision=office.outbox[-1]["revision"])
    take_in(office.queue, [Delivery(sure)])
    assert office.queue.depth().items == 0
    office.appeal("platform", item.decision_id, None, None)
    assert office.next("b").suggested == SCAM


def test_a_final_record_that_no_replay_explains_is_queued_like_any_other(office):
    take_in(office.queue, [Delivery(record(1, reasons=[]))])
    assert office.next("a").why == ["It was sent for review."]


def test_a_replay_that_reaches_the_queue_after_the_expiry_outranks_it(office):
    office.receive(record(1, label=None, at=office.now))
    sure = record(1, reasons=[], at=office.now + 60).model_copy(update={"action": "block"})
    office.now += 25 * 3600
    office.expire()
    take_in(office.queue, [Delivery(sure)])
    expired, again = office.outbox
    assert (expired["action"], again["action"], again["status"]) == ("allow", "block", "final")
    assert again["revision"] > expired["revision"]
