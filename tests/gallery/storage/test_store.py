import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from galleries import DELIVERY, HARMLESS, SCAM, examples
from holue.demo import sample_posts
from holue_gallery.contents import Row, text_id
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.storage import gallery as storage
from holue_gallery.storage import journal
from holue_gallery.storage.manifest import FORMAT
from holue_gallery.storage.snapshot import load_snapshot


def test_concurrent_edits_lose_nothing(abuse):
    posts = sample_posts("delivery_scam")

    def add(number):
        rows = [Row(text, f"class{number}") for text in posts[number::6]]
        return abuse.edit(lambda old: old.add(rows), force=True).published.version

    with ThreadPoolExecutor(6) as editors:
        assert sorted(editors.map(add, range(6))) == list(range(3, 9))
    assert len(abuse.contents.policy.classes) == 8
    assert sorted(abuse.gallery.texts(list(map(text_id, posts))).values()) == sorted(posts)


def test_an_editor_that_loses_applies_its_change_to_the_winners(abuse):
    seen = []

    def change(old):
        if not seen:
            abuse.add(examples("delivery_scam"))
        seen.append(len(old.policy.classes))
        return old.add(examples("account_sale"))

    assert abuse.edit(change).published.version == 4
    assert (seen, len(abuse.contents.policy.classes)) == ([2, 3], 4)


def test_an_editor_that_keeps_losing_says_so_and_changes_nothing(abuse):
    def change(old):
        abuse.editor.rollback(2)
        return old.remove_classes(["crypto_scam"]).remove_classes(["harassment"])

    with pytest.raises(Conflict, match="abuse keeps changing, so this edit was not made"):
        abuse.edit(change)
    assert (abuse.gallery.head(), len(abuse.contents.policy.classes)) == (2 + 12, 2)


def test_rollback_restores_the_same_model_under_a_higher_number(abuse):
    old = abuse.gallery.manifest()
    abuse.edit(lambda old: old.add(examples("delivery_scam")).remove_classes(["crypto_scam"]))
    assert abuse.labels(DELIVERY, SCAM) == ["delivery_scam", None]
    new = abuse.editor.rollback(old.version).published
    assert new.version == old.version + 2
    assert abuse.gallery.policy(new) == abuse.gallery.policy(old)
    assert new.parts | {"policy": []} == old.parts | {"policy": []}  # its classes may change places
    assert abuse.labels(DELIVERY, SCAM) == [None, "crypto_scam"]


def test_refitting_encodes_nothing_and_changes_nothing(admin, abuse, monkeypatch):
    before = abuse.gallery.manifest().parts
    monkeypatch.setattr(admin.embedder, "embed", lambda texts: pytest.fail("it encoded"))
    assert abuse.edit(lambda old: old).published.parts == before


def test_history_is_bounded_and_takes_old_texts_with_it(admin, abuse, redis, monkeypatch):
    monkeypatch.setattr(storage, "HISTORY", 3)
    monkeypatch.setattr(journal, "UNDOABLE", timedelta(0))
    key, gallery = text_id(sample_posts("harassment")[0]), abuse.gallery
    abuse.edit(lambda old: old.remove_classes(["harassment"]))
    (cache,) = gallery.caches()
    assert gallery.vectors(cache, [key])
    abuse.edit(lambda old: old.set(fpir=0.03))
    assert abuse.editor.rollback(2, dry_run=True).after.classes["harassment"].examples == 20
    abuse.edit(lambda old: old.set(fpir=0.04))

    assert [manifest.version for manifest in gallery.history()] == [5, 4, 3]
    with pytest.raises(HolueError, match="has no version 2"):
        abuse.editor.rollback(2)
    assert gallery.vectors(cache, [key]) == {}
    abuse.edit(lambda old: old)
    with pytest.raises(HolueError, match="missing"):
        gallery.texts([key])
    wanted = {d for manifest in gallery.history() for part in manifest.parts.values() for d in part}
    chunks = {key.decode().rpartition(":")[2]: redis.ttl(key) for key in redis.keys("*:chunk:*")}
    assert chunks == dict.fromkeys(wanted, -1)
    assert len(gallery.texts(list(abuse.contents.entries))) == len(abuse.contents.entries)


