"""A member gets into its group however seldom it polls, and says so while it is outside."""

from contextlib import ExitStack, closing, contextmanager

from confluent_kafka import Consumer

from consoles import console
from servers import until

PATIENT = {"session_timeout_ms": 60_000}  # so that no member is expelled during a test


def member(kafka):
    return closing(kafka.transport(kafka.settings(kafka=kafka.defaults["kafka"] | PATIENT)))


def test_a_join_that_ends_between_two_polls_counts(kafka):
    kafka.create(partitions=2)
    with member(kafka) as first, member(kafka) as second:
        until(lambda: first.poll(1, 0.1) or first.joined)
        until(lambda: second.poll(1, 0) or len(kafka.members()) == 2)
        until(lambda: first.poll(1, 0.1) or len(first._member.partitions) == 1)
        until(lambda: second.waiting_for is None, 10)  # with no further poll
        generation = second._consumer.group_metadata().generation_id
        second.poll(1, 0)
        assert second.joined and second._member.metadata.generation_id == generation


def test_a_member_that_has_no_room_for_records_holds_up_no_rebalance(kafka):
    kafka.create(partitions=2)
    with member(kafka) as full, member(kafka) as new:
        until(lambda: full.poll(1, 0.1) or full.joined)
        until(lambda: full.keep_alive() or new.poll(1, 0.1) or new.joined, 30)


@contextmanager
def holding_up(kafka, group, topic):
    """A member that stays alive, and does not join again: the broker keeps the others waiting."""
    options = {"bootstrap.servers": kafka.defaults["brokers"], "group.id": group}
    with closing(Consumer(options)) as consumer:
        consumer.subscribe([topic])
        until(lambda: consumer.poll(0.1) or consumer.assignment())
        yield


def test_a_service_outside_its_groups_says_so(kafka, on_sqlite, caplog, monkeypatch):
    monkeypatch.setattr("holue.transport.kafka_group.WARN_SECONDS", 0.5)
    for topic in "items", "decisions", "review":
        kafka.create(topic)
    decisions, review = (f"{kafka.prefix}.{each}" for each in ("decisions", "review"))
    with ExitStack() as stack, ExitStack() as others:
        for name in decisions, review:
            others.enter_context(holding_up(kafka, name, name))
        components = stack.enter_context(console(kafka)).components
        for name in decisions, review:
            until(lambda name=name: f"outside the group {name} for" in caplog.text)
        assert not components.jobs.connected and components.recorder.lag is None
        others.close()
        until(lambda: components.jobs.connected and components.recorder.lag == 0)
