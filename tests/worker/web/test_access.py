import json
import re

import pytest
from fastapi.openapi.utils import get_openapi

from consoles import PASSWORD, console, csrf
from holue.web.app import PAGES, openapi


@pytest.fixture
def site(redis_stream):
    with console(redis_stream) as running:
        yield running


def routes():
    pages = [route for module in PAGES for route in module.router.routes]
    paths = openapi()["paths"] | get_openapi(title="pages", version="1", routes=pages)["paths"]
    del paths["/sign-in"]
    found = [(method, re.sub(r"{\w+}", "x", path)) for path in paths for method in paths[path]]
    return [*found, ("get", "/openapi.json")]


def test_only_sign_in_static_files_and_health_are_open(site):
    stranger = site.client(headers={"Authorization": "Bearer holue_guess"})
    opened = {
        path for method, path in routes() if stranger.request(method, path).status_code != 401
    }
    assert opened == {"/healthz", "/readyz", analyze := "/v1alpha1/comments:analyze"}
    assert "key not valid" in stranger.post(analyze).json()["error"]["message"]  # Google's is a 400
    for path in "/sign-in", "/static/console.js":
        answer = stranger.get(path)
        assert answer.status_code == 200
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert "unsafe" not in answer.headers["content-security-policy"]
    sent_on = site.client().get("/log", headers={"Accept": "text/html"}).headers["location"]
    assert sent_on == "/sign-in?next=%2Flog"


def test_each_role_reaches_only_its_own_routes(site):
    def reached(role):
        client = site.api(role)
        return {
            path for method, path in routes() if client.request(method, path).status_code != 403
        }

    anyone = {
        "/",
        "/healthz",
        "/readyz",
        "/openapi.json",
        "/sign-out",
        "/try",
        "/v1/score",
        "/v1/decisions/x/statement",
        "/v1/moderations",
        "/v1alpha1/comments:analyze",
    }
    assert reached("scorer") == anyone | {"/v1/appeals", "/v1/items"}
    extra = reached("moderator") - anyone
    assert all(
        re.match(r"(/v1)?/(review|overview$|verdicts|budget|decisions)", path) for path in extra
    )
    assert "/v1/decisions/x/correction" not in extra
    assert "/v1/verdicts" in extra and reached("admin") == {path for _, path in routes()}
    moderator = site.api("moderator", "m")
    assert moderator.put("/v1/budget", json={"per_hour": 1}).status_code == 403
    assert moderator.post("/decisions/x").status_code == 403


def test_a_session_needs_its_csrf_token_for_every_change(site):
    site.components.accounts.add_user("Ana", "admin", PASSWORD)
    assert (
        site.client().post("/sign-in", data={"name": "ana", "password": PASSWORD}).status_code
        == 403
    )
    browser = site.sign_in("ana")
    assert "httponly" in browser.answer.headers["set-cookie"].lower()
    for method, path in routes():
        if method != "get":
            assert browser.request(method, path, data={"csrf": "é"}).status_code == 403, path
    token = csrf(browser.get("/review"))
    assert browser.put(
        "/v1/budget", json={"per_hour": 5}, headers={"X-CSRF-Token": token}
    ).is_success
    cookies = dict(browser.cookies)
    browser.post("/sign-out", data={"csrf": token})
    assert site.client(cookies=cookies).get("/v1/budget").status_code == 401


def test_sign_in_attempts_are_limited(site):
    site.components.accounts.add_user("ana", "admin", PASSWORD)
    answers = [site.sign_in("ana", "wrong").answer.status_code for _ in range(5)]
    assert [*answers, site.sign_in("ana").answer.status_code] == [401] * 5 + [429]


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(site):
    scorer, body = site.api("scorer"), json.dumps({"text": "a" * (2 << 20)}).encode()
    assert scorer.post("/v1/score", content=body).status_code == 413
    assert scorer.post("/v1/score", content=iter([body])).status_code == 413
    assert site.client().post("/sign-in", data={"name": "a" * 5000}).status_code == 413


def test_accounts_are_stored_hashed_and_end_at_once(site, holue, redis, monkeypatch):
    import io

    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\nanother password\n"))
    holue("user", "add", "ana", "--password-stdin")
    token = holue("token", "add", "platform").stdout.strip()
    browser, program = (
        site.sign_in("ana"),
        site.client(headers={"Authorization": f"Bearer {token}"}),
    )
    assert browser.get("/review").is_success and program.get("/openapi.json").is_success
    stored = repr([redis.keys(), redis.hgetall("holue:accounts"), redis.hgetall("holue:tokens")])
    assert not any(
        secret in stored for secret in (PASSWORD, token, browser.cookies["holue_session"])
    )
    assert "moderator" in holue("user", "list").stdout
    holue("user", "password", "ana", "--password-stdin")
    holue("token", "remove", "platform")
    assert (browser.get("/review").status_code, program.get("/openapi.json").status_code) == (
        303,
        401,
    )
