"""Records, galleries, rules and users in Chromium, on Kafka and PostgreSQL, with two galleries."""

import csv
from threading import Event

import pytest
from playwright.sync_api import expect

from browsers import ATTACK, click, inspect, press
from consoles import PASSWORD, console
from crowds import PARCEL, campaign
from galleries import DELIVERY, HARMLESS, INSULT, SCAM, examples
from holue.demo import sample_posts
from holue.rules.store import RuleStore
from holue_gallery.contents import Row, text_id
from holue_gallery.editing import editor
from servers import until

LONG = ATTACK + "W" * 900
RULE = '[[rules]]\nname = "banned site"\nwhen = "lists.sites"\nat_least = "block"\n'


@pytest.fixture
def platform(kafka, abuse, on_postgres):
    """A stream whose `other` gallery has parcel scams in shadow, and has insults reviewed."""
    other = abuse.admin.standard("other")
    other.edit(
        lambda old: (
            old.remove_classes(["crypto_scam"])
            .set_classes(["harassment"], always_review=True)
            .add(examples("delivery_scam", "parcel"), shadow=True, action="block")
        ),
        force=True,
    )
    kafka.create()
    return kafka


def recorded(api, count):
    def with_texts():
        found = api.get("/v1/decisions").json()["items"]
        whole = (api.get(f"/v1/decisions/{each['decision_id']}").json()["texts"] for each in found)
        return len(found) >= count and all(whole)

    until(with_texts)


def test_a_decision_is_found_explained_appealed_and_corrected(platform, abuse, enter):
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], policy_text=f"No scams. {ATTACK}"))
    platform.send(
        {"id": LONG, "author": LONG, "text": f"{SCAM} {ATTACK}", "context": {LONG: LONG}},
        {"id": "insult", "author": LONG, "text": INSULT},
        {"id": "parcel", "text": DELIVERY},
        {"id": "fine", "text": HARMLESS},
    )
    with platform.worker(sample_rate=0), console(platform) as site:
        recorded(api := site.api("admin", "program"), 3)
        until(lambda: site.components.queue.depth().items)
        moderator = enter(site, "moderator")
        expect(moderator.locator("#earlier")).to_contain_text("crypto_scam")
        inspect(moderator, "review")
        press(moderator, "c")
        expect(moderator.locator("#last")).to_contain_text("flag harassment, for insult")
        api.post("/v1/appeals", json={"id": "insult", "note": ATTACK}).raise_for_status()

        page = enter(site)
        expect(page.locator("#appealed")).to_contain_text("by the moderator moderator")
        inspect(page, "appeal")
        press(page, "n")
        until(lambda: api.get("/v1/decisions?moderator=admin&action=allow").json()["items"])
        click(page, "header >> text=Decisions")
        expect(page.locator(".record")).to_have_count(3)
        inspect(page, "decisions")
        page.get_by_label("Moderator").fill("moderator")
        click(page, "button:text('Search')")
        click(page, ".record >> text=insult")
        for words in "a verdict by moderator", "a verdict by admin", "the decision was reversed":
            expect(page.locator("#history")).to_contain_text(words)
        expect(page.locator("#history .text")).to_have_text(ATTACK)  # the appeal's note
        inspect(page, "decision-appealed")

        click(page, "article >> a")  # its author
        page.select_option("[name=action]", "block")
        click(page, "button:text('Search')")
        click(page, ".record a >> nth=0")
        expect(page.locator("#why .wording")).to_have_text(f"No scams. {ATTACK}")
        expect(page.locator("#why .words")).to_contain_text("bitcoin")
        expect(page.locator("#why .example").first).to_contain_text("crypto_scam")
        expect(page.locator("#statement")).to_contain_text("Our rules say: No scams.")
        inspect(page, "decision")
        page.get_by_label("The right class in abuse").select_option("abuse/harassment")
        click(page, "text=Publish the verdict")
        expect(page.locator("h1")).to_contain_text("Flagged: harassment")
        until(lambda: api.get("/v1/decisions?moderator=admin&action=flag").json()["items"])

        click(page, "header >> text=Report")
        expect(page.locator("#appeals tr", has_text="Decision reversed")).to_contain_text("1")
        expect(page.locator("#measures h2")).to_have_text(
            "Measures: 2 taken, 1 reversed, 1 partly reversed"
        )
        inspect(page, "report")
        with page.expect_download() as download:
            page.click("text=Download as CSV")
        rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        totals = {
            row["action"]: row["value"] for row in rows if row["measure"] == "recorded_decisions"
        }
        assert totals == {"allow": "2", "flag": "1", "block": "0"}
        page.get_by_label("First day").fill("2020-02-03")  # and Show is not pressed
        with page.expect_download() as download:
            page.click("text=Download as CSV")
        assert download.value.suggested_filename == "holue-report-2020-02-03.csv"
        until(lambda: sum(api.get("/v1/overview").json()["actions"]["allow"]) == 3)
        page.goto("/overview?period=day")
        expect(page.locator(".tiles b")).to_have_text(["4", "0", "1", "1", "0"])
        page.get_by_text("As a table").first.press("Enter")
        expect(page.locator(".charts table").first).to_be_visible()
        inspect(page, "overview")
        page.goto("/log")
        inspect(page, "log")
        moderator.goto("/decisions?id=parcel")
        click(moderator, ".record a")
        expect(moderator.locator("#why")).to_contain_text("the shadow class parcel would block it")
        assert moderator.locator("#correct").count() == 0