def test_each_encoder_keeps_its_own_snapshot(admin, abuse, monkeypatch):
    monkeypatch.setattr(storage, "HISTORY", 1)
    first = admin.embedder.fingerprint
    monkeypatch.setattr(admin.embedder, "fingerprint", "other")
    for _ in range(2):
        abuse.edit(lambda old: old)
    assert [load_snapshot(abuse.gallery, each).version for each in (first, "other")] == [2, 4]


def test_a_worker_fetches_only_new_parts(admin, abuse, monkeypatch):
    old = load_snapshot(abuse.gallery, admin.embedder.fingerprint)
    manifest = abuse.edit(lambda old: old.set(review_above=0.2)).published
    fetched, chunk = [], abuse.gallery.chunk
    monkeypatch.setattr(abuse.gallery, "chunk", lambda d: fetched.append(d) or chunk(d))
    new = load_snapshot(abuse.gallery, admin.embedder.fingerprint, previous=old)
    assert (new.policy.review_above, fetched) == (0.2, manifest.parts["policy"])


def test_a_large_part_is_stored_in_chunks(admin, monkeypatch):
    monkeypatch.setattr(storage, "CHUNK", 100_000)
    abuse = admin.standard("abuse")
    assert len(abuse.gallery.manifest().parts["space"]) == 6
    assert abuse.labels(SCAM) == ["crypto_scam"]


def test_a_damaged_part_is_refused_and_fit_mends_it(abuse, redis):
    (key,) = redis.keys(f"*:chunk:{abuse.gallery.manifest().parts['space'][0]}")
    redis.setrange(key, 1000, "xxxx")
    with pytest.raises(HolueError, match="damaged"):
        abuse.labels(SCAM)
    abuse.edit(lambda old: old)
    assert abuse.labels(SCAM) == ["crypto_scam"]


@pytest.mark.parametrize(
    ("stored", "cause"),
    [(json.dumps({"format": FORMAT + 1}), "upgrade it"), ("{", "damaged")],
)
def test_a_newer_or_damaged_manifest_is_refused(abuse, redis, stored, cause):
    (key,) = redis.keys("*:manifests")
    redis.hset(key, "2", stored)
    with pytest.raises(HolueError, match=cause):
        abuse.gallery.manifest()


def test_galleries_can_be_created_at_once(admin, store):
    with ThreadPoolExecutor(8) as admins:
        list(admins.map(admin.create, "abcdefgh"))
    assert store.names() == list("abcdefgh")


def test_a_dry_run_writes_nothing(abuse, redis):
    before = redis.info()["rdb_changes_since_last_save"]
    edit = abuse.edit(lambda old: old.add(examples("delivery_scam")), dry_run=True)
    assert edit.after.classes["delivery_scam"].recall > 0.8
    assert redis.info()["rdb_changes_since_last_save"] == before > 0


def test_delete_leaves_nothing_but_a_note_that_expires(abuse, redis):
    abuse.gallery.delete()
    (note,) = redis.keys()
    assert redis.get(note) == b"1" and redis.ttl(note) > 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda old: old.add([Row("x", "a"), Row("x", "b")]), "labelled both"),
        (lambda old: old.add([Row("x", "Harassment")]), "typed in two ways"),
        (lambda old: old.add([Row("x", "ｈarassment.")]), "typed in two ways"),
        (lambda old: old.remove_classes(["nope"]), "no class 'nope'"),
        (lambda old: old.remove_texts([HARMLESS]), "none of these"),
    ],
)
def test_an_ambiguous_edit_is_refused(abuse, change, cause):
    with pytest.raises(HolueError, match=cause):
        abuse.edit(change)
