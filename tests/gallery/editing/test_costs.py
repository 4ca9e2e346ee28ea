"""Every edit names the classes whose recall it lowers."""

import pytest

from holue.cli.tables import print_edit
from holue.web.preview import outcome
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from worlds import Synthetic, rows, texts


@pytest.fixture
def gallery(store):
    return store.create("costly", Policy(fpir=0.05))


def fitted(gallery, world, start=lambda old: old.add(rows("ab", 60))):
    editor = Editor(gallery, world)
    editor.edit(lambda old: start(old.background(map(Row, texts("", 600)))), "all")
    return editor


@pytest.mark.parametrize(
    ("action", "fate"), [("flag", "still flagged"), ("block", "blocked in place of flagged")]
)
def test_a_small_loss_to_another_class_is_published_and_said(gallery, action, fate, capsys):
    examples = rows("ab", 60) + [Row(text, "a") for text in texts("twin", 10, 100)]
    editor = fitted(gallery, Synthetic(), lambda old: old.add(examples))
    edit = editor.add(rows(["twin"], 60), {"action": action}, "add")
    (cost,) = edit.costs
    assert edit.published and not edit.harms and cost.startswith("a's recall would fall")
    assert "twin takes" in cost and fate in cost and "match nothing" not in cost
    print_edit(gallery, edit, False)
    assert cost in capsys.readouterr().out and outcome(None, edit).costs == [cost]


def test_a_stricter_target_says_what_would_match_nothing(gallery):
    editor = fitted(gallery, Synthetic(0.4))
    edit = editor.edit(lambda old: old.set(fpir=0.001), "set", dry_run=True)
    assert len(edit.costs) == 2 and not edit.harms
    assert all("match nothing and are allowed, as its threshold goes" in x for x in edit.costs)


def test_a_class_with_only_packaged_texts_is_named_and_stops_no_edit(gallery):
    editor = fitted(
        gallery, Synthetic(), lambda old: old.start_from(rows("a", 30)).add(rows("b", 30))
    )
    edit = editor.add([Row(text, "twin") for text in texts("a", 100, 100)], {}, "add")
    assert edit.published and edit.after.classes["a"].recall < 0.5
    assert edit.costs[0].startswith("a's recall would fall")


def test_an_edit_that_costs_nothing_says_nothing(gallery):
    edit = fitted(gallery, Synthetic()).add(rows("c", 20), {}, "add")
    assert edit.costs == edit.harms == []
