"""Undo as a function of contents. tests/worker/admin/test_undo.py has it on stored galleries."""

import random
from contextlib import suppress
from itertools import pairwise

import pytest

from holue_gallery.contents import Contents, Entry, Row, text_id
from holue_gallery.difference import Difference
from holue_gallery.editing.undoing import moves, undo
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy


def rows(label, *texts):
    return [Row(text, label) for text in texts]


START = (
    Contents(Policy())
    .background([Row("weather", "ann"), Row("lunch")])
    .add(rows("scam", "coins", "prize"), action="block", policy_text="No scams")
    .add(rows("insult", "idiot"))
)


def undone(edit, *later, start=START):
    """Makes an edit and the later ones, and takes back the first."""
    now = after = edit(start)
    for change in later:
        now = change(now)
    return undo(now, [Difference.between(start, after)])


def same(one, other):
    return (one.policy, [*one.entries.items()]) == (other.policy, [*other.entries.items()])


def add_bad(old):
    return old.add(rows("bad", "lunch", "bike"), action="block")


def test_later_edits_and_verdicts_stay_as_if_the_edit_had_never_been_made():
    def later(old):
        verdicts = [Row("weather"), Row("my bike"), Row("gift", "scam")]
        return old.learn(verdicts).add(rows("threat", "or else")).set(fpir=0.2)

    contents, remarks = undone(add_bad, later)
    assert same(contents, later(START)) and remarks == []


def test_a_text_or_setting_that_a_later_edit_changed_stays_and_is_named():
    contents, remarks = undone(
        lambda old: add_bad(old).set(fpir=0.1, review_above=0.1),
        lambda old: old.move([text_id("bike")], "scam").set(fpir=0.2),
    )
    assert same(contents, START.add(rows("scam", "bike")).set(fpir=0.2))
    assert remarks == [
        "Changed since, and left so: 1 text",
        "Changed since, and left so: the setting fpir",
    ]


def test_each_setting_of_a_class_is_taken_back_by_itself():
    contents, remarks = undone(
        lambda old: old.set_classes(["scam"], action="flag", always_review=True),
        lambda old: old.set_classes(["scam"], action="allow", shadow=True),
    )
    assert same(contents, START.set_classes(["scam"], action="allow", shadow=True))
    assert remarks == ["Changed since, and left so: the setting action of scam"]


def test_a_removed_class_returns_with_its_settings_and_what_verdicts_taught_it():
    taught = START.learn(rows("scam", "gift", "weather"))
    contents, remarks = undone(lambda old: old.remove_classes(["scam"]), start=taught)
    assert same(contents, taught) and remarks == []


def test_a_verdict_on_a_removed_example_stands():
    contents, remarks = undone(
        lambda old: old.remove_texts(["coins", "prize"]),
        lambda old: old.learn([Row("coins")]),
    )
    assert contents.entries[text_id("coins")].label is None
    assert contents.entries[text_id("prize")] == Entry("scam")
    assert remarks == ["Changed since, and left so: 1 text"]


def test_a_verdict_on_a_background_text_outlasts_the_undo_of_that_background():
    contents, _ = undone(
        lambda old: old.background([Row("gift")]), lambda old: old.learn(rows("scam", "gift"))
    )
    assert same(contents, START.learn(rows("scam", "gift")))


def test_verdicts_alone_keep_no_class_alive_and_their_loss_is_said():
    contents, remarks = undone(add_bad, lambda old: old.learn(rows("bad", "car", "weather")))
    assert same(contents, START)
    assert remarks == ["What verdicts taught bad goes with the class: 2 texts"]


def test_a_class_stays_for_the_examples_of_a_later_edit():
    contents, remarks = undone(add_bad, lambda old: old.add(rows("bad", "car")))
    assert same(contents, START.add(rows("bad", "car"), action="block"))
    assert remarks == ["Kept for the examples that other edits added: bad"]


def test_a_class_that_a_later_edit_removed_does_not_return_with_a_text():
    contents, remarks = undone(
        lambda old: old.move([text_id("coins")], "insult"), lambda old: old.remove_classes(["scam"])
    )
    assert same(contents, START.remove_classes(["scam"]))
    assert remarks == ["Changed since, and left so: the class scam"]


def test_a_class_cannot_return_beside_one_that_is_spelled_like_it():
    with pytest.raises(HolueError, match="typed in two ways"):
        undone(lambda old: old.remove_classes(["scam"]), lambda old: old.add(rows("Scam", "gift")))


def test_the_preview_counts_the_texts_by_where_they_go():
    assert moves(add_bad(START).remove_texts(["coins"]), START) == [
        "Moved back from bad to the background: 1 text",
        "Removed from bad: 1 text",
        "Returned to scam: 1 text",
    ]


def random_edit(old, rng):
    texts, label = rng.sample("abcdefghijkl", 3), rng.choice(["scam", "insult", "bad"])
    edits = [
        lambda: old.add(rows(label, *texts), action=rng.choice(["flag", "block"])),
        lambda: old.background(map(Row, texts), replace_all=rng.random() < 0.5),
        lambda: old.correct(rows(rng.choice([label, None]), *texts)),
        lambda: old.train(rows(label, *texts)),
        lambda: old.remove_classes([label]),
        lambda: old.remove_texts(texts),
        lambda: old.set(fpir=rng.choice([0.1, 0.2])),
    ]
    with suppress(HolueError):  # it names what is not there
        return rng.choice(edits)()
    return old


def test_taking_back_any_run_of_edits_gives_the_contents_before_it():
    for seed in range(300):
        rng, versions = random.Random(seed), [START]
        for _ in range(12):
            versions.append(random_edit(versions[-1], rng))
        stored = [Difference.between(*pair).model_dump_json() for pair in pairwise(versions)]
        first = rng.randrange(12)
        differences = map(Difference.model_validate_json, reversed(stored[first:]))
        contents, remarks = undo(versions[-1], differences)
        assert (contents.policy, remarks) == (versions[first].policy, []), seed
        assert contents.entries == versions[first].entries, seed
