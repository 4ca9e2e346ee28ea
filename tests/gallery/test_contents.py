"""What an admin placed outlives the verdicts on it."""

import pytest

from holue_gallery import contents
from holue_gallery.contents import Contents, Entry, Row, text_id
from holue_gallery.policy import Policy

START = Contents(Policy()).add([Row("an example", "scam")])
KEY = text_id("post")


@pytest.mark.parametrize("label", [None, "scam"])
@pytest.mark.parametrize("author", [None, "a1"])
def test_a_background_text_is_back_in_its_place_after_an_undo(label, author):
    placed, verdict = [Row("post", author)], [Row("post", label)]
    for learned in (
        START.background(placed).learn(verdict),
        START.background(placed).learn([Row("post", "scam")]).learn(verdict),
        START.learn(verdict).background(placed),
    ):
        assert (learned.entries[KEY].label, learned.entries[KEY].corrected) == (label, True)
        assert learned.unlearn(["post"]).entries[KEY] == Entry(None, author)


def test_an_example_that_was_learned_first_outlives_the_undo():
    added = START.learn([Row("post", "scam")]).add([Row("post", "scam")])
    assert added.unlearn(["post"]).learn([Row("post")]).entries[KEY].label == "scam"


def test_removing_a_class_gives_back_the_background_texts_that_verdicts_moved_into_it():
    moved = START.background([Row("post")]).learn([Row("post", "scam"), Row("other", "scam")])
    assert moved.remove_classes(["scam"]).entries == {KEY: Entry(None)}


def test_old_verdicts_make_room_without_taking_the_background_along(monkeypatch):
    monkeypatch.setattr(contents, "MAX_LEARNED", 1)
    found = START.background([Row("post")]).learn([Row("post", "scam"), Row("b"), Row("c")])
    assert found.entries[KEY] == Entry(None) and text_id("b") not in found.entries
