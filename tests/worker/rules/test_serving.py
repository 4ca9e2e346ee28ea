"""Rules through each way in: workers, the API, the console and the commands."""

import html
import json
import re
import tomllib
from contextlib import closing

import pytest

from consoles import PASSWORD, console, csrf
from crowds import HABITS, posts_by
from galleries import HARMLESS, SCAM
from holue.pipeline.worker.quarantine import MARK, STARTS
from holue.rules.store import RuleStore
from servers import until

RULES = """\
# Agreed in May.
[lists.sites]
kind = "domains"
entries = ["prize.example"]  # seen on Monday

[[rules]]
name = "banned site"   # keep it first
when = "lists.sites"
at_least = "block"

[[rules]]
name = "offer"
when = 'text.contains("offer")'
review = true
"""


@pytest.fixture
def applied(holue, write):
    holue("rules", "apply", write("rules.toml", [RULES.rstrip()]))


def admin_of(site):
    site.components.accounts.add_user("ana", "admin", PASSWORD)
    browser = site.sign_in("ana")
    token = csrf(browser.get("/try"))
    browser.send_form = lambda path, **form: browser.post(
        path, data=form | {"csrf": token}, follow_redirects=True
    )
    return browser


def gist(decision):
    rules = [rule["name"] for rule in decision.get("rules", [])]
    return decision["action"], decision["status"], decision["reasons"], rules


def outcomes_on(page):
    found = re.findall(r"\b(allow|flag|block)\s+A worker( would send|'s decision)", plain(page))
    return [(action, "pending" if "send" in words else "final") for action, words in found]


def plain(page):
    return html.unescape(re.sub(r"<[^>]+>", " ", page.text))


def typed_on(page):
    return html.unescape(re.search(r'name="rules"[^>]*>\n(.*?)</textarea>', page.text, re.S)[1])


def test_rules_alone_are_served_and_their_reviews_are_decided(redis_stream, applied, tmp_path):
    texts = "see prize.example", "an offer", HARMLESS, "word " * 8000
    expected = [
        ("block", "final", [], ["banned site"]),
        ("allow", "pending", ["rule"], ["offer"]),
        ("allow", "final", [], []),
        ("allow", "final", [], []),
    ]
    redis_stream.send_texts(texts)
    flags = "--track-authors", "--track-waves"
    with redis_stream.process(tmp_path / "log", *flags), console(redis_stream) as site:
        api, decided = site.api(), redis_stream.decisions(4)
        assert [gist(decided[n]) for n in "0123"] == expected
        scored = api.post("/v1/score", json=[{"text": text} for text in texts])
        assert [*map(gist, scored.json())] == expected

        until(lambda: api.post("/v1/review/next").status_code == 200)
        verdict = {"decision_id": decided["1"]["decision_id"], "labels": {}}
        api.post("/v1/verdicts", json=verdict).raise_for_status()
        assert redis_stream.decisions(5)["1"]["status"] == "reviewed"


def test_a_gallery_that_comes_after_the_rules_is_served_too(redis_stream, applied, request):
    with redis_stream.worker():
        redis_stream.send_texts([SCAM])
        assert redis_stream.decisions(1)["0"]["action"] == "allow"
        request.getfixturevalue("abuse")
        redis_stream.send_texts([SCAM])
        assert redis_stream.decisions(2)["1"]["action"] == "block"


def test_every_way_in_gives_the_starters_one_answer(started, redis_stream, applied, holue, write):
    texts = [
        "I want to kill myself, I lost it all on prize.example",
        "see prize.example",
        "an offer of pears",
        SCAM,
        HARMLESS,
    ]
    events, lines = [{"text": text} for text in texts], "\n".join(texts)
    redis_stream.send_texts(texts)
    with redis_stream.worker():
        decided = redis_stream.decisions(len(texts))
    expected = [gist(decided[n]) for n in "01234"]
    assert [each[:2] for each in expected[:2]] == [("flag", "pending"), ("block", "final")]

    printed = holue("score", write("posts.jsonl", events)).stdout.splitlines()
    assert [gist(json.loads(line)) for line in printed] == expected
    with console(redis_stream) as site:
        api, browser = site.api(), admin_of(site)
        assert [*map(gist, api.post("/v1/score", json=events).json())] == expected
        tried = api.post("/v1/rules/try", json={"items": events}).json()
        assert [gist(each["decision"]) for each in tried] == expected
        for page in (
            browser.send_form("/try", text=lines, apart="1"),
            browser.send_form("/rules", rules=RULES, posts=lines),
        ):
            assert outcomes_on(page) == [each[:2] for each in expected]


