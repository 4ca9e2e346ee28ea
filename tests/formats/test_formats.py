"""What earlier versions stored must open, whole, in this one. Never write these files again.

format-2.rdb has the gallery `abuse` in format 2, `older` in format 1, and a review queue, accounts
and a budget in format 1. Its texts are the packaged model-written posts. export-1.zip is `abuse`.
format-3.rdb has `posts`: part of a starter, with its weights pruned, and a class that reads words.
Each *-decisions.jsonl is what the version that wrote the dump decided with it. tuned-on-1.json is
the list that `holue tune` leaves in a backbone's folder. rules-1.rdb has two versions of rules
and a webhook, each in format 1. format-4.rdb has the author gallery `evaders`, with a tracked
account, an open wave and a dismissed one in format 1. format-5.rdb has `shop`, which was applied
from folder-1, and an erasure that waits for the records. records-1.sql is those records.
"""

import json
import shutil
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from redis import Redis

from crowds import HABITS, PARCEL, REFUND, campaign, posts_by
from galleries import DELIVERY, HARMLESS, INSULT, SCAM, Admin, Handle, examples, item
from holue.accounts.store import AccountStore
from holue.connection.embedded import _binary
from holue.records.search import Search, search
from holue.records.texts import RecordTexts
from holue.rules.ruleset import RuleSet
from holue.rules.store import RuleStore
from holue.settings import Settings
from holue.stream.budget import ReviewBudget
from holue.text.posts import read_post
from holue.waves.store import WaveStore
from holue.web.accounts import Accounts
from holue.webhooks.endpoints import Endpoints
from holue_gallery.contents import text_id
from holue_gallery.storage.store import Store
from recordings import Archive
from reviews import Office
from servers import until
from streams import RedisStream

HERE = Path(__file__).parent
EXPORT = HERE / "export-1.zip"


@pytest.fixture
def dumped(request, tmp_path, monkeypatch):
    shutil.copy(HERE / getattr(request, "param", "format-2.rdb"), tmp_path / "dump.rdb")
    monkeypatch.chdir(tmp_path)
    command = [_binary(), "--port", "0", "--unixsocket", "s", "--save", "", "--logfile", "log"]
    with subprocess.Popen(command) as server, Redis(unix_socket_path="s") as client:
        try:
            until(lambda: Path("s").exists() and not client.info()["loading"])
            yield client
        finally:
            server.kill()


def check_abuse(handle):
    scam, corrected = handle.decide(SCAM, DELIVERY)
    assert (scam.action, scam.matches[0].version) == ("block", 3)
    assert scam.matches[0].score == pytest.approx(0.6018, abs=1e-3)
    assert (corrected.reasons, len(handle.contents.entries)) == (["corrected"], 81)
    handle.editor.rollback(2)
    assert handle.decide(DELIVERY)[0].matches[0].version == 4


def test_dumped_galleries_are_served_and_can_be_edited(dumped, embedder):
    admin = Admin(Store(dumped), embedder)
    check_abuse(Handle(admin, admin.store.open("abuse")))
    older = Handle(admin, admin.store.open("older"))
    assert older.gallery.manifest().format == 1
    assert older.labels(SCAM, HARMLESS) == ["crypto_scam", None]
    older.add(examples("delivery_scam"))
    assert older.labels(SCAM, DELIVERY) == ["crypto_scam", "delivery_scam"]


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: leaf for key, each in items for k, leaf in leaves(each, (*path, key)).items()}


@pytest.mark.parametrize(
    ("dumped", "file"),
    [(f"format-{n}.rdb", f"format-{n}-decisions.jsonl") for n in (2, 3, 4)],
    indirect=["dumped"],
)
def test_dumped_galleries_decide_as_they_did(dumped, file):
    recorded = [json.loads(line) for line in (HERE / file).read_text().splitlines()]
    decisions = Admin(Store(dumped), None).decide([each.pop("text") for each in recorded])
    then, now = leaves(recorded), leaves([each.model_dump(mode="json") for each in decisions])
    for path, leaf in then.items():
        assert now[path] == (pytest.approx(leaf, 2e-3, 2e-3) if type(leaf) is float else leaf), path
    assert [each.reasons for each in decisions] == [each["reasons"] for each in recorded]


@pytest.mark.parametrize("dumped", ["format-3.rdb"], indirect=True)
def test_a_dumped_starter_can_be_edited(dumped, embedder):
    admin = Admin(Store(dumped), embedder)
    posts = Handle(admin, admin.store.open("posts"))
    assert posts.report.classes["crypto_scam"].evidence == ["prototypes", "starter", "words"]
    posts.add(examples("delivery_scam"))
    found = posts.labels(SCAM, DELIVERY, "I am going to kill you", HARMLESS)
    assert found == ["crypto_scam", "delivery_scam", "threat", None]


