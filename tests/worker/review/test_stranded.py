"""Pending items that Redis loses after their review records were committed."""

from contextlib import closing

import pytest

from consoles import console
from holue.review.intake import take_reviews
from holue.review.stranded import Stranded
from holue.transport.opening import open_transport
from reviews import Office, record
from servers import until


@pytest.fixture
def topics(kafka, abuse):
    for topic in "items", "review", "decisions":
        kafka.create(topic)
    return kafka


def escalate(kafka, *records):
    """As a worker does."""
    for each in records:
        for topic, message in ("review", each), ("decisions", each.decision()):
            kafka.producer.send(f"{kafka.prefix}.{topic}", message.model_dump_json().encode()).get(
                30
            )


def committed(kafka):
    group = f"{kafka.prefix}.review"
    offsets = kafka.admin.list_group_offsets(group)[group]
    return sum(each.offset for each in offsets.values())


def go_back(redis, backup):
    """At once, as a failover or a restored backup does."""
    pipeline = redis.pipeline()
    pipeline.delete(*redis.keys("holue:review:*"))
    for key, value in backup.items():
        pipeline.restore(key, 0, value, replace=True)
    pipeline.execute()


def test_the_service_queues_again_what_redis_lost(topics, redis, monkeypatch, caplog):
    monkeypatch.setattr("holue.review.stranded.TURN_SECONDS", 0.1)
    with console(topics) as site:
        queue, moderator = site.components.queue, site.api("moderator")
        escalate(topics, *map(record, range(4)))
        until(lambda: committed(topics) == 4)
        judged = {"decision_id": moderator.post("/v1/review/next").json()["decision_id"]}
        moderator.post("/v1/verdicts", json=judged | {"labels": {"abuse": None}}).raise_for_status()
        topics.expect("decisions", 5)
        go_back(redis, {})
        until(lambda: "Redis had lost 3 pending items" in caplog.text, 30)
        assert (queue.depth().items, site.components.jobs.requeued) == (3, 3)
        assert not queue.items([judged["decision_id"]])  # its verdict stands


def test_only_what_was_taken_in_is_missed_however_long_ago_it_was_checked(topics, redis):
    settings = topics.settings()
    office = Office(redis, topic_prefix=topics.prefix)
    stranded = Stranded(office.queue, settings, redis)

    def take_in(*records):
        escalate(topics, *records)
        wanted = committed(topics) + len(records)
        with closing(open_transport(settings, redis, source="review")) as transport:
            until(lambda: take_reviews(office.queue, transport) or committed(topics) == wanted)
        stranded.requeue(), stranded.requeue()

    take_in(record("kept"))
    backup = {key: redis.dump(key) for key in redis.keys("holue:review:*")}
    take_in(record("lost"), record("recalled", reasons=[]))
    escalate(topics, record("still in the topic"))
    assert stranded.requeued == 0

    go_back(redis, backup)
    stranded.requeue(), stranded.requeue()
    (lost,) = office.queue.items([record("lost").decision_id])
    assert (lost.status, lost.content.texts) == ("pending", [record("lost").text])
    assert (stranded.requeued, office.queue.depth().items) == (1, 2)
