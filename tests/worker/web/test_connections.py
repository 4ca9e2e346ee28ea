"""A connection that stalls is closed, and one that waits for the service is not."""

import json
import select
from contextlib import suppress
from threading import Event

from consoles import console, head
from galleries import SCAM
from holue.web import connections

BODY = json.dumps({"text": SCAM}).encode()
PROBE = b"GET /healthz HTTP/1.1\r\nHost: holue\r\n\r\n"


def rest(connection):
    """What it is sent until the service closes it."""
    received = b""
    connection.settimeout(20)
    with suppress(ConnectionResetError):
        while more := connection.recv(4096):
            received += more
    return received


def hold_scoring(site, monkeypatch):
    begun, free, score = Event(), Event(), site.components.scorer.score
    monkeypatch.setattr(
        site.components.scorer, "score", lambda b: (begun.set(), free.wait(60), score(b))[-1]
    )
    return begun, free


def test_every_kind_of_stall_is_closed_but_not_a_wait_for_an_answer(
    redis_stream, abuse, monkeypatch, caplog
):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.5)
    with console(redis_stream) as site:
        api, (_, free) = site.api(), hold_scoring(site, monkeypatch)
        waiting = site.connect(head(api, len(BODY)) + BODY)
        silent = [b"", PROBE[:-2], head(api, 99) + b"{"]
        answered = [PROBE + PROBE[:9], b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n"]
        stalled, dripping = [*map(site.connect, silent + answered)], site.connect(head(api, 4000))
        for _ in range(200):
            if select.select([dripping], [], [], 0.05)[0]:
                break
            dripping.sendall(b" ")
        else:
            raise AssertionError("a byte now and then kept it open")
        assert [rest(each)[9:12] for each in stalled] == [b"", b"", b"", b"200", b"401"]
        free.set()
        assert waiting.recv(12) == b"HTTP/1.1 200"
    assert "Exception" not in caplog.text


def test_an_idle_connection_outlasts_a_stalled_one_but_not_for_ever(
    redis_stream, abuse, monkeypatch
):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.3)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 3)
    with console(redis_stream) as site:
        idle = site.connect(PROBE)
        assert rest(site.connect()) == rest(site.connect()) == b""
        idle.sendall(PROBE)
        assert rest(idle).count(b"HTTP/1.1 200") == 2


def test_a_slow_upload_that_keeps_moving_is_answered(redis_stream, abuse, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 1)
    with console(redis_stream) as site:
        upload = site.connect(head(site.api(), 30 * 500 + len(BODY)))
        for _ in range(30):
            assert not select.select([upload], [], [], 0.05)[0]
            upload.sendall(b" " * 500)
        upload.sendall(BODY)
        assert upload.recv(12) == b"HTTP/1.1 200"


def test_a_new_connection_takes_the_place_of_the_longest_stalled(redis_stream, abuse, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 600)
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)
    with console(redis_stream) as site:
        begun, free = hold_scoring(site, monkeypatch)
        waiting = site.connect(head(site.api(), len(BODY)) + BODY)
        assert begun.wait(60)
        older, newer = site.connect(), site.connect()
        assert site.connect(PROBE).recv(12) == b"HTTP/1.1 200"
        assert rest(older) == b""
        free.set()
        newer.sendall(PROBE)
        assert waiting.recv(12) == newer.recv(12) == b"HTTP/1.1 200"
