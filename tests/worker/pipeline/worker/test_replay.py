"""`run --since` beside the review queue and the budget, on each transport."""

from threading import Event

import pytest

from consoles import console
from galleries import DELIVERY, INSULT, SCAM, examples
from holue.pipeline.worker.budget import ReviewBudget
from holue.pipeline.worker.replay import Replay, earlier_decisions
from holue.pipeline.worker.traffic import Traffic
from holue_gallery.errors import HolueError
from reviews import Office, as_columns, record
from servers import until


@pytest.fixture
def replay(stream, holue, monkeypatch):
    if stream.is_kafka:
        monkeypatch.setenv("HOLUE_BROKERS", stream.defaults["brokers"])
    flags = "--topic-prefix", stream.prefix, "--group", stream.prefix
    return lambda: holue("run", "--since", "1h", *flags)


def standing(stream, id_):
    """What a consumer ends with."""
    own = [each.json for each in stream.read("decisions") if each.json["id"] == id_]
    last = max(own, key=lambda each: (each["item_at"], each["revision"], each["decided_at"]))
    return last["status"], last["action"]


@pytest.mark.parametrize("expiry", ["after", "before"])
def test_no_expiry_outranks_what_a_replay_decides(stream, abuse, replay, expiry):
    office = Office(stream.redis, topic_prefix=stream.prefix)
    abuse.edit(lambda old: old.set(review_above=0))
    stream.send_texts([DELIVERY])
    with console(stream, audits_per_hour=0):
        with stream.worker():
            until(lambda: office.queue.depth().items)
        assert standing(stream, "0") == ("pending", "allow")
        if expiry == "before":
            (waiting,) = stream.redis.zrange(office.key("deadlines"), 0, -1)
            stream.redis.zadd(office.key("deadlines"), {waiting: 1})
            assert stream.expect("decisions", 2)[1].json["status"] == "expired"
        rows = examples("delivery_scam")
        abuse.edit(lambda old: old.set(review_above=0.3).add(rows, action="block"), force=True)
        replay()
        until(lambda: not office.queue.depth().items)
        office.now += 2 * 86400
        assert office.expire() == 0
    assert standing(stream, "0") == ("final", "block")


def test_a_replay_leaves_what_the_budget_chose_and_spends_none_of_it(stream, abuse, replay):
    abuse.edit(lambda old: old.set(review_above=0))
    (budget := ReviewBudget(stream.redis, stream.prefix)).set(1)
    stream.send_texts([SCAM, INSULT])
    with stream.worker():
        before = stream.decisions(2)
    replay()
    assert sorted(each["status"] for each in before.values()) == ["final", "pending"]
    for id_, again in stream.decisions(4).items():
        assert again["decided_at"] > before[id_]["decided_at"]
        assert (again["status"], again["reasons"]) == (
            before[id_]["status"],
            before[id_]["reasons"],
        )
    buckets = Traffic(stream.redis, stream.prefix).read("hour", 2)
    decided = sum(n for each in buckets for name, n in each.items() if name.startswith("action:"))
    assert (budget.spent_in_last_hour(), decided) == (1, 2)


def test_a_replay_that_may_not_read_the_decisions_says_so_and_goes_on(caplog):
    def refused():
        raise HolueError("not authorised")

    replay = Replay(earlier_decisions(refused, Event()))
    assert replay.apply(as_columns([record(1, reasons=[])]))[1] == set()
    assert "not authorised; an item that waits" in caplog.text
