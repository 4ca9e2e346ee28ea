import random

from redis import Redis

from holue.pipeline.worker.budget import Allowance, ReviewBudget
from reviews import record, within


def simulate(redis, per_hour, minutes, doubts_in):
    """Two workers. Gives the minute, doubt and status of each uncertain item."""
    now, seen = [1_000_000.0 * 60], []
    workers = [ReviewBudget(redis, "holue", clock=lambda: now[0]) for _ in range(2)]
    workers[0].set(per_hour)
    for step in range(minutes * 2):
        now[0] += 30
        worker = workers[step % 2]
        worker.share()
        batch = [
            record(f"{step}/{n}", "text", p_error=p) for n, p in enumerate(doubts_in(step // 2))
        ]
        batch = within(worker, batch)
        worker.share()
        seen += [(step // 2, each) for each in batch]
    return seen


def test_the_cutoff_follows_traffic_and_keeps_the_most_doubtful(redis):
    rng = random.Random(0)
    seen = simulate(
        redis, 120, 150, lambda m: [rng.uniform(0.3, 1) for _ in range(4 if m < 60 else 16)]
    )
    escalated = [(minute, each) for minute, each in seen if each.status == "pending"]
    hours = [sum(start <= minute < start + 59 for minute, _ in escalated) for start in range(92)]
    assert max(hours) <= 120 and hours[-1] > 100
    assert min(each.p_error for minute, each in escalated if 20 < minute < 60) > 0.7
    assert min(each.p_error for minute, each in escalated if minute > 90) > 0.9
    rest = next(each for _, each in seen if each.status == "final")
    assert (rest.action, rest.reasons) == ("flag", ["uncertain", "over_budget"])


def test_equal_doubts_share_the_budget(redis):
    seen = simulate(redis, 60, 59, lambda _: [0.5] * 10)
    assert 45 <= sum(each.status == "pending" for _, each in seen) <= 60


def test_spare_budget_escalates_nothing_more_and_untrusted_items_always_pass(redis):
    assert all(each.status == "pending" for _, each in simulate(redis, 1000, 5, lambda _: [0.3]))
    budget = ReviewBudget(redis, "other")
    budget.set(1)
    budget.share()
    batch = [record(0, reasons=[]), *(record(n, reasons=["too_long"]) for n in (1, 2)), record(3)]
    batch = within(budget, batch)
    assert [each.status for each in batch] == ["final", "pending", "pending", "final"]


def test_without_redis_the_last_cutoff_still_applies(tmp_path):
    budget = ReviewBudget(Redis(unix_socket_path=str(tmp_path / "gone"), retry=None), "holue")
    budget.allowed = Allowance(cutoff=0.5, room=0)
    budget.share()
    batch = within(budget, [record(1, p_error=0.4), record(2, p_error=0.6)])
    assert [each.status for each in batch] == ["final", "pending"]
