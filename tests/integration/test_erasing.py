"""An author is erased from a running installation on Kafka and PostgreSQL."""

import html
import re
from contextlib import contextmanager

import psycopg
import pytest
from kafka import TopicPartition

from consoles import console
from galleries import HARMLESS, INSULT, SCAM
from holue.admin.erasing import Eraser
from holue_gallery.contents import Row
from servers import everything_in, until

# Each has a word that nothing else has.
POSTS = {
    "quokka": f"{SCAM} quokka",  # Kafka has dropped it, so only the database knows whose it is
    "wombat": f"{HARMLESS} wombat",  # allowed, and sampled
    "numbat": "Does anyone know when the numbat house at the zoo opens?",  # allowed, and quoted
    "bilby": f"{INSULT}, bilby",  # learned from a verdict
    "dingo": "Everyone hates you, you worthless dingo, shut up you idiot",  # waiting
}
REPLIES = {
    "numbat": "You are a pathetic loser and nobody wants you here",
    "quokka": "You are so dumb and ugly, everyone laughs at you, moron",
}
LATER = "Shut up, you stupid ugly loser, nobody likes you"


def post(word):
    return {"id": f"post-{[*POSTS].index(word)}", "author": "leaver", "text": POSTS[word]}


def words_in(found):
    return {word for word in POSTS if word in found}


