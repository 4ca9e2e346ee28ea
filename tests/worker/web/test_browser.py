"""The console in headless Chromium."""

from playwright.sync_api import expect

from browsers import ATTACK, press
from consoles import console
from crowds import HABITS, PARCEL, REFUND, campaign, posts_by
from galleries import DELIVERY, HARMLESS, INSULT, SCAM, Handle, examples
from holue.demo import sample_posts
from holue.review.items import Delivery
from reviews import Office, record, two_galleries
from servers import until


def test_an_item_goes_from_kafka_through_the_keyboard_to_the_decisions_topic(kafka, abuse, enter):
    abuse.edit(lambda old: old.set_classes(["crypto_scam", "harassment"], always_review=True))
    kafka.create(partitions=1)
    kafka.send(
        {"id": "scam", "text": SCAM, "context": {"room": "help"}}, {"id": "insult", "text": INSULT}
    )
    with kafka.worker(sample_rate=0), console(kafka) as site:
        until(lambda: site.components.queue.depth().items == 2)
        page = enter(site, "moderator")
        expect(page.locator("article")).to_contain_text(SCAM)
        expect(page.locator(".context")).to_contain_text("help")
        expect(page.locator(".example").first).to_contain_text("crypto_scam")
        press(page, "n")
        press(page, "u")
        press(page, "s")
        expect(page.locator("article")).to_contain_text(INSULT)
        press(page, "1")
        press(page, "u")
        expect(page.locator("[inert]")).to_have_count(0)
        page.keyboard.type("oharassment")
        press(page, "Enter")
        press(page, "u")
        press(page, "c")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        later = [each.json for each in kafka.expect("decisions", 9)[2:]]
    assert [(each["id"], each["status"], each["action"]) for each in later] == [
        ("scam", "reviewed", "allow"),
        ("scam", "pending", "flag"),
        ("insult", "reviewed", "block"),
        *[("insult", "pending", "flag"), ("insult", "reviewed", "flag")] * 2,
    ]


def test_an_admin_adds_a_class_and_the_next_item_is_caught(redis_stream, abuse, enter):
    redis_stream.send_texts([DELIVERY, HARMLESS])
    with redis_stream.worker(sample_rate=1), console(redis_stream, audits_per_hour=0) as site:
        assert redis_stream.decisions(2)["0"]["action"] == "allow"
        page = enter(site)
        page.goto("/galleries/abuse")
        page.fill("#add [name=label]", "parcel")
        page.select_option("#add [name=action]", "block")
        posts = sample_posts("delivery_scam")
        page.fill("#add textarea", "\n".join(posts[:12]))
        table = "\r\n".join(["Text;Label", *(f'"{post}";x' for post in posts[12:20])])
        upload = {"name": "more.csv", "mimeType": "text/csv", "buffer": table.encode("utf-8-sig")}
        page.set_input_files("#add [name=file]", upload)
        page.click("text=Preview")
        expect(page.locator(".problem")).to_contain_text("8 of the rows have another label")
        expect(page.locator("#caught")).to_contain_text("caught 1 of the last 2 samples")
        page.click("button:text('Publish')")
        expect(page.locator("h1")).to_have_text("Published abuse, version 3")
        redis_stream.send_texts([DELIVERY])
        assert redis_stream.decisions(3)["2"]["action"] == "block"
        assert abuse.report.classes["parcel"].examples == 20

        page.goto("/galleries/abuse")
        row = page.locator("tr", has_text="parcel").first
        row.get_by_label("shadow").check()
        row.get_by_text("Save").click()
        expect(page.locator("#consequences")).to_contain_text("Matches of parcel are only reported")
        page.click("button:text('Publish')")
        expect(page.locator("h1")).to_contain_text("version 4")
        assert abuse.contents.policy.live == ["crypto_scam", "harassment"]
        page.goto("/galleries/abuse/audit")
        page.locator("select").first.select_option("=")
        page.click("text=Correct the labelled")
        expect(page.locator("h1")).to_contain_text("version 5")
        page.goto("/galleries/abuse")
        page.click("[aria-label='Undo version 3']")
        page.click("button:text('Publish')")
        expect(page.locator("h1")).to_contain_text("version 6")
        assert "parcel" not in abuse.contents.policy.classes
        page.reload()
        expect(page.locator(".heading").first).to_contain_text("gallery, version 6")

        abuse.edit(lambda old: old.set_classes(["harassment"], action="block"))  # another admin
        page.click("[aria-label='Undo version 5']")
        expect(page.locator("main")).to_contain_text("has changed since you looked at it")
        page.goto("/galleries/abuse")
        page.fill("[name=fpir]", "0.5")
        page.select_option("[name=unknown_action]", "block")
        page.click("#settings button")
        for words in "Up to 50% of ordinary texts", "Every text that matches no class is blocked":
            expect(page.locator("#consequences")).to_contain_text(words)
        assert abuse.gallery.head() == 7


