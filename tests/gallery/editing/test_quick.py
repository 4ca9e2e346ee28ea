"""Small edits of a gallery with few classes and a large background, ahead of its whole fit."""

import json
from dataclasses import replace

import pytest

from holue.admin.edits import HELD_BACK, GalleryEdits
from holue.review.completing import Completing
from holue_gallery.contents import Row, text_id
from holue_gallery.describing import PROVISIONAL, describe
from holue_gallery.editing import costs
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from holue_gallery.storage import gallery as storing
from holue_gallery.storage.manifest import LEARNING, Added
from holue_gallery.storage.snapshot import load_snapshot
from reviews import Office
from worlds import Synthetic, rows, texts

BACKGROUND, ORDINARY, FPIR = texts("", 4000), texts("", 3000, 5000), 0.02


@pytest.fixture
def edits(store):
    gallery, world = store.create("large", Policy(fpir=FPIR)), Synthetic()
    Editor(gallery, world).edit(
        lambda old: old.background(map(Row, BACKGROUND)).add(rows("ab", 20)), "all"
    )
    return GalleryEdits(store, lambda: world, "large")


@pytest.fixture
def editor(edits):
    return Editor(edits.gallery, edits.embedder())


@pytest.fixture
def service(edits, redis):
    office = Office(redis)
    office.now += 600
    office.complete = Completing(office.queue, edits.store, edits.embedder()).those_due
    return office


def served(edits, previous=None):
    return load_snapshot(edits.gallery, "synthetic", previous=previous)


def labels(edits, some):
    return edits.embedder().judge(served(edits), some)[0]


def share(edits, some, label):
    return labels(edits, some).count(label) / len(some)


def pin(snapshot, text):
    return snapshot.corrections.find_each([Synthetic().plain(text)], lambda _: "").get(0)


def test_a_new_class_acts_at_once_and_then_as_a_whole_fit_has_it(edits, service):
    others, further = texts("a", 200, 100) + texts("b", 200, 100), texts("c", 200, 100)
    before, accepted = labels(edits, others), 1 - share(edits, ORDINARY, None)
    quick = replace(edits, waits=False, seen_version=2).add(rows("c", 20))
    assert quick.published.provisional and "quick fit" in quick.consequences[0]
    assert describe(edits.gallery)["advice"][0] == PROVISIONAL
    assert sum(a != b for a, b in zip(labels(edits, others), before, strict=True)) <= 8
    assert 1 - share(edits, ORDINARY, None) < accepted + 0.5 * FPIR
    caught = share(edits, further, "c")

    service.complete(), service.complete()
    latest = edits.gallery.manifest()
    assert (latest.version, latest.provisional) == (4, None)
    assert caught > 0.9 * share(edits, further, "c") > 0.8
    assert PROVISIONAL not in describe(edits.gallery)["advice"]
    again = replace(edits, seen_version=quick.published.version).fit()
    assert again.published.parts.keys() == latest.parts.keys()


def test_a_stacked_class_catches_a_new_kind_and_loses_nothing(edits, editor):
    first, known = served(edits), texts("a", 200, 100)
    before = labels(edits, known)
    for start in 0, 10:
        editor.add([Row(text, "a") for text in texts("other", 10, start)], {}, "add")
    assert share(edits, texts("other", 200, 100), "a") > 0.85 and labels(edits, known) == before
    assert served(edits).live.labels == served(edits, first).live.labels == ["a", "b", "a"]
    assert describe(edits.gallery)["classes"][0]["examples"] == 40


def test_a_class_that_is_common_in_the_background_raises_no_other_threshold(edits, editor):
    editor.edit(lambda old: old.background(map(Row, texts("c", 300, 500))), "dump")
    old = served(edits).live.model.matcher.thresholds
    edit = editor.add(rows("c", 20), {}, "add")
    assert served(edits).live.model.matcher.thresholds[:2].equal(old)
    assert edit.after.estimated_fpir <= edit.before.estimated_fpir + 0.26 * FPIR


def test_quick_fits_end_once_they_have_added_enough_false_alarms(editor):
    vague = ([Row(text, f"vague {n}") for text in texts("", 20, 9000 + 20 * n)] for n in range(3))
    made = [editor.add(each, {}, "add", force=True).published for each in vague]
    assert made[0].provisional and not all(each.provisional for each in made)


def test_a_command_waits_for_the_whole_fit_and_a_rollback_undoes_both(edits):
    edit = edits.add(rows("c", 20))
    assert (edit.published.version, edit.published.provisional) == (4, None)
    assert "c" not in edit.before.classes
    assert [*edits.rollback(None).policy.classes] == ["a", "b"]
    assert "c" in edits.rollback(3).after.classes


def test_an_edit_that_harms_a_class_is_still_refused(edits):
    edit = edits.add([Row(text, "twin") for text in texts("a", 200, 100)])
    assert edit.harms and not edit.published and edits.gallery.head() == 2


