"""Erasing in the console and through the HTTP API."""

from playwright.sync_api import expect

from browsers import ATTACK, click, inspect
from consoles import console
from galleries import INSULT, SCAM
from holue_gallery.contents import Row
from servers import everything_in, until

AUTHOR = f"leaver {ATTACK}"


def go_back_to_the_form(page, state):
    """Past the confirmation. Both are fetched again, as the empty form with its list."""
    for _ in range(2):
        page.evaluate("document.body.dataset.left = ''")
        page.go_back()
        expect(page.locator("body:not([data-left]) #erasures .tag")).to_have_text(state)
        assert "quokka" not in page.content() + page.input_value("textarea")


def test_an_author_is_erased_after_a_confirmation_and_back_shows_nothing(
    redis_stream, abuse, on_sqlite, enter
):
    abuse.edit(lambda old: old.set_classes(["harassment"], always_review=True))
    abuse.add([Row(f"{SCAM} quokka", "crypto_scam")])
    with redis_stream.worker(sample_rate=0), console(redis_stream) as site:
        api, page = site.api(name="program"), enter(site)
        posts = {"a": f"{SCAM} quokka", "b": f"{INSULT}, quokka"}
        redis_stream.send(*({"id": k, "author": AUTHOR, "text": v} for k, v in posts.items()))
        ids = {id_: each["decision_id"] for id_, each in redis_stream.decisions(2).items()}
        until(lambda: all(api.get(f"/v1/decisions/{x}").json().get("texts") for x in ids.values()))
        api.post("/v1/appeals", json={"decision_id": ids["a"]}).raise_for_status()
        until(lambda: site.components.queue.depth().items == 2)

        page.goto(f"/decisions/{ids['b']}")
        expect(page.locator("article")).to_contain_text("quokka")
        click(page, "text=Erase its author's texts")
        expect(page.locator("#by-author [name=value]")).to_have_value(AUTHOR)
        inspect(page, "erase")
        click(page, "#by-author button")
        for line in "closed unreviewed: 1", "closed unanswered: 1", "an admin gave, in the class":
            expect(page.locator("#consequences")).to_contain_text(line)
        inspect(page, "erase-preview")
        assert "quokka" in everything_in(redis_stream.redis)
        click(page, "text=Erase for good")
        expect(page.locator("h1")).to_have_text("The texts are erased")
        inspect(page, "erased")
        assert "quokka" not in everything_in(redis_stream.redis)

        go_back_to_the_form(page, "done")
        page.go_back()
        expect(page.locator("article")).to_contain_text("no longer kept")


def test_a_text_that_was_typed_does_not_come_back_and_the_page_says_what_waits(
    redis_stream, abuse, enter
):
    redis_stream.redis.sadd("holue:records", "away")
    with console(redis_stream) as site:
        page = enter(site)
        click(page, "header >> text=Erase")
        page.fill("textarea", f"My quokka\n{ATTACK}")
        click(page, "#by-text button")
        expect(page.locator("main")).to_contain_text("quokka")
        click(page, "text=Erase for good")
        expect(page.locator("h1")).to_have_text("The erasure is not yet done")
        expect(page.locator("main")).to_contain_text("It waits for the records of away")
        go_back_to_the_form(page, "not yet done")
        inspect(page, "erase-list")


def test_the_api_answers_202_until_every_store_has_completed_the_erasure(redis_stream, abuse):
    redis_stream.redis.sadd("holue:records", "away")
    with console(redis_stream) as site:
        admin = site.api()
        answer = admin.post("/v1/erase", json={"ids": ["a"]})
        assert answer.status_code == 202 and "records of away" in answer.headers["holue-remains"]
        assert [*admin.get(answer.headers["location"]).json()["waiting"]] == ["records of away"]
        redis_stream.redis.delete("holue:records")
        until(lambda: admin.get(answer.headers["location"]).json()["done"])
        assert admin.post("/v1/erase", json={"ids": ["a"]}).status_code == 200
        assert admin.get("/v1/erasures/unknown").status_code == 404
        assert admin.post("/v1/erase/preview", json={"texts": [" "]}).status_code == 422
        assert not admin.post("/v1/erase/preview", json={"ids": ["b"]}).json()["has_text"]
