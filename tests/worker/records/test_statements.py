"""A statement of reasons is true to its record's history."""

import pytest

from holue.messages import AppliedRule, Match
from holue.records.history import RecordHistory
from holue.records.search import read_record
from holue.records.statements import Cited, statement
from holue.review.items import Delivery
from holue.settings import StatementWording
from recordings import Archive
from reviews import record, two_galleries

SECRET = "Meet me at the quokka fountain, and bring the money"
WORDING = StatementWording(redress="Write to appeals@shop.example.")
BANNED = AppliedRule(name="banned site", version=1, at_least="block")


@pytest.fixture
def archive(redis, on_sqlite, abuse):
    yield (made := Archive(redis))
    made.database.close()


def cite(ground):
    if not isinstance(ground, Match):
        return Cited("7.1: No links to banned sites.", "Gambling Act, 9")
    if ground.gallery == "abuse":
        return Cited("4.2: No scams.", "Fraud Act, 2", "topic")
    return Cited(kind="author")


def of(*revisions):
    return statement(RecordHistory({each.rank: each for each in revisions}), cite, WORDING)


def stated(archive, item):
    archive.catch_up()
    return statement(read_record(archive.database, item.decision_id).history, cite, WORDING)


def means(found):
    level = found.automation.removeprefix("AUTOMATED_DECISION_")
    assert found.automated_decision == (level == "FULLY")
    return found.action, found.automated_detection, level


def test_a_statement_has_each_ground_and_nothing_of_another_user():
    decision = two_galleries("p-1", SECRET).decision()
    decision.status, decision.context, decision.rules = "final", {"parent": SECRET}, [BANNED]
    decision.matches[1].label = "quokka_lover"
    found = of(decision)
    assert means(found) == ("block", True, "FULLY")
    assert found.legal_grounds == ["Fraud Act, 2", "Gambling Act, 9"]
    assert "quokka" not in found.model_dump_json()
    assert found.missing == ["Its class in other has no policy text."]
    for words in (
        "has been removed", "every country", "no end date", "your post p-1", "crypto scam",
        "acted before", "banned site", "4.2: No scams.", "7.1: No links", "own initiative",
        "appeals@shop.example",
    ):  # fmt: skip
        assert words in found.text


def test_a_restriction_that_a_person_confirms_is_partly_automated_until_one_lifts_it(archive):
    archive.sent(item := record(1))
    assert means(stated(archive, item)) == ("flag", True, "FULLY")
    archive.settle("ana", "crypto_scam")
    assert means(stated(archive, item)) == ("block", True, "PARTIALLY")
    archive.appeal("platform", item.decision_id, None, None)
    assert "Your appeal is waiting" in stated(archive, item).text
    archive.settle("ben", None)
    lifted = stated(archive, item)
    assert means(lifted) == ("allow", True, "NOT_AUTOMATED")
    assert "not restricted" in lifted.text and "scam" not in lifted.text


def test_a_post_that_holue_only_escalated_is_detected_by_it_and_decided_by_a_person(archive):
    archive.sent(item := record(1, label=None))
    archive.settle("ana", "crypto_scam")
    assert means(stated(archive, item)) == ("block", True, "NOT_AUTOMATED")


@pytest.mark.parametrize("reasons", [[], ["uncertain", "over_budget"]])
def test_a_post_that_holue_let_pass_was_not_detected_automatically(archive, reasons):
    item = record(1, label=None, reasons=reasons, status="final")
    archive.queue.enqueue("audit", [Delivery(item)])
    archive.settle("ana", "crypto_scam")
    found = stated(archive, item)
    assert means(found) == ("block", False, "NOT_AUTOMATED")
    assert "No automated system" in found.text and "own initiative" not in found.text


def test_a_decision_that_reached_the_records_by_its_appeal_was_detected(archive):
    item = record(1, reasons=[])
    archive.appeal("platform", item.decision_id, Delivery(item), None)
    archive.settle("ana", "crypto_scam")
    assert means(stated(archive, item)) == ("block", True, "PARTIALLY")


def test_an_overruled_rule_is_not_cited(archive):
    item = record(1, label=None, rules=[BANNED]).model_copy(update={"action": "block"})
    archive.sent(item)
    assert stated(archive, item).contractual_grounds == ["7.1: No links to banned sites."]
    archive.settle("ana", "harassment")
    found = stated(archive, item)
    assert found.action == "flag" and "banned" not in found.text


@pytest.mark.parametrize("newer", ["allow", "block"])
def test_a_superseded_decision_points_to_the_newer_one_and_says_nothing_of_the_post(newer):
    first = record(1, reasons=[]).decision()
    changes = {"revision": 5, "action": newer, "superseded_by": "f00d", "matches": []}
    found = of(first, first.model_copy(update=changes))
    assert (found.superseded_by, found.redress, found.missing) == ("f00d", None, [])
    assert "no longer applies" in found.text and "f00d" in found.text
    assert "not restricted" not in found.text and "removed" not in found.text
