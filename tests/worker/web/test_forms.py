"""What the console does when something goes wrong, and the small things that moderators rely on."""

import time
from unittest.mock import patch

import pytest
from playwright.sync_api import expect
from redis import ConnectionError as RedisAway

from browsers import click, press
from consoles import PASSWORD, console, csrf
from crowds import HABITS, posts_by
from galleries import DELIVERY, HARMLESS, SCAM, examples
from holue.admin.edits import GalleryEdits
from holue.demo import sample_posts
from holue.review.items import Delivery
from holue.starter import default_background
from holue_gallery.contents import Row, text_id
from reviews import Office, record


@pytest.fixture
def site(redis_stream, abuse):
    with console(redis_stream, audits_per_hour=0) as running:
        running.office = Office(redis_stream.redis, topic_prefix=redis_stream.prefix)
        yield running


def signed_in(site, name="ana", role="admin"):
    site.components.accounts.add_user(name, role, PASSWORD)
    browser = site.sign_in(name)
    browser.token = {"csrf": csrf(browser.get("/try"))}
    return browser


def test_a_paste_outlives_a_refusal_an_outage_and_the_end_of_a_sign_in(site, enter, redis):
    page, paste = enter(site), "\n".join(sample_posts("delivery_scam")[:12])
    page.goto("/galleries/abuse")
    page.fill("#add textarea", paste)
    page.click("text=Preview")
    expect(page.locator(".problem")).to_have_text("Every example needs a class.")
    page.fill("#add [name=label]", "parcel")
    page.set_input_files(
        "#add [name=file]", {"name": "a.txt", "mimeType": "", "buffer": bytes(17 << 20)}
    )
    page.click("text=Preview")
    expect(page.locator(".problem")).to_contain_text("more than the 16 MB")
    page.set_input_files("#add [name=file]", [])
    with patch.object(site.components.accounts, "by_session", side_effect=RedisAway):
        page.click("text=Preview")
        expect(page.locator(".problem")).to_contain_text("Redis, cannot be reached")
    redis.delete(*redis.keys("holue:session:*"))
    page.click("text=Preview")
    for password in "wrong", PASSWORD:
        expect(page.locator("dialog .problem")).to_contain_text(
            "ended" if password == "wrong" else "wrong"
        )
        page.fill("dialog [name=name]", "admin")
        page.fill("dialog [name=password]", password)
        page.keyboard.press("Enter")
    expect(page.locator("tr", has_text="parcel")).to_contain_text("→ 12")
    page.go_back()
    expect(page.locator("#add textarea")).to_have_value(paste)
    page.click("text=Preview")
    expect(page.locator("h1")).to_have_text("Preview for abuse")


def test_the_queue_survives_an_outage_a_skip_a_sign_out_and_a_russian_layout(site, enter):
    page = enter(site, "moderator")
    with patch.object(site.components.accounts, "by_session", side_effect=RedisAway):
        expect(page.locator("[data-reload]")).to_contain_text("cannot be reached")
    site.office.receive(record("only"))
    expect(page.locator("article")).to_contain_text("only")
    press(page, "s")
    click(page, "text=Bring back the 1 that you skipped")
    with page.expect_navigation():
        page.dispatch_event("body", "keydown", {"key": "т", "code": "KeyN"})
    expect(page.locator("#last")).to_contain_text("allow no class, for only")
    press(page, "u")
    assert site.office.next("other") is None
    click(page, "text=Sign out")
    assert site.office.next("other").id == "only"


def test_without_scripts_an_error_is_a_page_in_plain_words_with_what_was_typed(site):
    browser = signed_in(site)
    for path, form, words in [
        ("/galleries/abuse", {"fpir": "2"}, "The share of false alarms must be less than 1"),
        ("/galleries/abuse", {"fpir": "1,5"}, "The share of false alarms must be a number."),
        ("/overview/budget", {"per_hour": "0"}, "The number of items an hour must be at least 1."),
        ("/galleries/gone/background", {"pasted": "<b>kept"}, "There is no gallery gone.</p>"),
        ("/galleries/abuse/undo", {"version": "99"}, "has no version 99 that can be undone.</p>"),
        ("/rules", {"rules": '[lists.a]\nkind = "phrases"\nfile = "a.txt"'}, "file is not known"),
        ("/users", {"kind": "user", "what": "remove", "name": "ana"}, "Ask another admin"),
    ]:
        page = browser.post(path, data=form | browser.token).text
        assert words in page and "<b>" not in page
        assert [*form.values()][-1].replace("<b>", "&lt;b&gt;")[:8] in page
    assert "The start must be a date" in browser.get("/decisions?since=soon").text
    with patch.object(site.components.store, "names", side_effect=ZeroDivisionError):
        assert "holue itself failed" in browser.get("/galleries").text


