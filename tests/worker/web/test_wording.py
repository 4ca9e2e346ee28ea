"""The console finds what was meant, and answers in plain, true words that fit its page."""

import html

import pytest
from playwright.sync_api import expect

from browsers import click, inspect
from consoles import console
from crowds import HABITS
from galleries import DELIVERY, HARMLESS
from holue.demo import sample_posts
from holue.messages import AppliedRule
from holue_gallery.contents import text_id
from pages import Tab, tabs_of
from recordings import Archive
from reviews import record
from servers import until

HERE = "/galleries/abuse"


@pytest.fixture
def site(redis_stream, abuse, on_sqlite):
    with console(redis_stream, audits_per_hour=0) as running:
        yield running


@pytest.fixture
def open_(site):
    return tabs_of(site)


@pytest.fixture
def archive(site, redis_stream):
    yield (made := Archive(redis_stream.redis, topic_prefix=redis_stream.prefix))
    made.database.close()


def problem(tab):
    return html.unescape(tab.text.split('role="alert">')[1].split("</p>")[0])


def test_a_search_finds_names_in_another_case_or_with_spaces(site, open_, archive):
    authors = {"by-bob": "Bob", "by-zoe": "ZOË", "by-lower": "al", "by-upper": "AL"}
    archive.sent(*(record(id_, author=author, reasons=[]) for id_, author in authors.items()))

    def found(query):
        page = open_(f"/decisions?{query}").text
        return [id_ for id_ in authors if f">{id_}</a>" in page]

    for query in "author=Bob+", "author=bob", "id=+by-bob+", "author=bob&label=Crypto+Scam":
        assert found(query) == ["by-bob"], query
    assert found("author=zoë") == ["by-zoe"]
    assert found("label=crypto+scam") == found("label=Abuse/crypto-scam+") == [*authors]
    # Two accounts are never taken for one.
    assert found("author=al") == ["by-lower"] and ">AL</a>" in open_("/decisions?author=al").text
    assert site.api().get("/v1/decisions?author=bob").json()["items"] == []


def test_a_superseded_decisions_page_leads_to_the_newer_one_and_cannot_correct(open_, archive):
    old, new = record("old", reasons=[]), record("new", reasons=[])
    changes = {"revision": 5, "action": "allow", "superseded_by": new.decision_id, "matches": []}
    archive.read(old.decision(), old.decision().model_copy(update=changes))
    assert "has no record, since it allowed" in open_(f"/decisions/{old.decision_id}").text
    archive.sent(new)
    page = open_(f"/decisions/{old.decision_id}").text
    assert "Superseded: crypto_scam" in page and f'href="/decisions/{new.decision_id}"' in page
    assert 'id="correct"' not in page and "not restricted" not in page


def test_a_correction_is_refused_once_a_class_leads_to_another_action(open_, archive, abuse):
    archive.sent(item := record(1, reasons=[]))
    here = f"/decisions/{item.decision_id}"
    page = open_(here)
    abuse.edit(lambda old: old.set_classes(["harassment"], action="block"))
    assert page.send(here, picks="abuse/harassment").is_stale
    page = open_(here)
    assert "Your verdict is published" in page.send(here, picks="abuse/").text
    assert page.send(here, picks="abuse/").is_repeated


def test_an_admin_keeps_or_overrules_a_rule_with_a_button_that_names_the_action(
    site, archive, enter
):
    rule = AppliedRule(name="banned site", version=1, at_least="block")
    item = record(1, label=None, reasons=[], rules=[rule]).model_copy(update={"action": "block"})
    archive.sent(item)
    page = enter(site)
    page.goto(f"/decisions/{item.decision_id}")
    expect(page.locator("#correct button .tag")).to_have_text(["allow", "block"])
    page.select_option("[name=picks]", "abuse/harassment")
    expect(page.locator("#correct button .tag")).to_have_text(["flag", "block"])
    inspect(page, "ruled")
    click(page, "text=Keep the rules")
    expect(page.locator("h1")).to_contain_text("Blocked: harassment")
    until(lambda: archive.find(moderator="admin"))
    click(page, "text=Overrule the rules")
    expect(page.locator("h1")).to_contain_text("Flagged: harassment")
    expect(page.locator("#history")).to_contain_text("which overrules the rule “banned site”")


