"""Adding to a large gallery without a refit, and fitting one on a sample of its classes."""

import io

import pytest

from holue.admin.edits import GalleryEdits
from holue.review.completing import Completing
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.fit.config import FitConfig
from holue_gallery.policy import Policy
from holue_gallery.storage.archive import export_gallery, import_gallery
from holue_gallery.storage.history import History
from holue_gallery.storage.snapshot import load_snapshot
from reviews import Office
from worlds import Synthetic, rows, texts

NAMES = [f"c{number}" for number in range(40)]
ORDINARY = texts("", 4000, 5000)


@pytest.fixture
def large(store):
    gallery, world = store.create("large", Policy(fpir=0.05, review_on="class")), Synthetic()
    editor = Editor(gallery, world, FitConfig(quick={"min_texts": 1000, "max_added": 4}))
    editor.edit(lambda old: old.background(map(Row, texts("", 1500))).add(rows(NAMES, 10)), "all")
    return gallery, editor, world


def alarms(world, snapshot):
    return sum(map(bool, world.judge(snapshot, ORDINARY)[0])) / len(ORDINARY)


def test_a_new_class_is_one_increment_that_a_worker_fetches_alone(large, monkeypatch):
    gallery, editor, world = large
    old = load_snapshot(gallery, "synthetic")
    edit = editor.add(rows(["a new one"], 15), {"action": "block"}, "add")
    assert edit.published.parts["prototypes"] == old.manifest.parts["prototypes"]

    fetched, chunk = [], gallery.chunk
    monkeypatch.setattr(gallery, "chunk", lambda digest: fetched.append(digest) or chunk(digest))
    new = load_snapshot(gallery, "synthetic", previous=old)
    assert len(fetched) == 2
    further = texts("a new one", 300, 100)
    labels, found = world.judge(new, further)
    recall = labels.count("a new one") / 300
    assert recall > 0.85 and found.severity.max() == 2
    assert edit.after.classes["a new one"].recall == pytest.approx(recall, abs=0.15)
    assert world.judge(load_snapshot(gallery, "synthetic"), further)[0] == labels
    assert gallery.report(edit.published).classes.keys() == {*NAMES, "a new one"}


def test_an_increment_tells_workers_the_languages_of_its_classes(large, monkeypatch):
    gallery, editor, world = large
    old = load_snapshot(gallery, "synthetic")
    monkeypatch.setattr(world, "foreign_language", lambda plain: "es")
    edit = editor.add(rows(["a new one"], 15), {}, "add")
    assert "added/0/classes" in edit.published.parts and old.languages == {}
    for previous in old, None:
        new = load_snapshot(gallery, "synthetic", previous=previous)
        assert new.languages == {"a new one": ["es"]}


def test_more_examples_replace_a_classs_prototype_and_keep_its_rules(large):
    gallery, editor, world = large
    editor.add(rows(["few"], 3), {"action": "block"}, "add")
    old = load_snapshot(gallery, "synthetic")
    edit = editor.add(rows(["few", "c7"], 30, 100), {}, "add")
    assert edit.published.parts["space"] == old.manifest.parts["space"]
    assert [edit.after.classes[name].examples for name in ("few", "c7")] == [33, 40]
    further = texts("few", 500, 200)
    for new in (
        load_snapshot(gallery, "synthetic", previous=old),
        load_snapshot(gallery, "synthetic"),
    ):
        assert new.live.labels == old.live.labels and new.policy.action("few") == "block"
        assert world.judge(new, further)[0].count("few") > world.judge(old, further)[0].count("few")
        assert world.judge(new, texts("c7", 100, 200))[0].count("c7") > 85
        assert alarms(world, new) == pytest.approx(alarms(world, old), abs=0.007)
    assert len(gallery.contents(edit.published).entries) == 1500 + 400 + 63