@pytest.mark.parametrize("dumped", ["rules-1.rdb"], indirect=True)
def test_dumped_rules_and_webhooks_go_on_working(dumped):
    store, sent = RuleStore(dumped), item("b u y z0rbex at prize-desk[.]example or +44 7700 900123")
    rules = RuleSet(store.load(store.head()[0]).definitions, 2)
    assert [each.name for each in rules.apply(sent, read_post(sent, "none"))] == ["all three"]
    assert rules.definitions.rules[0].exempt and not store.load(1).definitions.rules
    assert store.publish(rules.definitions) == 3
    (endpoint,) = Endpoints(dumped, Settings()).all()
    assert (endpoint.url, endpoint.secret[:6]) == ("https://shop.example/holue", "whsec_")


@pytest.mark.parametrize("dumped", ["format-4.rdb"], indirect=True)
def test_dumped_accounts_and_waves_go_on_working(dumped):
    stream = RedisStream(dumped, "holue")
    stream.send(*posts_by("back", HABITS["shouter"], 1, 10), *campaign(PARCEL, 1, 12))
    stream.send(*campaign(REFUND, 10, 10))
    waves = WaveStore(dumped, stream.settings())
    with stream.worker(track_authors=True, track_waves=True):
        assert stream.decisions(12)["back-10"]["reasons"] == ["account_reported"]
        until(lambda: not waves.unsearched())
    assert len(AccountStore(dumped, stream.settings()).posts("back")) == 7
    found = [(each.state, each.size, len(each.examples)) for each in waves.listing()]
    assert found == [("open", 13, 13), ("dismissed", 10, 10)]


@pytest.mark.parametrize("dumped", ["format-5.rdb"], indirect=True)
def test_dumped_records_and_policy_texts_go_on_working(dumped, on_sqlite):
    with closing(sqlite3.connect("records.sqlite")) as database:
        database.executescript((HERE / "records-1.sql").read_text())
    archive = Archive(dumped)
    (found,) = search(archive.database, Search(moderator="ben", label="shop/crypto_scam")).records
    assert (found.texts, found.decision.context) == ([SCAM], {"room": "help"})
    assert [each.outcome for each in found.history.appeals] == ["upheld"]
    assert (found.history.key, len(found.history.revisions)) == (b"key", 3)
    assert INSULT in repr(archive.everything())
    RecordTexts(archive.database, dumped, archive.settings).erase_waiting()
    assert INSULT not in repr(archive.everything())
    shop = Store(dumped).open("shop")
    assert shop.policy(shop.manifest()).classes["crypto_scam"].policy_text == "No scams."
    assert Admin(Store(dumped), None).decide([SCAM])[0].matches[0].label == "crypto_scam"


def test_a_gallery_of_an_earlier_release_sees_through_disguises(dumped):
    (scam,) = Admin(Store(dumped), None).decide([" ".join(SCAM)], galleries=["abuse"])
    assert scam.matches[0].score == pytest.approx(0.6018, abs=0.01)


def test_a_tuned_backbone_still_tells_what_it_was_tuned_on(embedder, tmp_path):
    shutil.copy(HERE / "tuned-on-1.json", tmp_path / "holue-tuned-on.json")
    assert replace(embedder.files, folder=tmp_path).tuned_on() == {text_id(SCAM), text_id(INSULT)}


def test_a_dumped_queue_accounts_and_budget_go_on_working(dumped):
    office = Office(dumped)
    office.queue.check_format()
    assert office.next("ana").texts == [SCAM]
    office.settle("ana", "crypto_scam")
    assert [(each["id"], each["action"]) for each in office.outbox] == [
        ("1", "allow"),
        ("2", "block"),
    ]
    assert (
        Accounts(dumped).sign_in("ana", "a long password", "")
        and ReviewBudget(dumped, "holue").per_hour == 330
    )


def test_an_export_is_imported_whole_and_exports_the_same(holue, admin, monkeypatch):
    holue("gallery", "import", EXPORT)
    assert "already exists" in holue("gallery", "import", EXPORT, status=1).stderr
    holue("gallery", "export", "abuse", "again.zip")
    holue("gallery", "import", "again.zip", "--name", "copy")
    assert holue.json("gallery", "history", "copy") == holue.json("gallery", "history", "abuse")
    monkeypatch.setattr(admin.embedder, "embed", None)  # the vectors came with it
    copy = Handle(admin, admin.store.open("copy"))
    check_abuse(copy)
    copy.edit(lambda old: old)


@pytest.mark.parametrize("member", ["chunks/", "texts.jsonl", "gallery.json"])
def test_a_damaged_export_leaves_nothing_behind(holue, redis, member):
    with zipfile.ZipFile(EXPORT) as good, zipfile.ZipFile("bad.zip", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name)[: -9 if name.startswith(member) else None])
    assert "damaged" in holue("gallery", "import", "bad.zip", status=1).stderr
    assert redis.keys() == []


def test_an_export_that_repeats_a_chunk_is_refused(holue, redis):
    with zipfile.ZipFile(EXPORT) as good, zipfile.ZipFile("bad.zip", "w") as bad:
        header = json.loads(good.read("gallery.json"))
        header["manifests"][0]["parts"]["space"] *= 500
        for name in good.namelist():
            bad.writestr(name, json.dumps(header) if name == "gallery.json" else good.read(name))
    assert "damaged" in holue("gallery", "import", "bad.zip", status=1).stderr
    assert redis.keys() == []