def test_a_paste_is_one_text_on_each_line_unless_it_has_a_header(open_, abuse):
    lines = ["Hi,need cash today", "Hello,can you lend me some"]
    for pasted in "\r\n".join(lines), f'Text,Label\r\n"{HARMLESS}",bob':
        assert open_(HERE).send(f"{HERE}/background", pasted=pasted).answer.is_success
    assert {*map(text_id, [*lines, HARMLESS])} <= abuse.contents.entries.keys()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", b"message,user\nhello,bob\n", "no header row with a column named text."),
        ("a", b"message,user\nhello,bob\n", "end its name in .txt."),
        ("a.txt", "héllo".encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_an_error_in_an_upload_names_no_flag_and_no_setting(open_, name, content, words):
    page = open_(HERE)
    token = {"csrf": page.text.split('name="csrf" value="')[1].split('"')[0]}
    answer = page.browser.post(f"{HERE}/background", data=token, files={"file": (name, content)})
    said = problem(Tab(page.browser, answer))
    assert words in said and "--" not in said and "text_field" not in said


def test_an_error_shows_no_regular_expression(site, open_):
    rules = '[[rules]]\nname = "no!"\nwhen = "true"\nreview = true'
    on_the_page = problem(open_("/galleries").send(None, "/rules", rules=rules, publish="1"))
    new = {"definitions": {"rules": [{"name": "no!", "when": "true", "review": True}]}}
    for said in on_the_page, site.api().put("/v1/rules", json=new).text:
        assert "letters, digits" in said and "^" not in said


def test_saving_the_budget_and_adding_a_background_are_confirmed_and_logged(open_):
    saved = open_("/overview").send("/overview/budget", per_hour="1500")
    assert "The review budget is saved: 1,500 items an hour." in saved.text
    pasted = "\n".join([HARMLESS, DELIVERY, HARMLESS, sample_posts("crypto_scam")[0]])
    added = open_(HERE).send(f"{HERE}/background", pasted=pasted)
    assert "new to the background: 2 of 4" in added.text
    log = open_("/log").text
    assert "set the review budget to 1,500 items an hour<td>ana" in log
    assert "published version 3 of abuse (background: 4 texts)<td>ana" in log


def test_an_authors_recall_says_how_many_posts_it_is_from(open_, evaders):
    def with_four_examples_each(old):
        keys = [[key for key, x in old.entries.items() if x.label == name] for name in HABITS]
        return old.without([key for own in keys for key in own[4:]])

    evaders.edit(with_four_examples_each, force=True)
    recalls = evaders.report.pooled_recall
    most = max(recalls)
    assert most == 8 and 0 <= recalls[most] <= 1
    page = open_("/galleries/evaders").text
    assert "Recall from one post" in page
    assert f"From {most} posts together, about {recalls[most]:.0%}" in page


def test_a_gallery_is_deleted_once_its_name_is_typed_and_no_rule_chooses_it(site, open_, store):
    page, admin = open_(HERE), site.api()
    rule = {"name": "shop", "when": "true", "galleries": ["abuse"]}
    admin.put("/v1/rules", json={"definitions": {"rules": [rule]}}).raise_for_status()
    assert "type its name" in problem(page.send(f"{HERE}/delete", gallery="yes"))
    assert "“shop” chooses this gallery" in problem(page.send(f"{HERE}/delete", gallery="abuse"))
    admin.put("/v1/rules", json={"definitions": {}}).raise_for_status()
    assert "The gallery abuse is deleted" in page.send(f"{HERE}/delete", gallery="abuse").text
    assert store.names() == [] and "deleted the gallery abuse" in open_("/log").text
