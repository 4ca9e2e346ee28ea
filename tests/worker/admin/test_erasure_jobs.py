"""An erasure is done only when every store has completed it, whatever happens on the way."""

import json
import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest

from crowds import PARCEL, campaign, posts_by
from dumps import FORMATS
from galleries import DELIVERY, HARMLESS, SCAM
from holue.admin.edits import GalleryEdits
from holue.admin.enrolling import enroll_wave
from holue.admin.erasing import Eraser
from holue.admin.erasing.stored import Lease
from holue.erasure import refusals
from holue.records.contents import RecordTexts
from holue.records.search import read_record
from holue.review import learning
from holue.review.intake import keep_samples
from holue.review.items import Delivery
from holue.settings import Settings
from holue.waves.store import WaveStore
from holue_gallery.contents import Row
from recordings import Archive
from reviews import Office, record
from servers import everything_in, until

SECRET = "My quokka has been sleeping in the shed since Tuesday"


@pytest.fixture
def archive(redis, on_sqlite):
    archive = Archive(redis)
    RecordTexts(archive.database, redis, archive.settings).register()
    with closing(archive.database):
        yield archive


def eraser_of(office):
    return Eraser(office.settings, office.redis, None)


def test_whenever_its_process_dies_an_erasure_is_completed_by_another(archive):
    """Only the records know whose the text is, and they forget that when they erase it."""
    save = Lease.save
    for last in count(1):
        secret, saves = f"{SECRET}, for {last} days", count(1)
        archive.sent(item := record(last, secret, author=f"a{last}", at=archive.now - 60))
        archive.redis.delete(*archive.redis.keys(f"*{item.decision_id}"))
        archive.receive(record(f"reply {last}", context={"parent": secret}))

        def dying(lease, job, saves=saves, last=last):
            if next(saves) > last:
                raise KeyboardInterrupt
            save(lease, job)

        survived = False
        with patch.object(Lease, "save", dying), suppress(KeyboardInterrupt):
            survived = eraser_of(archive).erase([], [], "admin", [f"a{last}"]).done
        assert [each.done for each in eraser_of(archive).resume()] == ([] if survived else [True])
        assert "quokka" not in everything_in(archive.redis) + repr(archive.everything())
        if survived:
            break
    assert last > 5


def test_a_killed_process_keeps_its_erasure_only_until_its_lease_ends(archive, holue, monkeypatch):
    archive.sent(record(1, SECRET))
    monkeypatch.delenv("HOLUE_DATABASE_URL")
    assert "waits for the records" in holue("erase", "--id", "1", status=3).stdout
    (waiting,) = json.loads(holue("erasures", "--json", status=3).stdout)
    lease = Lease(archive.redis, waiting["id"])
    assert lease.take()
    eraser_of(archive).resume()
    assert "quokka" in repr(archive.everything())
    lease.give_up()
    eraser_of(archive).resume_due()
    assert "quokka" not in repr(archive.everything())
    assert "1 in queue and samples, 1 in records" in holue("erasures", waiting["id"]).stdout
    logged = [each["event"] for each in archive.stream("log", b"entry")]
    assert logged == ["closed by an erasure", "erase, not yet done", "erase"]


def test_records_that_are_gone_for_good_are_waited_for_no_longer(redis, holue):
    redis.sadd("holue:records", "old")
    assert "waits for the records of old" in holue("erase", "--author", "leaver", status=3).stdout
    redis.srem("holue:records", "old")
    holue("erase", "--resume")
    assert "leaver" not in everything_in(redis)


def test_an_erasure_is_not_done_while_a_reader_keeps_the_text_in_sqlites_log(archive, tmp_path):
    def on_disk():
        return any(b"quokka" in path.read_bytes() for path in tmp_path.glob("records.sqlite*"))

    archive.sent(record(1, SECRET))
    with closing(sqlite3.connect(tmp_path / "records.sqlite")) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM contents")
        status = eraser_of(archive).erase(["1"], [], "admin")
        assert on_disk() and not status.done and [*status.waiting] == ["records"]
    (status,) = eraser_of(archive).resume()
    assert not on_disk() and status.done and status.copies["records"] == 1