def test_posts_that_are_tried_together_get_a_workers_answer(evaders, abuse, redis_stream):
    texts = [SCAM, posts_by("ash", HABITS["shouter"])[0]["text"].lower()]
    redis_stream.send({"id": "both", "texts": texts})
    with redis_stream.worker():
        decision = redis_stream.decisions(1)["both"]
    assert decision["action"] != "allow"
    with console(redis_stream) as site:
        page = admin_of(site).send_form("/try", text="\n".join(texts), apart="1")
    assert outcomes_on(page)[0] == gist(decision)[:2]


def test_comments_outlive_the_command_and_the_page(redis_stream, applied, holue):
    assert holue("rules", "show").stdout == RULES
    with console(redis_stream) as site:
        browser = admin_of(site)
        assert typed_on(browser.get("/rules")) == RULES
        edited = RULES + "# To do: <phones>\n"
        new_list = {"list_name": "spare", "list_kind": "phrases", "list_entries": "act now"}
        page = browser.send_form(
            "/rules", rules=edited.replace("\n", "\r\n"), publish="1", **new_list
        )
    assert typed_on(page) == edited and page.text.count('name="list_name" value="s') == 1
    shown = holue("rules", "show").stdout
    assert shown.startswith(edited) and tomllib.loads(shown)["lists"].keys() == {"sites", "spare"}


@pytest.mark.parametrize(
    "listed",
    [
        '[lists.sites]\nkind = "domains"\nfile = "sites.txt"',
        '[lists.sites]\nfile = "sites.txt"\nkind = "domains"\nentries = [\n  "c.example", # c\n]',
        'lists.sites = {kind = "domains", entries = ["c.example"], file = "sites.txt"}',
    ],
)
def test_a_lists_file_becomes_its_entries_and_the_comments_stay(holue, write, redis, listed):
    entries = write("sites.txt", ["a.example", "b.example"])
    rule = RULES[RULES.index("[[rules]]") :]
    holue("rules", "apply", write("rules.toml", ["# Agreed in May.", listed, "# Next.", rule]))
    entries.unlink()
    shown = holue("rules", "show").stdout
    assert shown.startswith("# Agreed in May.") and f"# Next.\n{rule}" in shown
    holue("rules", "apply", write("again.toml", [shown]))
    first, second = (RuleStore(redis).load(n).definitions for n in (1, 2))
    assert first == second and "b.example" in second.lists["sites"].entries


def test_a_list_that_no_rule_uses_is_named(redis_stream, holue, write):
    unused = RULES.replace('when = "lists.sites"', "when = \"author == 'lists.sites'\"")
    warning = "No rule uses the list sites"
    assert warning not in holue("rules", "apply", write("rules.toml", [RULES])).stderr
    assert warning in holue("rules", "apply", write("rules.toml", [unused])).stderr
    with console(redis_stream) as site:
        answer = site.api().put("/v1/rules", json={"definitions": tomllib.loads(unused)})
        assert warning in answer.json()["warnings"][0]
        browser = admin_of(site)
        assert warning in browser.send_form("/rules", rules=unused, publish="1").text
        assert warning not in browser.send_form("/rules", rules=RULES, publish="1").text


@pytest.mark.parametrize(("crashes", "action"), [(2, "block"), (3, "flag")])
def test_rules_get_one_try_at_a_post_that_has_ended_workers(
    redis_stream, abuse, applied, redis, crashes, action
):
    redis_stream.send_texts(["see prize.example"])
    with closing(redis_stream.transport(redis_stream.settings())) as transport:
        (record,) = until(lambda: transport.poll(1, 1))
    place = f"{record.topic}:{record.partition}:{record.offset}"
    redis.set(f"holue:attempts:{redis_stream.prefix}:{place}", crashes * MARK + STARTS)
    with redis_stream.worker():
        decision = redis_stream.decisions(1)["0"]
    assert (decision["action"], decision["reasons"]) == (action, ["scoring_failed"])