@pytest.mark.parametrize(
    ("asked", "reached"),
    [("/log?before=1-0", "/log?before=1-0"), ("//a.example", "/"), ("/\\a.example", "/")],
)
def test_signing_in_leads_to_the_page_that_was_asked_for_if_it_is_ours(site, asked, reached):
    site.components.accounts.add_user("ana", "admin", PASSWORD)
    browser = site.client(headers={"Accept": "text/html"})
    assert (
        browser.get("/log?before=1-0").headers["location"] == "/sign-in?next=%2Flog%3Fbefore%3D1-0"
    )
    lost = browser.post(
        "/review", headers={"Referer": f"{site.address}/review"}, follow_redirects=True
    )
    assert "was not carried out" in lost.text and "/sign-in?next=/review" in lost.text
    form = {"name": "ana", "password": PASSWORD, "csrf": csrf(lost)}
    assert (
        browser.post("/sign-in", params={"next": asked}, data=form).headers["location"] == reached
    )


def test_a_new_password_lifts_a_lockout(site):
    site.components.accounts.add_user("ana", "admin", PASSWORD)
    assert [site.sign_in("ana", "wrong").answer.status_code for _ in range(6)][-1] == 429
    site.components.accounts.set_password("ana", "another password")
    assert site.sign_in("ana", "another password").answer.status_code == 303


def test_a_wave_stays_with_one_moderator_and_an_appeal_goes_before_spot_checks(redis, abuse):
    office = Office(redis)
    office.receive(record(0, DELIVERY))
    shown = office.next("ana")
    for number in 1, 2, 3:
        office.receive(record(number, f"{DELIVERY} {number}"))
        assert office.next("ben") is None
    office.decide("ana", [shown.decision_id], {"abuse": "crypto_scam"})
    assert [each.id for each in office.settle("ana", None)] == ["1", "2", "3"]
    office.queue.enqueue("audit", [Delivery(record("sample", reasons=[], at=office.now - 600))])
    office.appeal(
        "platform", (final := record("appealed", reasons=[])).decision_id, Delivery(final), None
    )
    assert office.next("ben").id == "appealed"


def test_the_budget_is_told_as_it_is(site, holue, redis_stream):
    site.components.budget.set(100)
    key = f"holue:traffic:{redis_stream.prefix}:doubts:{int(time.time() // 60) - 20}"
    redis_stream.redis.hset(key, mapping={"spent": 122, "since": int(time.time()) - 1200})
    page = signed_in(site).get("/overview").text
    assert "122 / 100" in page and "It is spent" in page and "fits" not in page
    free = holue.json("gallery", "show", "abuse", "--per-day", 10**6)["per_day"]["reviews"]
    holue("budget", 10)
    day = holue.json("gallery", "show", "abuse", "--per-day", 10**6)["per_day"]
    assert (day["reviews"], day["over_budget"]) == (240, free - 240)


def test_a_preview_counts_beside_a_similar_shadow_class(site, abuse):
    posts, admin = sample_posts("delivery_scam"), site.api()
    site.office.queue.samples.keep([Delivery(record(n, x)) for n, x in enumerate(posts[20:])])
    body = {"texts": [{"text": x, "label": "parcel"} for x in posts[:10]], "dry_run": True}
    alone = admin.post("/v1/galleries/abuse/examples", json=body).json()["preview"]["caught"]
    abuse.add([Row(x, "similar") for x in posts[10:20]], shadow=True)
    assert (
        admin.post("/v1/galleries/abuse/examples", json=body).json()["preview"]["caught"]
        == alone
        > 5
    )