def test_an_admin_manages_galleries_rules_and_users(platform, abuse, enter, monkeypatch):
    wrong = "I moved my bitcoin to a new wallet, and made no profit at all"
    abuse.add([Row(f"{wrong} {ATTACK}", "crypto_scam"), Row(ATTACK + "W" * 300, LONG[:200])])
    platform.send({"id": "parcel", "text": DELIVERY}, *campaign(PARCEL, 12))
    with (
        platform.worker(sample_rate=1, track_waves=True),
        console(platform, audits_per_hour=0) as site,
    ):
        recorded(site.api("admin", "program"), 1)
        until(site.components.waves.listing)
        page = enter(site)
        for path in (
            "waves",
            "galleries",
            "galleries/abuse",
            "galleries/abuse/audit",
            "galleries/other",
        ):
            page.goto(f"/{path}")
            inspect(page, path.replace("/", "-"))
        click(page, "tr:has-text('parcel') >> text=What it has caught")
        expect(page.locator(".record", has_text=DELIVERY)).to_contain_text("shadow: parcel")
        page.go_back()
        row = page.locator("tr", has_text="parcel").first
        row.get_by_label("shadow").uncheck()
        row.locator("summary").click()
        row.locator("[name=policy_text]").fill("No parcel scams.")
        row.get_by_text("Save").click()
        expect(page.locator("#caught")).to_contain_text(DELIVERY)
        inspect(page, "preview")
        click(page, "text=Go back and change it")
        expect(row.locator("[name=policy_text]")).to_have_value("No parcel scams.")

        page.goto("/try")
        page.fill("textarea", f"{HARMLESS}\n\n{wrong}\n{DELIVERY}")
        click(page, "button:text('Score')")
        expect(page.locator(".decision h2 .tag").first).to_have_text("allow")
        expect(page.locator(".decision")).to_have_count(3)
        inspect(page, "try")
        click(page, ".decision >> nth=1 >> text=Move or remove")
        expect(page.locator("#texts .example")).to_contain_text([wrong])
        click(page, "text=To the background")
        go_on, fit = Event(), editor.build_parts
        monkeypatch.setattr(editor, "build_parts", lambda *given: go_on.wait(60) and fit(*given))
        page.click("button:text-is('Publish')")
        expect(page.locator("#progress")).to_contain_text("abuse: Fitting on")
        go_on.set()
        expect(page.locator("h1")).to_contain_text("Published abuse, version 4")
        assert abuse.contents.entries[text_id(f"{wrong} {ATTACK}")].is_plain_background
        page.goto("/galleries/abuse")
        click(page, "a:text-is('harassment')")
        expect(page.locator("#texts .example")).to_have_count(20)
        inspect(page, "texts")
        page.get_by_label("With the words").fill((gone := sample_posts("harassment")[3]).upper())
        click(page, "button:text('Search')")
        page.check("#texts [name=ids]")
        click(page, "text=Remove…")
        click(page, "button:text-is('Publish')")
        assert text_id(gone) not in abuse.contents.entries

        page.goto("/rules")
        page.fill("[name=rules]", RULE)
        page.fill("[name=posts]", f"see prize-desk[.]example {ATTACK}\n{HARMLESS}")
        page.click("button:text-is('Try')")
        expect(page.locator(".problem")).to_contain_text("banned site")  # it has no such list
        page.fill("[name=list_name]", "sites")
        page.fill("[name=list_entries]", "Prize-Desk.example\n\n")
        click(page, "button:text-is('Try')")
        expect(page.locator("#tried .why")).to_contain_text(
            ["The action is block", "No rule applies"]
        )
        assert RuleStore(platform.redis).head()[0] == 0
        inspect(page, "rules")
        click(page, "button:text-is('Publish')")
        expect(page.locator("[name=rules]")).to_have_value(RULE)
        platform.send({"id": "banned", "text": "Lunch at prize-desk.example?"})
        assert platform.decisions(14)["banned"]["action"] == "block"

        page.goto("/users")
        page.get_by_label("A new user's name").fill("Ana")
        page.get_by_label("Password, of").fill(PASSWORD)
        click(page, "text=Add the user")
        page.get_by_label("The role of ana").select_option("admin")
        click(page, "#users >> text=Save")
        assert site.sign_in("ana").get("/users").is_success
        page.get_by_label("A new token's name").fill("shop")
        click(page, "text=Add the token")
        shop = site.client(headers={"Authorization": f"Bearer {page.inner_text('#token')}"})
        assert shop.post("/v1/score", json={"text": HARMLESS}).is_success
        inspect(page, "users")
        click(page, ".line:has-text('shop') >> text=Remove")
        assert shop.post("/v1/score", json={"text": HARMLESS}).status_code == 401


