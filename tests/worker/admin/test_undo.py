"""Undo and rollback of stored galleries, and how long they stay possible."""

import io
from dataclasses import replace
from datetime import timedelta

import pytest

from consoles import console
from galleries import DELIVERY, SCAM, Handle, examples
from holue.admin.edits import GalleryEdits
from holue_gallery.contents import Row, text_id
from holue_gallery.errors import Conflict, Missing
from holue_gallery.storage import gallery as storage
from holue_gallery.storage import journal
from holue_gallery.storage.archive import export_gallery, import_gallery
from holue_gallery.storage.history import History
from servers import everything_in

INSULTS = [row.text for row in examples("harassment")]


@pytest.fixture
def edits(abuse, store, embedder):
    return GalleryEdits(store, lambda: embedder, "abuse", force=True)


@pytest.fixture
def short_history(monkeypatch):
    monkeypatch.setattr(storage, "HISTORY", 2)


def learn(handle, *verdicts):
    return handle.editor.edit(lambda old: old.learn(verdicts), "learn: verdicts", force=True)


def learn_batches(handle, count):
    for _ in range(count):
        learn(handle, Row(f"A harmless post before version {handle.gallery.head()}"))


def classes(handle):
    return sorted(handle.contents.policy.classes)


@pytest.mark.parametrize(
    "command", ["undo abuse", "undo abuse 3", "rollback abuse", "rollback abuse 2"]
)
def test_a_bad_class_goes_and_the_verdicts_since_stay(abuse, edits, holue, command):
    edits.add(examples("delivery_scam"), action="block")
    learn(abuse, Row(SCAM))
    learn(abuse, Row("Lovely weather for a swim today", "harassment"))
    preview = holue("gallery", *command.split(), "--dry-run").stdout
    assert "Removed from delivery_scam: 20 texts." in preview and abuse.gallery.head() == 5

    holue("gallery", *command.split())
    labels = abuse.labels(DELIVERY, SCAM, "Lovely weather for a swim today")
    assert labels == [None, None, "harassment"]
    assert "done by 6" in holue("gallery", "history", "abuse").stdout


def test_each_undo_goes_one_edit_further_back_and_can_itself_be_undone(abuse, edits):
    edits.remove(["harassment"])
    edits.set({"fpir": 0.05}, [])
    edits.fit()
    edits.undo(None)
    assert (abuse.contents.policy.fpir, classes(abuse)) == (0.02, ["crypto_scam"])
    second = edits.undo(None).published
    assert (second.note, classes(abuse)) == ("undo of 3", ["crypto_scam", "harassment"])
    for version, cause in (3, "7 of abuse has already undone"), (5, "changed no text or setting"):
        with pytest.raises(Conflict, match=cause):
            edits.undo(version)

    edits.undo(second.version)
    assert classes(abuse) == ["crypto_scam"]
    assert [edits.undo(None).published.note for _ in range(2)] == ["undo of 3", "undo of 2"]
    with pytest.raises(Conflict, match="no edit left to undo"):
        edits.undo(None)


def test_a_rollback_passes_through_undos_and_an_undo_takes_it_back(abuse, edits):
    edits.remove(["harassment"])
    edits.undo(3)
    edits.set({"fpir": 0.05}, [])
    edits.rollback(3)
    assert (abuse.contents.policy.fpir, classes(abuse)) == (0.02, ["crypto_scam"])
    edits.undo(None)
    assert (abuse.contents.policy.fpir, classes(abuse)) == (0.05, ["crypto_scam", "harassment"])


def test_learning_pushes_no_edit_out_of_the_history(abuse, edits, redis, embedder, monkeypatch):
    learn(abuse, Row("Lovely weather for a swim today", "harassment"))
    edits.set({}, ["harassment"], action="block")
    before = abuse.contents
    removal = edits.remove(["harassment"]).published.version
    with monkeypatch.context() as patched:  # what a fit makes of the verdicts is not on trial
        patched.setattr("holue_gallery.editing.editor.build_parts", lambda *_: {})
        learn_batches(abuse, storage.HISTORY + 5)
    gallery = abuse.gallery
    assert len(gallery.history()) == storage.HISTORY
    assert gallery.vectors(gallery.caches()[0], [text_id(INSULTS[0])]) == {}
    assert not any("space" in each.parts for each in gallery.history())
    with pytest.raises(Conflict, match="has changed since you looked"):
        replace(edits, seen_version=removal - 1).set({"fpir": 0.1}, [])

    file = io.BytesIO()
    export_gallery(gallery, file)
    for each in abuse, Handle(abuse.admin, import_gallery(redis, file, "copy")):
        replace(edits, name=each.gallery.name).undo(None)
        assert each.contents.policy == before.policy
        assert before.entries.items() < each.contents.entries.items()
        assert sum(entry.learned for entry in each.contents.entries.values()) == storage.HISTORY + 6
        assert each.labels(INSULTS[0]) == ["harassment"]