def test_a_first_class_in_shadow_reports_its_matches(admin):
    first = admin.create("first")
    first.edit(
        lambda old: old.background(map(Row, default_background())).add(
            examples("crypto_scam"), shadow=True
        )
    )
    (decision,) = admin.decide([SCAM])
    assert (decision.action, decision.matches[0].shadow.label) == ("allow", "crypto_scam")


def test_an_example_added_as_background_is_said_to_stay_and_a_rollback_is_signed(site, abuse):
    admin, example = site.api(), {"text": sample_posts("crypto_scam")[0]}
    for texts in [example], [example, {"text": HARMLESS}]:
        answer = admin.post("/v1/galleries/abuse/background", json={"texts": texts})
        assert "1 already belong to crypto_scam" in answer.json()["consequences"][0]
    admin.post("/v1/galleries/abuse/rollback", json={"version": 2})
    assert abuse.gallery.manifest().note == "rollback to 2, by admin"


def test_the_audit_names_the_class_and_offers_every_label(site, abuse):
    abuse.edit(lambda old: old.background([Row(SCAM)]), force=True)
    page = signed_in(site).get("/galleries/abuse/audit").text
    first = page.split('class="row example"')[1]
    assert SCAM in first and "resembles crypto_scam" in first and 'value="=harassment"' in first
    assert "(0% doubt)" not in page and "(1% doubt)" not in page


def test_try_scores_posts_as_an_account_and_names_the_correction_that_decided(site, abuse, evaders):
    browser, posts = signed_in(site), [x["text"] for x in posts_by("a", HABITS["shouter"], 6)]
    page = browser.post(
        "/try", data={"text": "\r\n".join(posts), "apart": "1"} | browser.token
    ).text
    together = page.split('class="card decision"')[1]
    assert "All 6 posts together" in together and ": shouter</h3>" in together
    abuse.edit(lambda old: old.correct([Row(SCAM)]), force=True)
    form = {"text": f"{SCAM}!"}
    assert f"texts?id={text_id(SCAM)}" in browser.post("/try", data=form | browser.token).text
    assert "nearest examples" not in site.api("scorer").post("/try", data=form).text


def test_texts_are_listed_moved_and_removed_through_the_api(site, abuse):
    admin, here = site.api(), "/v1/galleries/abuse/texts"
    background = admin.get(here, params={"label": "", "limit": 2, "offset": 1}).json()
    assert background["total"] == len(default_background())
    assert [each["text"] for each in background["items"]] == default_background()[-2:-4:-1]
    ids = [each["id"] for each in admin.get(here, params={"label": "harassment"}).json()["items"]]
    admin.patch(here, json={"ids": ids, "label": "insults"}).raise_for_status()
    assert abuse.contents.policy.live == ["crypto_scam", "insults"]
    admin.patch(here, json={"ids": ids[:1], "remove": True}).raise_for_status()
    assert admin.patch(here, json={"ids": ids[:1], "remove": True}).status_code == 404
    assert admin.get(here, params={"label": "insults"}).json()["total"] == 19


def test_rules_that_someone_else_has_changed_are_not_overwritten(site):
    admin, rule = site.api(), {"name": "staff", "when": "author == 'ash'", "exempt": True}
    new = {"definitions": {"rules": [rule]}, "seen_version": 0}
    assert admin.put("/v1/rules", json=new).json() == {"version": 1}
    assert admin.put("/v1/rules", json=new).status_code == 409
    tried = admin.post("/v1/rules/try", json={"items": [{"text": SCAM, "author": "ash"}]}).json()
    assert tried[0]["at_most"] == "allow" and admin.get("/v1/rules").json()["latest"] == 1


def test_a_move_or_a_removal_says_which_texts_go_where(site, abuse):
    edits = GalleryEdits(site.components.store, lambda: site.components.embedder, "abuse", True)
    text = sample_posts("crypto_scam")[0]
    assert edits.move([text_id(text)], None).consequences == [f"“{text}” moves to the background"]
    assert edits.remove_ids([text_id(text)]).consequences == [f"“{text}” leaves the gallery"]