def test_increments_keep_the_false_alarms_down_and_end_in_a_whole_fit(large):
    gallery, editor, world = large
    first = load_snapshot(gallery, "synthetic")
    edits = [editor.add(rows([f"new{n}"], 10), {}, "add") for n in range(4)]
    grown = load_snapshot(gallery, "synthetic", previous=first)
    assert grown.live.model.matcher.thresholds[:40].equal(first.live.model.matcher.thresholds)
    assert alarms(world, grown) == pytest.approx(alarms(world, first), abs=0.25 * 0.05)

    refitted = editor.add(rows(["one too many"], 10), {}, "add").published
    assert edits[-1].published.provisional and not refitted.provisional
    assert len(gallery.contents(refitted).entries) == 1500 + 400 + 5 * 10


def test_among_many_classes_one_whole_fit_follows_several_enrollments(large, store, redis):
    gallery, _, world = large
    edits, office = GalleryEdits(store, lambda: world, "large"), Office(redis)
    completing = Completing(office.queue, store, world)
    first, second = (edits.add(rows([name], 10)).published for name in ("one", "two"))
    completing.those_due()
    assert gallery.head() == second.version and first.provisional == second.provisional
    office.now = first.provisional.timestamp() + 1
    completing.those_due()
    assert (gallery.head(), gallery.manifest().provisional) == (second.version + 1, None)


def test_a_class_that_is_spelled_like_another_is_refused(large):
    with pytest.raises(HolueError, match="typed in two ways"):
        large[1].add(rows(["C7"], 10, 100), {}, "add")


@pytest.mark.parametrize(
    ("examples", "of_classes"),
    [
        (rows(["new"], 5), {"shadow": True}),
        ([Row(text, "new") for text in texts("c0", 5)], {}),
    ],
    ids=["a shadow", "texts that move"],
)
def test_an_edit_that_touches_what_is_there_refits(large, examples, of_classes):
    assert (
        "added/0/model" not in large[1].add(examples, of_classes, "add", force=True).published.parts
    )


def test_an_increment_that_takes_another_classs_texts_is_refused(large):
    edit = large[1].add([Row(text, "twin") for text in texts("c3", 60, 100)], {}, "add")
    assert edit.published is None and "c3's recall would fall" in edit.harms[0]
    assert "twin takes" in edit.harms[0]


def test_increments_survive_rollback_and_export(large, redis):
    gallery, editor, world = large
    version = editor.add(rows(["new"], 10), {}, "add").published.version
    file = io.BytesIO()
    export_gallery(gallery, file)
    editor.rollback(version - 1)
    assert "new" not in load_snapshot(gallery, "synthetic").policy.classes
    editor.rollback(version)
    for each in gallery, import_gallery(redis, file, "copy"):
        assert world.judge(load_snapshot(each, "synthetic"), texts("new", 1))[0] == ["new"]


def test_the_journal_has_only_what_each_increment_changed(large):
    gallery, editor, _ = large
    before = gallery.contents(gallery.manifest())
    grown = editor.add(rows(["c0"], 2, 100), {"action": "block"}, "add").published
    later = editor.add(rows(["new"], 10), {}, "add").published
    assert "added/1/model" in later.parts
    differences = [gallery.journal.difference(each.version) for each in (grown, later)]
    assert [([*d.classes], len(d.texts)) for d in differences] == [(["c0"], 2), (["new"], 10)]

    editor.undo([History(gallery).to_undo(grown.version)], "undo")
    now, expected = gallery.contents(gallery.manifest()), before.add(rows(["new"], 10))
    assert (now.policy, now.entries) == (expected.policy, expected.entries)


def test_classes_outside_the_tried_sample_are_matched_and_counted(store):
    names = [f"c{number:03}" for number in range(200)]
    gallery, world = store.create("huge", Policy(fpir=0.05)), Synthetic(1.0)
    edit = Editor(gallery, world, FitConfig(data={"sampled_classes": 20})).edit(
        lambda old: old.background(map(Row, texts("", 2000))).add(rows(names, 5)), "all"
    )
    snapshot, tests = load_snapshot(gallery, "synthetic"), rows(names, 2, 100)
    labels = world.judge(snapshot, [row.text for row in tests])[0]
    assert sum(label == row.label for label, row in zip(labels, tests, strict=True)) > 360
    assert alarms(world, snapshot) == pytest.approx(0.05, abs=0.02)
    assert (edit.after.classes["c001"].examples, edit.after.classes["c001"].recall) == (5, None)
