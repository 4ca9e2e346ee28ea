import pytest
from redis import ConnectionError

from holue.consumers import runner
from holue.consumers.consumer import Consumer
from holue.consumers.runner import Job, running
from holue.transport.contract import Interrupted
from holue.transport.opening import open_transport
from servers import until


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(runner, "OUTAGE_SECONDS", 0.01)
    monkeypatch.setattr(runner, "FAULT_SECONDS", 0.01)


def test_a_job_goes_on_at_once_while_work_waits_and_ends_once():
    calls = []

    def step():
        calls.append("step")
        return len(calls) < 3

    with running([Job("counting", step, 3600, end=lambda: calls.append("end"))]):
        until(lambda: len(calls) >= 3)
    assert calls == ["step", "step", "step", "end"]


def test_a_job_outlasts_any_error_and_logs_no_text(caplog):
    errors = [KeyError("a user's words"), Interrupted("no broker"), *[ConnectionError("gone")] * 3]

    def step():
        if errors:
            raise errors.pop()

    with running([Job("the job", step, 3600)]):
        until(lambda: not errors)
    *outages, fault = caplog.messages
    assert outages == ["the job has to wait (gone)", "the job has to wait (no broker)"]
    assert fault.startswith("the job failed: KeyError at ") and "words" not in fault


class Collector(Consumer):
    def __init__(self, stream, errors):
        settings = stream.settings(stream_claim_seconds=1)
        super().__init__("the collector", lambda: open_transport(settings, stream.redis))
        self.errors, self.values, self.events = errors, [], []

    def begin(self, transport, connection):
        self.events.append("begun")
        connection.callback(self.events.append, "closed")

    def take(self, records):
        if self.errors:
            raise self.errors.pop()
        self.values += [each.value for each in records]


def test_a_batch_that_fails_comes_again_over_a_new_connection(redis_stream):
    redis_stream.send(b"one", b"two")
    collector = Collector(redis_stream, [ConnectionError("gone"), ValueError()])
    assert collector.lag is None
    with running([collector]):
        until(lambda: collector.values)
        assert collector.up
    assert collector.values == [b"one", b"two"] and not collector.up
    assert collector.events == ["begun", "closed"] * 3
    settings = redis_stream.settings()
    assert not redis_stream.redis.xpending(settings.topics.items, settings.group)["pending"]