def test_the_append_only_file_has_lost_the_text_when_the_erasure_is_done(redis, holue):
    def on_disk():
        files = Path(redis.config_get("dir")["dir"]).rglob("*.aof")
        contents = b""
        for path in files:
            with suppress(FileNotFoundError):
                contents += path.read_bytes()
        return b"quokka" in contents

    Office(redis).receive(record(1, SECRET))
    assert on_disk()
    redis.config_set("rdb-key-save-delay", 20_000)  # microseconds, so that a rewrite takes a while
    try:
        redis.bgrewriteaof()  # one that began too early
        holue("erase", "--id", "1")
    finally:
        redis.config_set("rdb-key-save-delay", 0)
    assert not on_disk()


def test_an_erasure_waits_for_a_revision_that_quotes_the_text_to_be_published(redis, abuse):
    office = Office(redis)
    office.receive(record("reply", context={"parent": SECRET}))
    office.settle("ana", None)
    assert [*eraser_of(office).erase([], [SECRET], "admin").waiting] == ["outbox", "streams"]
    office.queue.outbox.relay(lambda _: None)
    assert eraser_of(office).resume()[0].done and "quokka" not in everything_in(redis)


def test_an_authors_sample_and_their_own_context_go_and_other_authors_stay(redis, holue):
    office = Office(redis)
    samples = record(1, SECRET, author="x", reasons=[]), record(2, HARMLESS, author="y", reasons=[])
    keep_samples(office.queue, 0, [*map(Delivery, samples)])
    office.receive(record(3, author="x", context={"pet": "quokka", "parent": SECRET}))
    redis.xadd("holue.dead", {"value": '{"author": "x", "text": "a quokka'})
    holue("erase", "--author", "x")
    assert office.outbox[0]["context"] == {"pet": "quokka", "parent": "[erased]"}
    office.queue.outbox.relay(lambda _: None)
    assert "quokka" not in everything_in(redis)
    assert [each.texts for each in office.queue.samples.recent(5)] == [[HARMLESS]]


def test_a_context_goes_though_its_text_has_expired(redis, abuse, holue):
    office = Office(redis)
    office.receive(item := record(1, author="x", context={"pet": "quokka"}))
    office.settle("ana", None)
    office.queue.outbox.relay(lambda _: None)
    redis.delete(office.key("text", item.decision_id))
    holue("erase", "--author", "x")
    assert "quokka" not in everything_in(redis)


def test_a_reply_that_comes_later_does_not_bring_the_text_back(archive):
    archive.sent(record(1, SECRET))
    eraser_of(archive).erase(["1"], [], "admin")
    archive.sent(record("reply", context={"parent": SECRET}, at=archive.now + 600))
    assert "quokka" not in everything_in(archive.redis) + repr(archive.everything())


@pytest.mark.parametrize("how", [["--id", "1"], ["--author", "x"]])
def test_a_learned_text_is_found_after_the_queue_has_forgotten_it(admin, abuse, redis, holue, how):
    office = Office(redis)
    office.receive(record(1, f"{SCAM} quokka", author="x"))
    office.settle("ana", "crypto_scam")
    learning.learn(office.queue, admin.store, admin.embedder, "abuse")
    redis.delete(*redis.keys("holue:review:*"))
    assert "1 in galleries" in holue("erase", *how).stdout
    assert "quokka" not in everything_in(redis)


def test_an_enrolled_account_is_found_after_it_has_expired(redis_stream, evaders, redis, holue):
    posts = posts_by("leaver", count=5)
    redis_stream.send(*posts)
    with redis_stream.worker(track_authors=True):
        redis_stream.decisions(5)
    prefix = ["--topic-prefix", redis_stream.prefix]
    holue("gallery", "add-account", "evaders", "leaver", "--force", *prefix)
    redis.delete(*redis.keys(f"*{redis_stream.prefix}*"))
    assert "5 in galleries" in holue("erase", "--author", "leaver", *prefix).stdout


def test_a_waves_example_is_found_after_the_wave_has_expired(redis_stream, unaware, redis, holue):
    waves, posts = WaveStore(redis, redis_stream.settings()), campaign(PARCEL, 12)
    redis_stream.send(*posts)
    with redis_stream.worker(track_waves=True):
        (wave,) = until(lambda: [each for each in waves.listing() if each.size == len(posts)])
    edits = GalleryEdits(unaware.admin.store, lambda: unaware.admin.embedder, "abuse", force=True)
    enroll_wave(waves, wave.id, edits, "parcel", None)
    redis.delete(*redis.keys(f"*{redis_stream.prefix}*"))
    assert "1 in galleries" in holue("erase", "--author", posts[0]["author"]).stdout


