import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from faults import harness
from faults.progress import Progress
from faults.verifier import judge, judge_accounts, judge_outlets


def test_a_short_run_with_every_kind_of_fault_loses_and_repeats_nothing():
    if not all(map(shutil.which, ["java", "mvn", "redis-server"])):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs Java, Maven and Redis")
    plan = harness.mixed(len(harness.FAULTS))._replace(calm_every=5)  # so that more waits overlap
    with tempfile.TemporaryDirectory() as folder:  # a short path, for the socket
        done, found, waits = harness.run(Path(folder), 3000, plan, exactly_once=True)
    assert found == dict.fromkeys(found, 0)
    assert done["escalated"] > 20 and done["verdicts"] and done["examples"]
    assert done["accounts with a case"] and done["waves"]
    assert done["revisions in the records"] and done["sent to the webhook"]
    # The watcher is not blind. How long it saw them wait depends on when the next fault struck.
    assert waits["holue"] > 0


def test_the_verifier_sees_each_kind_of_fault():
    def decision(id_, status="pending", revision=0):
        return {"id": id_, "decision_id": id_, "status": status, "revision": revision}

    decisions = [*map(decision, "aabc"), decision("b", "reviewed", 5)]
    entries = {hashlib.sha256(b"kept").hexdigest()[:32]: "x"}
    verdicts, enrolled = [("b", 5), ("c", 6)], [("kept", "x"), ("gone", "x")]
    found = judge("abcd", decisions, decisions[:4], ["a", "b"], verdicts, entries, enrolled)
    assert found == dict.fromkeys(found, 1) and not harness.passed(found, exactly_once=False)
    account = {"ids": ["a", "a"], "cases": {"evaders": ["a", "a", {}, 0, True]}}
    assert [*judge_accounts("ab", [account], []).values()] == [1, 1, 1]
    outputs = [decision("77") | {"action": "flag"}, decision("a", "final") | {"action": "allow"}]
    assert [*judge_outlets(outputs, set(), set()).values()] == [1, 1, 1]


@pytest.mark.parametrize(
    ("records", "lost", "repeated"), [("12", 0, 0), ("1", 1, 0), ("122", 0, 1)]
)
def test_an_item_that_its_sender_stored_twice_has_two_decisions(records, lost, repeated):
    decisions = [{"id": "a", "decision_id": n, "status": "final", "revision": 0} for n in records]
    found = judge("aa", decisions, [], [], [], {}, [])
    assert (found["lost"], found["repeated"]) == (lost, repeated)


@pytest.mark.parametrize(
    ("offsets", "last_fault", "stalls", "longest"),
    [([5, 5, 5], 0, 1, 40), ([5, 6, 6], 0, 0, 20), ([5, 5, 5], 15, 0, 25)],
)
def test_a_stall_is_a_partition_that_stands_still(offsets, last_fault, stalls, longest):
    progress = Progress(stall_seconds=30)
    progress.excuse(last_fault)
    for step, offset in enumerate(offsets):
        progress.observe(20 * step, [("stuck", 0, offset), ("moving", 0, step)])
    assert (len(progress.stalls), progress.longest) == (stalls, {"stuck": longest, "moving": 0})
