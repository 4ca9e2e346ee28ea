"""Publishing without waiting, on each transport."""

from contextlib import closing, contextmanager
from threading import Event

import pytest
from kafka import errors

from holue.transport.contract import Output
from servers import until


def polled(transport, count):
    records = []
    until(lambda: records.extend(transport.poll(count, 0.2)) or len(records) >= count)
    return records


@contextmanager
def held_up(transport):
    """As if the broker were slow to store an earlier batch."""
    until(lambda: transport.joined or transport.poll(1, 0.1))
    free = Event()
    transport._publisher.submit(lambda: free.wait(60))
    try:
        yield
    finally:
        free.set()


def decisions(stream, *values):
    return [[Output(f"{stream.prefix}.decisions", b"k", value) for value in values]]


def values(stream):
    return [each.value for each in stream.read("decisions")]


@pytest.mark.parametrize(
    ("name", "once"), [("redis_stream", False), ("kafka", False), ("kafka", True)]
)
def test_polling_goes_on_and_batches_are_stored_and_then_acknowledged_in_order(request, name, once):
    stream = request.getfixturevalue(name)
    stream.create()
    sent = [b"%d" % n for n in range(3)]
    with closing(stream.transport(stream.settings(exactly_once=once))) as transport:
        with held_up(transport):
            futures = []
            for value in sent:
                stream.send(value, key=b"k")
                futures.append(transport.submit(decisions(stream, value), polled(transport, 1)))
                transport.keep_alive()
            assert (stream.acknowledged(), values(stream)) == (0, [])
        assert all(each.result(60) for each in futures)
        transport.keep_alive()
        until(lambda: stream.acknowledged() == 3)
    until(lambda: values(stream) == sent)


def test_nothing_is_stored_or_acknowledged_after_a_batch_that_failed(stream):
    stream.send(b"a", b"b", b"c", key=b"k")
    review = stream.settings().topics.review
    with closing(stream.transport(stream.settings())) as transport:
        first, second, third = polled(transport, 3)
        if stream.is_kafka:
            stream.limit_topic("review", 500)
        else:
            stream.redis.set(review, "not a stream")
        transport.submit(decisions(stream, b"a"), [first])
        transport.submit([[Output(review, None, b"r" * 1000)]], [second])
        with pytest.raises(Exception, match=r"WRONGTYPE|stays uncommitted"):
            transport.submit(decisions(stream, b"c"), [third]).result(60)
    assert (stream.acknowledged(), values(stream)) == (1, [b"a"])


def test_closing_gives_up_what_cannot_be_stored_soon(stream, monkeypatch):
    monkeypatch.setattr("holue.transport.publisher.CLOSE_SECONDS", 0.1)
    transport = stream.transport(stream.settings())
    with held_up(transport):
        stream.send(b"a")
        future = transport.submit(decisions(stream, b"a"), polled(transport, 1))
        transport.close()
    assert future.cancelled()
    assert (stream.acknowledged(), values(stream)) == (0, [])


def test_more_entries_than_lua_unpacks_are_acknowledged(redis_stream):
    with redis_stream.redis.pipeline() as pipeline:
        for _ in range(8001):
            pipeline.xadd(f"{redis_stream.prefix}.items", {"value": b"v"})
        pipeline.execute()
    with closing(redis_stream.transport(redis_stream.settings())) as transport:
        transport.publish([], polled(transport, 8001))
    assert redis_stream.acknowledged() == 8001


@pytest.mark.parametrize("once", [False, True])
def test_a_batch_that_waited_through_a_rebalance_is_void_and_comes_again(kafka, once):
    kafka.create(partitions=1)
    kafka.send(b"a", b"b")
    settings = kafka.settings(exactly_once=once)
    with closing(kafka.transport(settings)) as transport:
        first, second = polled(transport, 2)
        with held_up(transport):
            future = transport.submit(decisions(kafka, b"a"), [first])
            member = transport._membership()
            transport._consumer._coordinator.request_rejoin()
            until(lambda: transport.keep_alive() or transport._membership() != member)
        assert not future.result(60)
        assert not transport.publish(decisions(kafka, b"b"), [second])
        assert [each.value for each in polled(transport, 2)] == [b"a", b"b"]
    assert (kafka.acknowledged(), values(kafka)) == (0, [])


def test_the_batches_after_a_failed_transaction_are_void_and_come_again(kafka):
    kafka.create(partitions=1)
    kafka.send(b"a", b"b")
    with closing(kafka.transport(kafka.settings(exactly_once=True))) as transport:
        records = polled(transport, 2)

        def refuse():
            raise errors.KafkaTimeoutError

        transport._writer._producer.commit_transaction = refuse
        futures = [transport.submit(decisions(kafka, b"void"), [each]) for each in records]
        assert [each.result(60) for each in futures] == [False, False]
        transport.keep_alive()
        assert transport.publish(decisions(kafka, b"a", b"b"), polled(transport, 2))
    until(lambda: kafka.acknowledged() == 2)
    assert until(lambda: values(kafka)) == [b"a", b"b"]
