"""A verdict publishes what its button names, and what a person has settled stays settled."""

import pytest

from galleries import DELIVERY
from holue.erasure.contract import Erasure, text_hashes
from holue.messages import AppliedRule
from holue.review.items import Delivery
from holue.standing import grounds
from holue_gallery.errors import Conflict, HolueError
from reviews import Office, record, two_galleries

NONE, SCAM = {"abuse": None}, {"abuse": "crypto_scam"}
BANNED = AppliedRule(name="banned site", version=1, at_least="block")
DAY = 86400


@pytest.fixture
def office(redis):
    return Office(redis)


def blocked_by(*rules, action="block", **fields):
    found = record(1, label=None, reasons=[], rules=[*rules], **fields)
    return found.model_copy(update={"action": action})


def appealed(office, item):
    office.appeal("platform", item.decision_id, Delivery(item), None)
    return office.next("a")


def test_a_moderator_overrules_a_rule_on_appeal(office):
    case = appealed(office, blocked_by(BANNED))
    assert "“banned site” would block it" in case.why[-1]
    assert office.action_of(case.decision, NONE) == "allow"
    (verdict,) = office.settle("a", None)
    assert (verdict.action, verdict.rules[0].overruled) == ("allow", True)
    assert grounds(verdict) == ([], [], "person")


def test_an_admin_overrules_a_rule_with_a_milder_class_and_can_restore_it(office, abuse):
    verdict = office.correct("admin", Delivery(item := blocked_by(BANNED)), {"abuse": "harassment"})
    assert (verdict.action, grounds(verdict).rules) == ("flag", [])
    again = Delivery(item.model_copy(update=dict(verdict)))
    assert office.action_of(again.record, NONE, upholding=True) == "allow"  # it stays overruled
    restored = office.correct("admin", again, NONE, "block")
    assert (restored.action, grounds(restored).rules) == ("block", [BANNED])


@pytest.mark.parametrize(
    ("rules", "reasons", "upheld"),
    [
        ([BANNED], [], "block"),
        ([BANNED.model_copy(update={"review": True})], [], "block"),
        ([AppliedRule(name="cap", version=1, at_most="flag"), BANNED], [], "flag"),
        ([BANNED], ["self_harm"], "flag"),
        ([AppliedRule(name="x", version=1, failed=True, at_least="flag")], [], "allow"),
    ],
)
def test_confirming_upholds_what_the_rules_lead_to(office, rules, reasons, upheld):
    item = blocked_by(*rules).model_copy(update={"reasons": reasons})
    case = appealed(office, item)
    assert office.action_of(case.decision, NONE, upholding=True) == upheld
    assert office.decide("a", [item.decision_id], NONE, upheld)[0].action == upheld


def test_no_verdict_publishes_an_action_that_neither_its_labels_nor_a_rule_lead_to(office):
    case = appealed(office, blocked_by(BANNED))
    with pytest.raises(Conflict, match="would now allow"):
        office.decide("a", [case.decision_id], NONE, "flag")
    office.decide("a", [case.decision_id], NONE, "block")
    with pytest.raises(Conflict, match="decided this item already"):
        office.decide("a", [case.decision_id], NONE, "allow")  # which is no retry
    assert [each["action"] for each in office.outbox] == ["block"]


def test_a_decision_by_rules_alone_is_decided_with_no_labels(office):
    case = appealed(office, blocked_by(BANNED, matches=[]))
    assert office.decide("a", [case.decision_id], {})[0].action == "allow"
    office.receive(scored := record(2))
    with pytest.raises(HolueError, match="at least one gallery"):
        office.decide("a", [scored.decision_id], {})


def test_a_block_that_no_person_was_asked_about_is_not_theirs_alone(office):
    office.receive(two_galleries(1, doubted="abuse"), two_galleries(2, doubted="abuse"))
    (cleared,), (confirmed,) = office.settle("a", None), office.settle("a", "crypto_scam")
    assert (cleared.action, grounds(cleared).taken_by) == ("block", "both")
    assert [match.gallery for match in grounds(cleared).matches] == ["other"]
    assert grounds(confirmed).taken_by == "person"


@pytest.mark.parametrize("how", ["appeal", "spot check", "self-harm"])
def test_a_later_post_does_not_open_a_settled_account_again(office, abuse, how):
    abuse.admin.standard("authors")  # whose `crypto_scam` blocks
    later = record(
        1, label="harassment", action="flag", reasons=["self_harm"] * (how == "self-harm")
    )
    account = record(1, action="allow", reasons=["account_reported"]).matches[0]
    later.matches.append(account.model_copy(update={"gallery": "authors"}))
    kind = {"appeal": "appeal", "spot check": "audit", "self-harm": "review"}[how]
    office.queue.enqueue(kind, [Delivery(later)])
    case = office.next("a")
    assert case.suggested == {"abuse": "harassment"}
    every_match = {match.gallery: match.label for match in case.decision.matches}
    (verdict,) = office.decide("a", [case.decision_id], every_match)
    assert (verdict.action, verdict.matches[1].label) == ("flag", None)


def test_a_near_copy_that_may_be_about_self_harm_is_a_case_of_its_own(office):
    at_risk = record("at risk", f"{DELIVERY} 3", reasons=["uncertain", "self_harm"])
    office.receive(record(1, f"{DELIVERY} 1"), at_risk, record(2, f"{DELIVERY} 2"))
    cases = {case.id: case for case in (office.next("a"), office.next("b"))}
    assert [each.id for each in cases["1"].near_copies] == ["2"]
    assert cases["at risk"].near_copies == [] and "self-harm" in cases["at risk"].why[-1]
    office.now += 301  # their leases end
    every = [cases["1"].decision_id, at_risk.decision_id, cases["1"].near_copies[0].decision_id]
    decided = office.decide("a", every, SCAM)
    assert [each.id for each in decided] == ["1", "2"]


def test_an_appeal_waits_with_its_text_until_it_is_answered(office):
    office.receive(waiting := record("waiting"))
    office.appeal("platform", waiting.decision_id, None, None)
    office.appeal("platform", (final := blocked_by(BANNED)).decision_id, Delivery(final), None)
    for _ in range(40):
        office.now += DAY
        assert office.expire() == 0
    assert office.queue.depth() == (2, 40 * DAY)
    texts = [office.key("text", each.decision_id) for each in (waiting, final)]
    assert [office.redis.ttl(each) for each in texts] == [-1, -1]
    assert [office.settle("a", None)[0].action for _ in texts] == ["allow", "allow"]
    assert all(0 < office.redis.ttl(each) <= 3 * DAY for each in texts)
    assert office.queue.depth() == (0, 0)


def test_an_appeal_that_an_earlier_release_queued_does_not_expire_either(office):
    office.appeal("platform", (item := blocked_by(BANNED)).decision_id, Delivery(item), None)
    office.redis.delete(office.key("appeals"))
    office.redis.expire(text := office.key("text", item.decision_id), 3 * DAY)
    office.now += 2 * DAY
    assert (office.expire(), office.redis.ttl(text), office.queue.depth()) == (0, -1, (1, 2 * DAY))


def test_erasing_finds_the_text_of_an_appeal_that_has_waited_for_weeks(office):
    office.appeal("platform", (item := blocked_by(BANNED)).decision_id, Delivery(item), None)
    for _ in range(45):
        office.now += DAY
        office.expire()
        office.queue.texts.tidy_index()
    assert office.queue.texts.delete(Erasure(hashes=text_hashes([item.text]))) == 1
