"""Heavy requests share batches, are bounded, and leave review alone."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from unittest.mock import patch

import pytest

from consoles import console, csrf, head
from galleries import HARMLESS, SCAM, examples
from holue.web import batcher
from holue.web.api import scoring
from reviews import Office, record
from servers import until

PADDING = "x" * batcher.SHORT_BYTES  # as a context, it makes a call long and costs no scoring
SHARED_THREADS = 40  # of Starlette


@pytest.fixture
def site(redis_stream, abuse):
    Office(redis_stream.redis, topic_prefix=redis_stream.prefix).receive(record(1))
    with console(redis_stream) as running:
        yield running


@contextmanager
def held(owner, name, when=lambda *_: True):
    """Calls of that method wait until the block ends. Gives the first argument of each."""
    calls, real, free = [], getattr(owner, name), Event()

    def wait(*arguments):
        if when(*arguments):
            calls.extend(arguments[:1])
            free.wait()
        return real(*arguments)

    with patch.object(owner, name, wait):
        try:
            yield calls
        finally:
            free.set()


def long_batches(site):
    return held(site.components.scorer, "score", lambda batch, *_: batch[0].context)


def long_call(id_, text=HARMLESS):
    return {"id": id_, "text": text, "context": PADDING}


def test_waiting_calls_share_a_batch_and_hold_up_neither_review_nor_a_short_call(site):
    api, lane, texts = site.api(), site.components.batcher.long, [SCAM, HARMLESS] * 25
    with ThreadPoolExecutor(len(texts) + 1) as threads, long_batches(site) as batches:
        threads.submit(api.post, "/v1/score", json=long_call("first"))
        until(lambda: batches)
        calls = [
            threads.submit(api.post, "/v1/score", json=long_call(*each))
            for each in enumerate(texts)
        ]
        until(lambda: len(lane.waiting) == len(texts))
        case = api.post("/v1/review/next").json()
        assert api.get(f"/review/{case['decision_id']}/examples").is_success
        assert api.post("/v1/score", json={"text": SCAM}).json()["action"] == "block"
        assert "final" in site.api("scorer").post("/try", data={"text": SCAM}).text
    decided = [(each.result().json()["id"], each.result().json()["action"]) for each in calls]
    assert decided == [(str(n), "block" if t == SCAM else "allow") for n, t in enumerate(texts)]
    sizes = site.components.scorer.metrics.registry.get_sample_value
    assert sizes("holue_stage_seconds_count", {"stage": "backbone"}) == 4  # two long, two short


@pytest.mark.parametrize("bound", [("MAX_CALLS", 1), ("MAX_BYTES", {"cpu": 9, "cuda": 9})])
def test_a_full_lane_refuses_before_the_body_is_sent_and_opens_again(site, monkeypatch, bound):
    monkeypatch.setattr(batcher, *bound)
    api, body = site.api(), json.dumps(long_call(2)).encode()
    with ThreadPoolExecutor(1) as thread, long_batches(site) as batches:
        first = thread.submit(api.post, "/v1/score", json=long_call(1))
        until(lambda: batches)
        assert site.connect(head(api, len(body))).recv(12) == b"HTTP/1.1 429"
        assert api.post("/v1/score", content=iter([b"not JSON", body])).status_code == 429
        assert api.post("/try", data={"text": f"x{PADDING}"}).status_code == 429
        assert api.post("/v1/score", json={"text": SCAM}).is_success
    assert first.result().is_success and api.post("/v1/score", content=body).is_success


def test_a_refusal_says_when_to_try_again(site, monkeypatch):
    monkeypatch.setattr(batcher, "MAX_CALLS", 0)
    assert site.api().post("/v1/score", json={"text": SCAM}).headers["retry-after"] == "2"


def test_a_caller_who_has_gone_costs_no_scoring_and_frees_its_place(site, monkeypatch, caplog):
    monkeypatch.setattr(batcher, "MAX_CALLS", 2)
    api, lane = site.api(), site.components.batcher.long
    body, scored = json.dumps(long_call("gone")).encode(), []
    with ThreadPoolExecutor(2) as threads:
        with held(site.components.scorer, "score", lambda b: scored.extend(b) or True):
            threads.submit(api.post, "/v1/score", json=long_call("first"))
            until(lambda: scored)
            with site.connect(head(api, len(body)) + body):
                until(lambda: lane.waiting)
            until(lambda: not lane.waiting, 20)
            last = threads.submit(api.post, "/v1/score", json=long_call("last"))
            until(lambda: lane.waiting or last.done())
            assert [item.id for item in [*scored, *lane.waiting.values()]] == ["first", "last"]
        assert last.result().is_success
    assert "Exception" not in caplog.text


def test_bodies_on_their_way_are_bounded_and_hold_no_place(site, monkeypatch):
    monkeypatch.setattr(batcher, "MAX_CALLS", 1)
    monkeypatch.setattr(scoring, "MAX_ARRIVING", 10_000)
    api, shared = site.api(), site.components.batcher
    with site.connect(head(api, 20_000) + b" " * 10_000):
        until(lambda: shared.arriving == 10_000)
        assert api.post("/v1/score", json=long_call(1)).status_code == 429
        assert api.post("/v1/score", json={"text": SCAM}).is_success
    until(lambda: not shared.arriving, 20)
    with site.connect(head(api, 20_000) + b" "):
        until(lambda: shared.arriving)
        assert api.post("/v1/score", json=long_call(1)).is_success


def test_a_batch_that_fails_is_answered_and_the_next_is_scored(redis_stream, admin):
    with console(redis_stream) as site:
        api = site.api()
        assert "no gallery" in (refused := api.post("/v1/score", json={"text": SCAM})).text
        admin.create("new").add(examples("crypto_scam", count=3))
        assert (refused.status_code, api.post("/v1/score", json={"text": SCAM}).status_code) == (
            409,
            200,
        )


def test_other_heavy_requests_are_bounded_and_leave_review_its_threads(site):
    api, parts, visitor = site.api(), site.components, site.client()
    form, id_ = {"csrf": csrf(visitor.get("/sign-in"))}, record(1).decision_id
    for work, slow, ask in [
        ("sign-ins", (parts.accounts, "sign_in"), lambda: visitor.post("/sign-in", data=form)),
        (
            "searches for examples",
            (parts.examples, "nearest_to"),
            lambda: api.get(f"/review/{id_}/examples"),
        ),
        ("reports", (parts.waves, "listing"), lambda: api.get("/v1/waves")),
        ("reports of records", (parts.traffic, "read"), lambda: api.get("/v1/overview")),
        ("searches of records", (parts.database, "reading"), lambda: api.get("/v1/decisions")),
    ]:
        (own := parts.threads[work]).room = SHARED_THREADS
        with ThreadPoolExecutor(SHARED_THREADS) as threads, held(*slow):
            calls = [threads.submit(ask) for _ in range(SHARED_THREADS)]
            until(lambda own=own: not own.room, 30)
            assert work in (refused := ask()).text and refused.status_code == 429
            assert api.post("/v1/review/next").json()["decision_id"] == id_
        assert own.room == len(calls) and all(each.result().status_code < 500 for each in calls)