def test_buttons_name_what_they_publish_and_every_match_can_be_changed(redis_stream, abuse, enter):
    abuse.admin.standard("other")
    office = Office(redis_stream.redis, topic_prefix=redis_stream.prefix)
    office.receive(*(two_galleries(n, f"{DELIVERY} {n}", doubted="abuse") for n in range(3)))
    with console(redis_stream) as site:
        page = enter(site, "moderator")
        expect(page.locator("[value=none]")).to_contain_text("allow")
        expect(page.get_by_label("other, which is not in doubt")).to_have_value("other/crypto_scam")
        for box in page.get_by_label("Leave out").all():
            box.check()
        with page.expect_navigation():
            page.click("#other")
        expect(page.locator(".problem")).to_contain_text("Type the name of a class")
        press(page, "n")  # the copies are still left out
        page.get_by_label("Leave out").check()
        page.locator("[name=picks]").first.select_option("abuse/")
        page.locator("[name=picks]").last.select_option("other/harassment")
        with page.expect_navigation():
            page.click("[value=picks]")
        expect(page.locator("[value=confirm]")).to_contain_text("block")
        for name in "abuse", "other":
            handle = Handle(abuse.admin, abuse.admin.store.open(name))
            handle.edit(lambda old: old.set_classes(["crypto_scam"], action="flag"))
        press(page, "c")  # the other gallery's match is not in question, and stays as it was
        found = [each.json for each in redis_stream.expect("decisions", 3)]
    assert [
        (each["id"], each["action"], [m["label"] for m in each["matches"]]) for each in found
    ] == [
        ("0", "allow", [None, None]),
        ("1", "flag", [None, "harassment"]),
        ("2", "block", ["crypto_scam", "crypto_scam"]),
    ]


def test_confirming_an_appealed_flag_says_that_it_would_block(redis_stream, abuse, enter):
    office = Office(redis_stream.redis, topic_prefix=redis_stream.prefix)
    weak = record(1, action="flag", reasons=["below_block_threshold"], status="final")
    office.appeal("platform", weak.decision_id, Delivery(weak), None)
    with console(redis_stream) as site:
        page = enter(site, "moderator")
        expect(page.locator("[value=confirm] .tag")).to_have_text("block")
        abuse.edit(lambda old: old.set_classes(["crypto_scam"], action="allow"))
        press(page, "c")
        expect(page.locator(".problem")).to_contain_text("would now allow")
        expect(page.locator("[value=confirm] .tag")).to_have_text("allow")
        abuse.edit(lambda old: old.set_classes(["harassment"], action="block"))
        expect(page.locator("[inert]")).to_have_count(0)
        page.keyboard.type("oharassment")
        press(page, "Enter")
        expect(page.locator(".problem")).to_contain_text("has changed the classes")
        assert not office.outbox and not redis_stream.read("decisions")


def test_markup_stays_text_on_every_page_and_none_is_wider_than_a_phone(redis_stream, abuse, enter):
    abuse.add([row._replace(text=row.text + ATTACK) for row in examples("delivery_scam", ATTACK)])
    office = Office(redis_stream.redis, topic_prefix=redis_stream.prefix)
    office.receive(
        *(
            record(f"{ATTACK}{n}", ATTACK + "W" * 300, ATTACK, context={ATTACK: [ATTACK]})
            for n in range(2)
        )
    )
    redis_stream.send_texts([DELIVERY + ATTACK])
    with redis_stream.worker(sample_rate=0), console(redis_stream) as site:
        # Without the policy, so that escaping alone is on trial.
        page = enter(site, bypass_csp=True, viewport={"width": 380, "height": 800})

        def check():
            expect(page.locator("main")).to_contain_text(ATTACK)
            assert page.locator("main script, main img").count() == 0
            assert page.evaluate("[window.hit, document.documentElement.scrollWidth]") == [
                None,
                380,
            ]

        expect(page.locator(".example").first).to_contain_text(ATTACK)
        check()
        press(page, "c")
        assert office.stream("log", b"entry")[0]["labels"] == {"abuse": ATTACK}
        until(
            lambda: any("action:flag" in each for each in site.components.traffic.read("minute", 2))
        )
        redis_stream.send_texts([SCAM])
        until(
            lambda: any(
                "action:block" in each for each in site.components.traffic.read("minute", 2)
            )
        )
        for path in "/log", "/overview", "/galleries/abuse", "/galleries/abuse/audit":
            page.goto(path)
            check()
        page.goto("/try")
        page.fill("textarea", "</textarea>" + ATTACK)
        page.click("button:text('Score')")
        check()