def test_after_thirty_days_an_edit_and_the_texts_it_removed_are_gone(
    abuse, edits, redis, monkeypatch, short_history
):
    edits.remove(["harassment"])
    learn_batches(abuse, 3)
    assert INSULTS[0] in everything_in(redis)
    monkeypatch.setattr(journal, "UNDOABLE", timedelta(0))
    learn_batches(abuse, 2)
    assert INSULTS[0] not in everything_in(redis)
    assert not [
        key for key in ("steps", "differences", "held") if redis.exists(abuse.gallery.key(key))
    ]
    for take_back in edits.undo, edits.rollback:
        with pytest.raises(Missing, match="has no version 3"):
            take_back(3)


def test_an_erased_text_leaves_the_journal_and_no_undo_brings_it_back(
    abuse, edits, redis, holue, short_history
):
    edits.remove(["harassment"])
    learn_batches(abuse, 3)
    assert "1 in galleries" in holue("erase", "--text", INSULTS[0]).stdout
    export_gallery(abuse.gallery, io.BytesIO())
    edit = edits.undo(None)
    assert (edit.erased, edit.after.classes["harassment"].examples) == (1, 19)
    assert "Returned to harassment: 19 texts" in edit.consequences
    assert INSULTS[0] not in everything_in(redis)


def test_an_earlier_releases_edits_can_be_undone_before_and_long_after_its_migration(
    abuse, edits, redis, monkeypatch
):
    edits.remove(["harassment"])
    gallery = abuse.gallery
    redis.delete(*map(gallery.key, ["steps", "differences", "held"]))
    for each in gallery.history():
        aged = each.model_copy(update={"format": 5})
        redis.hset(gallery.key("manifests"), each.version, aged.model_dump_json())
    assert [row["undoable"] for row in History(gallery).rows()] == [True, True, False]
    assert "harassment" in replace(edits, dry_run=True).undo(None).policy.classes

    monkeypatch.setattr(storage, "HISTORY", 1)
    learn_batches(abuse, 3)
    assert edits.undo(None).after.classes["harassment"].examples == 20


def test_the_api_previews_an_undo_and_refuses_one_from_an_old_page(redis_stream, abuse, edits):
    edits.remove(["harassment"])
    with console(redis_stream) as site:
        api = site.api()

        def undo(**body):
            return api.post("/v1/galleries/abuse/undo", json=body)

        preview = undo(dry_run=True).json()
        assert preview["version"] is None
        assert preview["consequences"][0] == "This undoes version 3 (remove: harassment)"
        assert undo(seen_version=3).json()["version"] == 4
        assert [undo(**body).status_code for body in ({"seen_version": 3}, {"version": 9})] == [
            409,
            404,
        ]
        latest, removal, *_ = api.get("/v1/galleries/abuse/history").json()
    assert (latest["note"], removal["undone_by"]) == ("undo of 3, by admin", 4)


def test_undoing_two_edits_of_one_setting_in_the_order_made_takes_back_both(edits, abuse):
    first = edits.set({"fpir": 0.05}, ["harassment"], action="block").published.version
    edits.set({"fpir": 0.002}, ["harassment"], action="allow")
    edits.undo(first)
    assert abuse.contents.policy.fpir == 0.002
    edits.undo(None)
    policy = abuse.contents.policy
    assert (policy.fpir, policy.classes["harassment"].action) == (0.02, "flag")


def test_a_bare_rollback_passes_over_a_fit(edits, abuse):
    edits.remove(["harassment"])
    edits.fit()
    edits.rollback(None)
    assert "harassment" in classes(abuse)


def test_an_undo_leaves_what_was_undone_and_then_done_again(edits, abuse):
    sales = examples("account_sale", "crypto_scam")[:5]
    ids = [text_id(row.text) for row in sales]

    def first():
        return abuse.editor.edit(
            lambda old: old.add(sales, action="allow").set(fpir=0.05), "first", force=True
        )

    def second(old):
        moved = old.move(ids, "harassment").set(fpir=0.002)
        return moved.set_classes(["crypto_scam"], always_review=True)

    first(), abuse.editor.edit(second, "second", force=True)
    edits.undo(3), first(), edits.undo(4)
    policy, entries = abuse.contents.policy, abuse.contents.entries
    scam = policy.classes["crypto_scam"]
    assert (policy.fpir, scam.action, scam.always_review) == (0.05, "allow", False)
    assert {entries[key].label for key in ids} == {"crypto_scam"}


def test_undoing_a_removal_and_then_a_new_class_of_that_name_brings_the_old_one_back(edits, abuse):
    before = abuse.contents
    edits.remove(["harassment"])
    edits.add(examples("harassment")[:5] + examples("account_sale", "harassment"), action="block")
    edits.undo(3), edits.undo(4)
    assert (abuse.contents.policy, abuse.contents.entries) == (before.policy, before.entries)


def test_undoing_a_new_class_and_then_its_removal_leaves_no_class(edits, abuse):
    before = abuse.contents
    edits.add(examples("delivery_scam"))
    edits.remove(["delivery_scam"])
    edits.undo(3), edits.undo(4)
    assert (abuse.contents.policy, abuse.contents.entries) == (before.policy, before.entries)


def test_one_undo_too_many_does_not_empty_a_starter(started, store, embedder):
    edits = GalleryEdits(store, lambda: embedder, started.gallery.name)
    for take_back in edits.undo, edits.rollback:
        with pytest.raises(Conflict, match="no edit left to undo"):
            take_back(None)
