"""The budget and the traffic that workers add up, and how they age."""

from datetime import UTC, datetime

from consoles import console
from galleries import HARMLESS, SCAM
from holue.demo import sample_posts
from holue.messages import Decision
from holue.pipeline.worker.budget import ReviewBudget
from reviews import as_columns, record, within
from servers import until
from streams import as_bytes

HOUR, DAY = 3600, 24 * 3600


def test_what_one_worker_spends_of_the_budget_the_others_cannot(kafka, abuse):
    """Each serves one partition, and sees no other's items."""
    abuse.edit(lambda old: old.set(review_above=0).set_classes(["harassment"], always_review=True))
    kafka.create()

    def send(partition, posts):
        before = {each.json["decision_id"] for each in kafka.read("decisions")}
        for text in posts:
            item = as_bytes({"text": text})
            kafka.producer.send(f"{kafka.prefix}.items", item, partition=partition).get(30)
        found = kafka.expect("decisions", len(before) + len(posts))
        return [each.json for each in found if each.json["decision_id"] not in before]

    def balanced():
        group = kafka.admin.describe_groups([kafka.prefix])[kafka.prefix]
        return (group["group_state"], len(group["members"])) == ("Stable", 2)

    def cutoffs():
        registries = (worker._scorer.metrics.registry for worker in (one, other))
        return [each.get_sample_value("holue_review_cutoff") for each in registries]

    (budget := ReviewBudget(kafka.redis, kafka.prefix)).set(300)  # five a minute
    with kafka.worker(sample_rate=0) as one, kafka.worker(sample_rate=0) as other:
        until(balanced)
        assert [each["status"] for each in send(0, [SCAM]) + send(1, [SCAM])] == ["pending"] * 2

        insults = sample_posts("harassment")[:20]
        assert {each["status"] for each in send(0, insults)} == {"pending"}
        until(lambda: min(cutoffs()) == 1, 30)
        for partition in 1, 0:
            (left,) = send(partition, [SCAM])
            assert (left["status"], left["action"]) == ("final", "flag")
            assert left["reasons"] == ["uncertain", "over_budget"]
    assert budget.spent_in_last_hour() == len(kafka.read("review")) == 22
    assert sorted(worker.counts["decided"] for worker in (one, other)) == [2, 22]


def test_counts_move_through_the_overview_and_the_budget_as_hours_and_days_end(kafka, abuse):
    kafka.create()
    kafka.send_texts([SCAM, HARMLESS])
    with kafka.worker(sample_rate=0):
        blocked, allowed = (Decision(**kafka.decisions(2)[id_]) for id_ in "01")
    now = midnight = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
    with console(kafka, lambda: now) as site:
        admin, traffic, budget = site.api(), site.components.traffic, site.components.budget

        def ago(period):
            """For each action, how many steps ago it was counted."""
            actions = admin.get("/v1/overview", params={"period": period}).json()["actions"]
            return {name: x[::-1].index(1) for name, x in actions.items() if any(x)}

        def escalated(id_):
            budget.share()
            (doubted,) = within(budget, [record(id_, p_error=0.99)])
            budget.share()
            return doubted.status == "pending"

        def spent():
            return admin.get("/v1/budget").json()["escalated_in_last_hour"]

        admin.put("/v1/budget", json={"per_hour": 1})
        now = midnight - 1
        traffic.count(as_columns([blocked]))
        traffic.share()
        assert escalated(1) and ago("hour") == ago("day") == {"block": 0}
        now = midnight
        traffic.count(as_columns([allowed]))
        traffic.share()
        assert ago("hour") == ago("day") == ago("week") == {"block": 1, "allow": 0}
        assert not escalated(2)  # a new day brings no new budget

        now = midnight + HOUR - 61
        assert ago("hour") == {"block": 59, "allow": 58}
        assert spent() == 1 and budget.allowance().room == 0
        now += 1
        assert ago("hour") == {"allow": 59} and spent() == 0 and escalated(3)
        now = midnight + DAY - HOUR - 1
        assert (ago("hour"), ago("day")) == ({}, {"block": 23, "allow": 22})
        now += 1
        assert (ago("day"), ago("week")) == ({"allow": 23}, {"block": 24, "allow": 23})
        now = midnight + 7 * DAY
        assert ago("week") == {}