def test_every_page_of_an_empty_installation(redis_stream, on_sqlite, enter, admin):
    with console(redis_stream) as site:
        page = enter(site)
        pages = "review decisions overview report waves galleries rules try log nowhere"
        for path in pages.split():
            page.goto(f"/{path}")
            inspect(page, f"empty-{path}")
        expect(page.locator(".problem")).to_have_text("There is no such page.")
        admin.create("new", kind="author")
        for path in "/galleries/new", "/galleries/new/texts":
            page.goto(path)
            inspect(page, "empty" + path.replace("/", "-"))
        click(page, "text=Sign out")
        inspect(page, "sign-in")


def test_an_admin_undoes_an_edit_after_a_preview(redis_stream, abuse, enter, monkeypatch):
    monkeypatch.setattr("holue.web.pages.galleries.SHOWN_VERSIONS", 3)
    abuse.add(examples("delivery_scam"), action="block")
    verdicts = [Row(SCAM), Row(DELIVERY, "delivery_scam")]
    abuse.editor.edit(lambda old: old.learn(verdicts), "learn: 2 verdicts")
    with console(redis_stream) as site:
        page = enter(site)
        click(page, "header >> text=Galleries")
        click(page, "a:text-is('abuse')")
        click(page, "[aria-label='Undo version 3']")
        for words in "Removed from delivery_scam: 21 texts", "What verdicts taught delivery_scam":
            expect(page.locator("#consequences")).to_contain_text(words)
        inspect(page, "undo")
        assert abuse.gallery.head() == 4

        click(page, "button:text('Publish')")
        expect(page.locator("h1")).to_have_text("Published abuse, version 5")
        click(page, "text=Back to the gallery")
        expect(page.locator("#history")).to_contain_text("Undone by version 5")
        inspect(page, "undone")
        click(page, "text=Older versions")
        expect(page.locator("#history .line")).to_have_count(2)
    assert abuse.labels(DELIVERY, SCAM, INSULT) == [None, None, "harassment"]