def test_background_texts_that_name_their_author_go_with_them(abuse, redis, holue):
    abuse.edit(lambda old: old.background([Row(SECRET, "x"), Row(HARMLESS, "y")]))
    assert "1 in galleries" in holue("erase", "--author", "x").stdout
    assert "quokka" not in everything_in(redis) and HARMLESS in everything_in(redis)


def test_a_dry_run_says_what_will_go_and_the_history_then_gives_the_cause(archive, abuse, holue):
    abuse.add([Row(SCAM, "crypto_scam")])
    archive.sent(appealed := record("appealed", DELIVERY, author="x"))
    archive.settle("ana", "crypto_scam")
    archive.appeal("platform", appealed.decision_id, None, "It was my quokka")
    archive.sent(record("waiting", SCAM, author="x"))
    before = everything_in(archive.redis)
    assert holue("erase", "--author", "x", "--dry-run").stdout.splitlines() == [
        "Posts by the author that holue knows: 2.",
        "Waiting posts that will be closed unreviewed: 1.",
        "Appeals that will be closed unanswered: 1.",
        "The gallery abuse will lose examples that an admin gave, in the class crypto_scam: 1.",
        "Nothing was changed.",
    ]
    assert everything_in(archive.redis) == before
    holue("erase", "--author", "x")
    archive.catch_up()
    history = read_record(archive.database, appealed.decision_id).history
    assert [each.outcome for each in history.appeals] == ["erased"]
    assert archive.queue.depth().items == 0 and "quokka" not in everything_in(archive.redis)


def test_another_topic_prefixs_service_closes_its_item_with_the_true_cause(redis, holue):
    other = Office(redis, topic_prefix="other")
    other.receive(record(1, SECRET))
    holue("erase", "--id", "1")
    assert other.expire() == 1 and other.outbox[0]["reasons"] == ["uncertain", "erased"]


def test_an_older_erasure_that_ends_later_lets_nothing_of_a_newer_one_back(redis, holue):
    redis.sadd("holue:records", "away")
    holue("erase", "--author", "x", status=3)
    between = record(1, SECRET, author="x")
    holue("erase", "--author", "x", status=3)
    newer = redis.zrange("holue:erasures:open", 1, 1)[0]
    assert Lease(redis, newer.decode()).take()
    holue("erase", "--resume", status=3)
    Office(redis).receive(between)
    assert "quokka" not in everything_in(redis)


def test_a_stored_job_of_format_1_is_completed(redis):
    """It was asked to erase the author x, whose post 1 it had found. Never write the file again."""
    stored = (FORMATS / "erasure-1.json").read_text()
    redis.set(f"holue:erasure:{(id_ := json.loads(stored)['id'])}", stored)
    redis.zadd("holue:erasures:open", {id_: 0})
    redis.xadd("holue.dead", {"value": json.dumps({"text": SECRET})[:-1]})
    (status,) = Eraser(Settings(), redis, None).resume()
    assert (status.done, status.copies) == (True, {"queue and samples": 1, "streams": 1})


@pytest.mark.parametrize("store", ["queue", "samples", "accounts", "waves"])
def test_an_erasure_overtakes_no_text_on_its_way_into_a_store(redis_stream, abuse, store):
    office = Office(redis_stream.redis, topic_prefix=redis_stream.prefix)
    check, erasures = refusals.refused, []

    def check_and_be_overtaken(redis, items):
        found = check(redis, items)
        if items and not erasures:
            erasures.append(None)
            eraser_of(office).erase([], [SECRET], "admin")
        return found

    with patch.object(refusals, "refused", check_and_be_overtaken):
        if store == "queue":
            office.receive(record(1, SECRET))
        elif store == "samples":
            keep_samples(office.queue, 0, [Delivery(record(1, SECRET))])
        else:
            redis_stream.send({"id": "1", "author": "a", "text": SECRET})
            tracking = "track_authors" if store == "accounts" else "track_waves"
            with redis_stream.worker(sample_rate=0, **{tracking: True}):
                redis_stream.decisions(1)
    assert erasures
    for keys in "holue:review:*", "holue:tracked:*":
        assert "quokka" not in everything_in(office.redis, keys)
    assert WaveStore(office.redis, office.settings).ids_by({"a"}) == set()
