"""Decisions that come back by webhook, to receivers that behave well and badly."""

import json
import time
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import NamedTuple

import pytest
from prometheus_client import CollectorRegistry
from standardwebhooks import Webhook
from standardwebhooks.webhooks import WebhookVerificationError

from consoles import console
from galleries import HARMLESS, INSULT, SCAM
from holue.consumers.runner import running
from holue.consumers.webhooks import courier, couriers, pacing, posting, retries
from holue.consumers.webhooks.endpoints import Endpoints
from holue.messages import Decision
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.loop import Worker
from holue.pipeline.worker.replay import Replay
from holue.telemetry.metrics import WebhookMetrics
from holue.transport.redis_retention import trim
from holue_gallery.contents import Row
from servers import until


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(pacing, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(pacing, "LONGEST_PAUSE", 0.2)
    monkeypatch.setattr(pacing, "LONGEST_PROBE_PAUSE", 0.05)
    monkeypatch.setattr(retries, "LEASE_SECONDS", 3)
    monkeypatch.setattr(couriers, "LOOK_SECONDS", 0.05)


class Try(NamedTuple):
    path: str
    status: object
    body: bytes
    headers: dict
    port: int  # the sender's, so one for each connection
    at: float


class Handler(BaseHTTPRequestHandler):
    """The server's `answer` gives a status, or bytes to begin an answer that never ends."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        status, port = server.answer(json.loads(body)), self.client_address[1]
        server.tries.append(Try(self.path, status, body, dict(self.headers), port, time.time()))
        if isinstance(status, bytes):
            return self.drip(status)
        self.send_response(status)
        for name, value in {"location": "/elsewhere", "content-length": 2, **server.more}.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(b"ok")

    def drip(self, beginning):
        self.close_connection = True
        with suppress(OSError):
            self.wfile.write(beginning)
            while self.server.open:
                self.wfile.write(b"a")
                time.sleep(0.05)

    def log_message(self, *_):
        pass


@contextmanager
def receiver(answer=lambda event: 200):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.tries, server.more, server.open = answer, [], {}, True
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        server.accepted = lambda: [json.loads(t.body) for t in server.tries if t.status == 200]
        server.ids = lambda: {each["data"]["id"] for each in server.accepted()}
        Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.open = False
            server.shutdown()


class Shop:
    """The webhook `shop`, with decisions that no worker had to make."""

    def __init__(self, stream, hook):
        self.stream, self.settings, self.hook = stream, stream.settings(), hook
        self.endpoints = Endpoints(stream.redis, self.settings)
        self.secret = self.endpoints.add("shop", hook.url).secret
        self.topic, self.registry = self.settings.topics.decisions, CollectorRegistry()
        self._metrics = WebhookMetrics(self.registry)

    def running(self):
        return running([couriers.Couriers(self.settings, self.stream.redis, self._metrics)])

    def publish(self, *ids, **changes):
        now = datetime.now(UTC)
        fields = {"decided_at": now, "item_at": now, "status": "final", "action": "flag"}
        fields |= {"context": None, "p_error": 0, "reasons": [], "matches": []} | changes
        for each in map(str, ids):
            value = Decision(decision_id=each, id=each, **fields).model_dump_json().encode()
            if self.stream.is_kafka:
                self.stream.producer.send(self.topic, value).get(30)
            else:
                self.stream.redis.xadd(self.topic, {"value": value})

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"holue_webhook_{name}", {"webhook": "shop"} | labels)

    def counted(self, outcome):
        return self.metric("tries_total", outcome=outcome)


@pytest.fixture
def shop(redis_stream):
    with receiver() as hook:
        yield Shop(redis_stream, hook)


def test_items_go_in_and_flags_blocks_and_verdicts_come_back_signed(stream, abuse, holue):
    abuse.edit(lambda old: old.set_classes(["harassment"], always_review=True))
    with stream.worker(sample_rate=0), receiver(lambda _: 503) as hook:
        stream.send({"id": "earlier", "text": SCAM})
        stream.decisions(1)
        secret = holue("webhook", "add", "shop", hook.url, "--topic-prefix", stream.prefix).stdout
        with console(stream) as site:
            items = [{"id": 1, "text": SCAM}, {"text": HARMLESS}, {"id": "3", "text": INSULT}]
            answer = site.api("scorer").post("/v1/items", json=items)
            assert answer.status_code == 202 and {*answer.json()["ids"]} < {*stream.decisions(4)}
            until(lambda: len(hook.tries) > 4)
        hook.answer = lambda _: 200  # and the service starts again, with nothing in its memory
        with console(stream) as site:
            api = site.api("moderator")
            case = until(lambda: api.post("/v1/review/next").json())
            api.post(
                "/v1/verdicts", json={"decision_id": case["decision_id"], "labels": {"abuse": None}}
            )
            until(lambda: len(hook.accepted()) == 3)
    events = [Webhook(secret.strip()).verify(each.body, each.headers) for each in hook.tries]
    assert {(each["type"], each["data"]["id"], each["data"]["action"]) for each in events} == {
        ("decision.blocked", "1", "block"),
        ("decision.flagged", "3", "flag"),
        ("decision.revised", "3", "allow"),
    }
    assert len({each.headers["webhook-id"] for each in hook.tries}) == 3


def test_a_replay_that_clears_a_post_is_delivered(shop, abuse):
    stream, began = shop.stream, int(time.time() * 1000) - 1
    with shop.running():
        with stream.worker(sample_rate=0):
            stream.send_texts([HARMLESS, SCAM])
            until(shop.hook.accepted)
        earlier = [Decision(**each) for each in stream.decisions(2).values()]
        abuse.edit(lambda old: old.correct([Row(SCAM)]), force=True)
        with closing(stream.transport(shop.settings, began)) as transport:
            worker = Worker(shop.settings, Scorer(shop.settings, stream.store), stream.redis)
            worker.run(transport, Event(), Replay(earlier))
        until(lambda: len(shop.hook.accepted()) == 2)
    told = [(each["type"], each["data"]["id"]) for each in shop.hook.accepted()]
    assert told == [("decision.blocked", "1"), ("decision.allowed", "1")]


def test_the_revision_for_an_edited_post_is_delivered(shop, abuse):
    stream = shop.stream
    with stream.worker(sample_rate=0), console(stream):
        stream.send({"id": "post", "text": SCAM})
        until(shop.hook.accepted)
        stream.send({"id": "post", "text": HARMLESS})
        until(lambda: len(shop.hook.accepted()) == 2)
    blocked, revised = shop.hook.accepted()
    assert (revised["type"], revised["data"]["action"]) == ("decision.revised", "allow")
    assert revised["data"]["decision_id"] == blocked["data"]["decision_id"]
    assert "superseded" in revised["data"]["reasons"]


def test_an_event_that_keeps_failing_holds_up_no_other_and_is_never_given_up(stream, monkeypatch):
    monkeypatch.setattr(courier, "WINDOW", 5)
    if stream.is_kafka:
        stream.create("decisions")
    with receiver(lambda event: 422 if event["data"]["id"] == "0" else 200) as hook:
        shop = Shop(stream, hook)
        with shop.running():
            shop.publish(0)
            for number in range(1, 12):
                shop.publish(number)
                until(lambda: str(number) in hook.ids())  # noqa: B023
            until(lambda: shop.counted("failed") > 6)
        hook.answer = lambda _: 200
        with shop.running():
            until(lambda: "0" in hook.ids())
            until(lambda: not stream.redis.keys("holue:webhook-retries:*"))
    assert shop.counted("dropped") == 0


def test_a_failing_webhook_holds_up_no_other_and_loses_nothing_by_moving(shop, holue):
    prefix = "--topic-prefix", shop.stream.prefix
    with receiver(lambda _: 307) as old, shop.running():
        holue("webhook", "add", "other", old.url, *prefix)
        shop.publish(*range(20))
        until(lambda: len(shop.hook.ids()) == 20 and len(old.tries) > 10)
        assert {each.path for each in old.tries} == {"/hook"}
        holue("webhook", "move", "other", f"{shop.hook.url}/2", *prefix)
        until(lambda: len({each.body for each in shop.hook.tries if each.path == "/hook/2"}) == 20)
        for name in "shop", "other":
            holue("webhook", "remove", name, *prefix)
        until(lambda: not shop.stream.redis.xinfo_groups(shop.topic))


def test_retry_after_holds_back_every_event(shop):
    hook = shop.hook
    hook.answer, hook.more = lambda _: 200 if hook.tries else 429, {"retry-after": 1}
    with shop.running():
        shop.publish(1)
        until(lambda: shop.counted("failed"))
        shop.publish(2)
        until(lambda: hook.ids() == {"1", "2"})
    refused, *later = hook.tries
    assert min(each.at for each in later) >= refused.at + 1


def test_retry_after_may_be_a_date_and_cannot_stop_a_webhook_for_long():
    soon = format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)
    assert posting.retry_after(soon) == pytest.approx(600, abs=60)
    assert posting.retry_after("9" * 500) == 3600
    odd = "", "soon", "-5", "nan", "²", "Mon, 01 Jan 2001 00:00:00 GMT", "1 Jan 99999 00:00 GMT"
    assert {posting.retry_after(each) for each in odd} == {0}


def test_410_disables_a_webhook_and_enabling_it_brings_what_it_missed(shop, holue):
    prefix, hook = ("--topic-prefix", shop.stream.prefix), shop.hook
    hook.answer = lambda _: 410
    with shop.running():
        shop.publish(1)
        until(lambda: shop.metric("disabled"))
        assert "disabled" in holue("webhook", "list", *prefix).stdout
        shop.publish(2)
        time.sleep(1)
        assert (len(hook.tries), shop.metric("up")) == (1, 0)
        hook.answer = lambda _: 200
        holue("webhook", "enable", "shop", *prefix)
        until(lambda: hook.ids() == {"1", "2"})
        until(lambda: shop.metric("up"))
    assert shop.metric("disabled") == 0


def test_a_dead_receiver_does_not_keep_the_stream_from_being_trimmed(shop):
    redis, shop.hook.answer = shop.stream.redis, lambda _: 500
    with shop.running():
        until(lambda: shop.counted("dropped") == 0)
        shop.publish(1)
        until(lambda: shop.counted("failed"))
    shop.publish(2, 3)
    time.sleep(0.01)
    trim(redis, shop.settings.model_copy(update={"stream_retention_hours": 0}))
    assert redis.xlen(shop.topic) == 0
    with shop.running():
        until(lambda: shop.counted("dropped") == 3)


def test_an_answer_that_drips_is_cut_off(shop, monkeypatch):
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 1)
    endless_header = b"HTTP/1.1 200 OK\r\nx-slow: "
    endless_body = b"HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n"
    shop.hook.answer = lambda _: endless_body if shop.hook.tries else endless_header
    with shop.running():
        shop.publish(1)
        until(lambda: shop.counted("delivered"))
    assert shop.counted("failed")


def test_events_share_a_connection(shop):
    with shop.running():
        for number in range(1, 6):
            shop.publish(number)
            until(lambda: shop.counted("delivered") == number)  # noqa: B023
    assert len({each.port for each in shop.hook.tries}) == 1


def test_after_a_rotation_both_secrets_sign_until_the_overlap_ends(shop, holue):
    def rotate(*flags):
        said = holue("webhook", "rotate", "shop", "--topic-prefix", shop.stream.prefix, *flags)
        count = len(shop.hook.tries)
        with shop.running():
            shop.publish(count)
            until(lambda: shop.counted("delivered") == count + 1)
        return said.stdout.strip(), shop.hook.tries[-1]

    second, sent = rotate()
    for secret in shop.secret, second:
        Webhook(secret).verify(sent.body, sent.headers)
    third, sent = rotate("--overlap-hours", "0")
    Webhook(third).verify(sent.body, sent.headers)
    for secret in shop.secret, second:
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(sent.body, sent.headers)


def test_a_webhook_needs_a_web_address_and_a_free_name(holue):
    assert "begins with https://" in holue("webhook", "add", "a", "file:///a", status=1).stderr
    secret = holue("webhook", "add", "a", "https://shop.example/hook").stdout.strip()
    assert "already exists" in holue("webhook", "add", "a", "https://b.example", status=1).stderr
    listed = holue("webhook", "list").stdout
    assert "https://shop.example/hook" in listed and secret not in listed