def test_a_correction_acts_at_once_and_is_learned_by_the_whole_fit(edits, service):
    old, (new,) = served(edits), texts("a", 1, 100)
    assert replace(edits, dry_run=True).correct([Row(new, "a")]).after.classes["a"].examples == 21
    near_an_example = rows("a", 1)[0].text + " no"
    corrections = [Row(new, "a"), Row(BACKGROUND[0], "b"), Row(near_an_example)]
    edit = replace(edits, waits=False).correct(corrections)
    assert "next fit" in edit.consequences[0]
    assert served(edits, old).live is old.live
    for found in served(edits, old), served(edits):
        assert [pin(found, text).label for text in (new, BACKGROUND[0])] == ["a", "b"]
        assert pin(found, rows("a", 1)[0].text) is None
    assert describe(edits.gallery)["corrections"] == 3

    service.complete()
    assert describe(edits.gallery)["classes"][0]["examples"] == 21
    assert pin(served(edits), new).label == "a"
    edits.rollback(None)
    assert describe(edits.gallery)["corrections"] == 0


def test_an_example_is_not_left_to_the_correction_of_its_near_copy(edits, editor):
    (text,) = texts("c", 1)
    editor.correct([Row(f"{text} no")], "correct")
    assert pin(served(edits), text)
    assert editor.add(rows("c", 20), {}, "add").published.provisional
    assert pin(served(edits), text) is None and pin(served(edits), f"{text} no")


def test_verdicts_come_and_go_at_once_and_leave_no_text(edits, editor, monkeypatch):
    verdicts = [*map(Row, ORDINARY[:100]), Row(BACKGROUND[0], "a")]
    expected = edits.gallery.contents(edits.gallery.manifest()).learn(verdicts)
    learned = editor.teach(lambda old: old.learn(verdicts), LEARNING).published
    assert learned.provisional and pin(served(edits), ORDINARY[0])
    assert list(edits.gallery.contents(learned).entries.items()) == list(expected.entries.items())

    monkeypatch.setattr(storing, "HISTORY", 1)
    editor.complete(), editor.edit(lambda old: old, "fit")
    undone = [ORDINARY[0], BACKGROUND[0]]
    assert editor.teach(lambda old: old.unlearn(undone), LEARNING).published.provisional
    assert not any(pin(served(edits), text) for text in undone)
    editor.complete(), editor.edit(lambda old: old, "fit")
    held = dict(edits.gallery.all_texts())
    assert [text_id(text) in held for text in undone] == [False, True]


@pytest.mark.parametrize("force", [False, True])
def test_a_whole_fit_that_would_harm_a_class_is_held_back(
    edits, editor, service, force, monkeypatch
):
    monkeypatch.setattr(costs, "HARM", 0.05)  # even 300 mistaken verdicts cost little more
    monkeypatch.setattr(costs, "LOST_EXAMPLES", 1)
    editor.edit(lambda old: old.add(rows("d", 1)), "a class that verdicts will shape")
    mistaken = [Row(text, "d") for text in texts("a", 300, 100)]
    quick = editor.teach(lambda old: old.learn(mistaken), LEARNING, force=force).published
    service.complete()
    assert quick.provisional and (edits.gallery.head() > quick.version) == force
    said = [entry["event"] for entry in service.stream("log", b"entry")]
    assert any("a's recall would fall" in event for event in said)
    if not force:
        service.now += 600
        service.complete()
        assert len(service.stream("log", b"entry")) == len(said)
        edit = edits.add(rows("c", 20))
        assert edit.consequences[0] == HELD_BACK and edit.published.provisional
        assert not edits.fit().published.provisional


def test_a_pending_whole_fit_holds_back_no_change_of_settings_and_no_migration(edits, editor):
    assert editor.correct([Row(ORDINARY[0])], "correct").published.provisional
    weaker = Synthetic(pull=0.1)
    weaker.fingerprint = "weaker"
    strict = editor.edit(lambda old: old.set(fpir=1e-5), "set", dry_run=True)
    assert not strict.harms and not any("background" in cost for cost in strict.costs)
    assert Editor(edits.gallery, weaker).migrate().published


@pytest.mark.parametrize(
    "corrections",
    [[Row(rows("a", 1)[0].text)], [*map(Row, ORDINARY[:500])]],
    ids=["an example leaves its class", "too many"],
)
def test_other_corrections_get_a_whole_fit(edits, corrections):
    assert not edits.correct(corrections).published.provisional


def test_a_shadow_class_needs_a_whole_fit_and_holds_up_no_other(edits, editor):
    edits.set({}, ["b"], shadow=True)
    assert not edits.correct([Row(ORDINARY[20], "b")]).published.provisional
    assert editor.add(rows("c", 20), {}, "add").published.provisional
    assert [each["name"] for each in describe(edits.gallery)["classes"]] == ["a", "b", "c"]
    assert share(edits, texts("c", 100, 100), "c") > 0.85 and served(edits).shadow
    assert not editor.add(rows("b", 2, 100), {"shadow": False}, "add").published.provisional


def test_the_increments_of_earlier_formats_are_read():
    stored = {"classes": {"new": {"action": "block"}}, "examples": {"an id": "new"}}
    added = Added.model_validate_json(json.dumps(stored))
    assert (added.entries["an id"].label, added.classes["new"].action) == ("new", "block")