def everything_in_database(url):
    with psycopg.connect(url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return repr([database.execute(f"TABLE {name}").fetchall() for (name,) in tables.fetchall()])


def every_page(admin):
    """All that links lead to, and the page of each waiting case."""
    pages, addresses = {}, ["/overview"]
    while addresses:
        if (address := addresses.pop()) not in pages:
            pages[address] = admin.get(address, headers={"Accept": "text/html"}).text
            links = re.findall(r'(?:href|data-load)="(/(?!static)[^"#]*)', pages[address])
            addresses += map(html.unescape, links)
    cases = []
    while case := admin.post("/v1/review/next").json():
        cases.append(admin.get("/review").text)
        admin.post("/v1/review/skip", json={"decision_id": case["decision_id"]}).raise_for_status()
    return repr([pages, cases])


def fill(kafka, site, admin, abuse):
    def recorded(id_):
        found = admin.get("/v1/decisions", params={"id": id_}).json()["items"]
        return found and admin.get(f"/v1/decisions/{found[0]['decision_id']}").json()["texts"]

    with kafka.worker(sample_rate=0):
        kafka.send(post("quokka"))
        until(lambda: recorded(post("quokka")["id"]))
        kafka.admin.delete_records({TopicPartition(f"{kafka.prefix}.items", 0): 1})
        abuse.add([Row(POSTS["quokka"], "crypto_scam")])

        kafka.send(post("bilby"))
        case = until(lambda: admin.post("/v1/review/next").json())
        verdict = {"decision_id": case["decision_id"], "labels": {"abuse": "harassment"}}
        admin.post("/v1/verdicts", json=verdict).raise_for_status()
        admin.post("/v1/galleries/abuse/learn", json={"force": True}).raise_for_status()

        kafka.send(post("numbat"), post("dingo"))
        for number, (word, text) in enumerate(REPLIES.items()):
            kafka.send({"id": f"reply-{number}", "text": text, "context": {"parent": POSTS[word]}})
        until(lambda: recorded("reply-1") and kafka.acknowledged() == kafka.sent)
    with kafka.worker(sample_rate=1):
        kafka.send(post("wombat"))
        until(lambda: site.components.queue.depth().items == 4)  # with its spot check
    decided = kafka.decisions(8)
    assert {decided[post(word)["id"]]["action"] for word in ("numbat", "wombat")} == {"allow"}


@contextmanager
def stopped(postgres):
    postgres.stop()
    try:
        yield
    finally:
        postgres.start("-F")


@pytest.mark.parametrize("database", ["up", "down"])
def test_an_author_is_erased_from_every_store_and_page(
    kafka, abuse, redis, postgres, on_postgres, holue, database
):
    kafka.create(partitions=1)
    abuse.edit(lambda old: old.set_classes(["harassment"], always_review=True))
    url, flags = postgres.url(kafka.prefix), ["--topic-prefix", kafka.prefix]
    command = ["erase", "--author", "leaver", "--brokers", kafka.defaults["brokers"], *flags]

    def in_gallery():
        return words_in(repr([*abuse.gallery.all_texts()]))

    with console(kafka) as site:
        admin = site.api()
        fill(kafka, site, admin, abuse)
        assert words_in(everything_in(redis)) == words_in(every_page(admin)) == {*POSTS}
        assert words_in(everything_in_database(url)) == {*POSTS} - {"wombat"}
        assert in_gallery() == {"quokka", "bilby"}
        foreseen = admin.post("/v1/erase/preview", json={"authors": ["leaver"]}).json()
        assert (foreseen["posts"], foreseen["waiting_posts"], foreseen["unsearched"]) == (5, 1, {})
        assert {each["role"] for each in foreseen["galleries"]} == {"example", "learned"}

        if database == "up":
            said = holue(*command).stdout
        else:
            with stopped(postgres):
                said = holue(*command, status=3).stdout
                assert "waits for the records" in holue(*command, status=3).stdout
                assert words_in(everything_in(redis)) == {"quokka"}
                assert [each["done"] for each in admin.get("/v1/erasures").json()] == [False] * 2
                with kafka.worker(sample_rate=0):
                    kafka.send({"id": "afterwards", "author": "leaver", "text": LATER})
                    until(lambda: LATER in everything_in(redis))
            until(lambda: all(each["done"] for each in admin.get("/v1/erasures").json()))
            assert LATER in everything_in(redis)
        holue("erasures")

        waiting = {"id": post("dingo")["id"]}
        until(lambda: "erased" in admin.get("/v1/decisions", params=waiting).text)
        pages, stored = every_page(second := site.api(name="second")), everything_in(redis)
        assert not words_in(pages + stored + everything_in_database(url)) and not in_gallery()
        assert all(text in pages and text in stored for text in REPLIES.values())
        (closed,) = second.get("/v1/decisions", params=waiting).json()["items"]
        history = second.get(f"/decisions/{closed['decision_id']}").text
        assert "because its text was erased" in history and "nobody reviewed it" not in history

    assert "Kafka's topics keep the text" in said
    topics = "items", "review", "samples", "decisions"
    assert {topic: words_in(repr(kafka.read(topic))) for topic in topics} == {
        "items": {*POSTS},  # one of them only as a reply's context
        "review": {*POSTS} - {"wombat"},
        "samples": {"wombat"},
        "decisions": {"quokka", "numbat"},  # as contexts
    }


def test_a_long_topic_is_searched_in_stretches_that_another_process_takes_up(
    kafka, abuse, redis, monkeypatch
):
    monkeypatch.setattr("holue.admin.erasing.topic.STRETCH_SECONDS", 0)
    monkeypatch.setattr("holue.transport.scanning.AT_ONCE", 10)
    kafka.create(partitions=1)
    kafka.send_texts([HARMLESS] * 25)
    kafka.send(post("quokka"))
    abuse.add([Row(POSTS["quokka"], "crypto_scam")])

    def eraser():
        return Eraser(kafka.settings(), redis, lambda: abuse.admin.embedder)

    begun = eraser().erase([], [], "admin", ["leaver"])
    assert begun.waiting == {"items topic": "16 records have yet to be searched"}
    on_the_way = []
    (ended,) = eraser().resume(on_the_way.append)
    assert on_the_way[0].waiting == {"items topic": "6 records have yet to be searched"}
    assert (ended.done, ended.copies) == (True, {"galleries": 1})


def test_a_topic_that_does_not_exist_holds_no_erasure_up(kafka, redis):
    assert Eraser(kafka.settings(), redis, None).erase([], [], "admin", ["leaver"]).done
