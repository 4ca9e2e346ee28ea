"""What earlier versions stored must open, whole, in this one. Never write these files again.

format-2.rdb has the gallery `abuse` in format 2, `older` in format 1, and a review queue, accounts
and a budget in format 1. Its texts are the packaged model-written posts. export-1.zip is `abuse`.
format-3.rdb has `posts`: part of a starter, with its weights pruned, and a class that reads words.
tuned-on-1.json is the list that `holue tune` leaves in a backbone's folder. rules-1.rdb has two
versions of rules and a webhook, each in format 1. format-4.rdb has the author gallery `evaders`,
with a tracked account, an open wave and a dismissed one in format 1. format-5.rdb has `shop`, which
was applied from folder-1, and an erasure that waits for the records. records-1.sql is those
records. rules-2.rdb has rules in format 2. From format 6 on,
write_dump.py writes a format's dump.
"""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from backbones import plain_bert
from crowds import HABITS, PARCEL, REFUND, campaign, posts_by
from dumps import restored
from galleries import DELIVERY, HARMLESS, INSULT, SCAM, Admin, Handle, examples, item
from holue import Holue
from holue.accounts.store import AccountStore
from holue.admin.embedder import TextEmbedder
from holue.admin.erasing import Eraser
from holue.admin.migrating import migrate
from holue.consumers.webhooks.endpoints import Endpoints
from holue.encoder.hub import ENGLISH_BASE
from holue.pipeline.worker.budget import ReviewBudget
from holue.records.search import Search, search
from holue.rules.ruleset import RuleSet
from holue.rules.store import RuleStore
from holue.settings import Settings
from holue.text.posts import read_post
from holue.waves.store import WaveStore
from holue.web.accounts import Accounts
from holue_gallery.contents import text_id
from holue_gallery.storage.store import Store
from recordings import Archive
from reviews import Office
from servers import until
from streams import RedisStream

HERE = Path(__file__).parent
EXPORT = HERE / "export-1.zip"
DUMPS = sorted(path.name for path in HERE.glob("format-*.rdb"))


@pytest.fixture
def dumped(request, tmp_path, monkeypatch):
    with restored(getattr(request, "param", "format-2.rdb"), tmp_path, monkeypatch) as client:
        yield client


def own(gallery):
    """What admins and moderators have put into it."""
    policy, entries = gallery.policy(latest := gallery.manifest()), gallery.contents(latest).entries
    entries = {key: entry for key, entry in entries.items() if not entry.packaged}
    return policy.model_dump(exclude={"classes"}), [*entries.items()], gallery.texts([*entries])


@pytest.mark.parametrize("dumped", DUMPS, indirect=True)
def test_every_dumped_gallery_opens_whole_and_knows_its_examples(dumped):
    store = Store(dumped)
    for gallery in map(store.open, store.names()):
        before, classes = own(gallery), gallery.policy(gallery.manifest()).classes
        _, entries, texts = before
        labelled = {texts[key]: entry.label for key, entry in entries if entry.label}
        with Holue(galleries=[gallery.name]) as holue:
            decisions = holue.score([*labelled])
            assert holue.show(gallery.name)["version"] == decisions[0].matches[0].version
        assert own(gallery) == before
        assert classes.items() <= gallery.policy(gallery.manifest()).classes.items()
        best = [each.matches[0].candidates[0].label for each in decisions]
        assert sum(map(str.__eq__, best, labelled.values())) >= 0.9 * len(best) > 0


def check_abuse(handle):
    scam, corrected = handle.decide(SCAM, DELIVERY)
    assert (scam.action, scam.matches[0].version) == ("block", 4)
    assert (corrected.reasons, len(handle.contents.entries)) == (["corrected"], 81)
    handle.editor.rollback(2)
    scam, uncorrected = handle.decide(SCAM, DELIVERY)
    assert (scam.action, scam.matches[0].version) == ("block", 5)
    assert "corrected" not in uncorrected.reasons


def test_dumped_galleries_are_served_and_can_be_edited(dumped, embedder):
    admin = Admin(Store(dumped), embedder)
    assert migrate(admin.store, embedder, ["abuse"]).versions == {"abuse": 4}
    check_abuse(Handle(admin, admin.store.open("abuse")))
    older = Handle(admin, admin.store.open("older"))
    assert older.gallery.manifest().format == 1
    older.add(examples("delivery_scam"))
    assert older.labels(SCAM, DELIVERY, HARMLESS) == ["crypto_scam", "delivery_scam", None]


@pytest.mark.parametrize("dumped", ["format-3.rdb"], indirect=True)
def test_a_dumped_starter_can_be_edited(dumped, embedder):
    admin = Admin(Store(dumped), embedder)
    posts = Handle(admin, admin.store.open("posts"))
    posts.add(examples("delivery_scam"))
    found = posts.labels(SCAM, DELIVERY, "I am going to kill you", HARMLESS)
    assert found == ["crypto_scam", "delivery_scam", "threat", None]
    assert "spam" not in posts.contents.policy.classes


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
@pytest.mark.parametrize(
    ("backbone", "after"),
    [
        (ENGLISH_BASE, [("dismissed", 20, 10), ("open", 13, 13)]),
        # Its vectors are in another space, so its search begins anew.
        ("another", [("open", 12, 12), ("dismissed", 10, 10)]),
    ],
)
def test_dumped_accounts_and_waves_go_on_working(dumped, backbone, after, tmp_path, monkeypatch):
    if backbone == "another":
        backbone = str(plain_bert(tmp_path / "model"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr("holue.admin.migrating.DEFAULT_BACKBONE", backbone)
    stream = RedisStream(dumped, "holue")
    migrate(stream.store, TextEmbedder(Settings(backbone=backbone)))
    stream.send(*posts_by("back", HABITS["shouter"], 1, 10), *campaign(PARCEL, 1, 12))
    stream.send(*campaign(REFUND, 10, 10))
    waves = WaveStore(dumped, stream.settings())
    dumped_ids = {each.id for each in waves.listing()}
    with stream.worker(track_authors=True, track_waves=True, backbone=backbone):
        assert stream.decisions(12)["back-10"]["reasons"] == ["account_reported"]
        until(lambda: not waves.unsearched())
    assert len(AccountStore(dumped, stream.settings()).posts("back")) == 7
    kept = [each for each in waves.listing() if each.id in dumped_ids]
    assert [(each.state, each.size, len(each.examples)) for each in kept] == after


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
    (erasure,) = Eraser(archive.settings, dumped, None).resume()
    assert erasure.done and not dumped.keys("holue:records:*")
    assert INSULT not in repr(archive.everything())
    shop = Store(dumped).open("shop")
    assert shop.policy(shop.manifest()).classes["crypto_scam"].policy_text == "No scams."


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
    assert "Migrated it to this release" in holue("gallery", "import", EXPORT).stdout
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


@pytest.mark.parametrize("dumped", ["rules-2.rdb"], indirect=True)
def test_dumped_rules_keep_their_comments_and_wording(dumped):
    stored = RuleStore(dumped).load(1)
    assert (stored.format, stored.source.splitlines()[0]) == (2, "# Agreed in January")
    assert stored.definitions.rules[0].policy_text == "No links to that site."