def test_texts_stay_blurred_until_asked_for(redis_stream, abuse, enter):
    Office(redis_stream.redis, topic_prefix=redis_stream.prefix).receive(record(1), record(2))
    with console(redis_stream) as site:
        page = enter(site)
        text = page.locator(".item .text")
        page.keyboard.press("b")
        expect(text).not_to_have_css("filter", "none")
        page.keyboard.press("v")
        expect(text).to_have_css("filter", "none")
        press(page, "c")
        expect(text).not_to_have_css("filter", "none")


def test_an_admin_makes_a_starter_and_tries_it(redis_stream, enter):
    with console(redis_stream) as site:
        page = enter(site)
        page.goto("/galleries")
        page.fill("[name=name]", "abuse")
        page.check("[name=starter]")
        page.click("text=Create", timeout=120_000)
        expect(page.locator(".notice")).to_contain_text("These rates are estimates")
        row = page.locator("tr", has_text="self_harm")
        row.locator("select").select_option("block")
        row.locator("text=Save").click()
        expect(page.locator("main")).to_contain_text("never blocked")
        page.goto("/try")
        page.fill("textarea", "I am going to kill you")
        page.click("text=Score >> nth=-1")
        expect(page.locator("#decision h3")).to_contain_text("threat")
        expect(page.locator("#decision tr", has_text="threat")).to_contain_text("%")


def test_a_wave_is_enrolled_from_its_page_and_another_is_dismissed(redis_stream, unaware, enter):
    marked = campaign(PARCEL + " " + ATTACK, 12)
    redis_stream.send(*(each | {"author": ATTACK + each["author"]} for each in marked))
    redis_stream.send(*campaign(REFUND, 10))
    with redis_stream.worker(track_waves=True), console(redis_stream) as site:
        until(lambda: len(site.components.waves.listing()) == 2)
        page = enter(site)
        page.click("text=Waves")
        parcel, refund = page.locator(".wave").all()
        expect(parcel).to_contain_text("12 posts from 12 accounts")
        expect(parcel.locator(".context")).to_contain_text(ATTACK + "sender-0")
        refund.get_by_role("button", name="Dismiss").click()
        expect(page.locator("#closed")).to_contain_text("Dismissed by admin")
        parcel.locator("[type=checkbox]").last.uncheck()
        parcel.locator("[name=label]").fill("parcel")
        parcel.get_by_role("button", name="Enroll…").click()
        expect(page.locator("h1")).to_have_text("Preview for abuse")
        page.click("button:text-is('Publish')")
        page.click("text=Back to the waves")
        expect(page.locator("#closed")).to_contain_text("Enrolled as abuse/parcel by admin")
        assert unaware.report.classes["parcel"].examples == 11 and not page.evaluate("window.hit")


def test_an_account_is_shown_beside_its_author_and_enrolled_by_name(redis_stream, evaders, enter):
    redis_stream.send(*posts_by("back", HABITS["shouter"], 5))
    with redis_stream.worker(track_authors=True, sample_rate=0), console(redis_stream) as site:
        until(lambda: site.components.queue.depth().items and redis_stream.acknowledged() == 5)
        page = enter(site)
        page.goto("/review")
        titles = ["This account, back: 5 posts", "shouter, in evaders: 12 posts"]
        expect(page.locator(".beside h3")).to_have_text(titles)
        page.goto("/galleries/evaders")
        page.fill("#account [name=author]", "back")
        page.fill("#account [name=label]", "shouter")
        page.click("#account button")
        page.click("button:text-is('Publish')")
        expect(page.locator("table")).to_contain_text("12 → 17")
