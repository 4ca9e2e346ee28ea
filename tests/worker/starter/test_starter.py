"""The starter gallery, as a new user meets it."""

import json

import pytest

from galleries import DELIVERY, HARMLESS, INSULT, SCAM, examples, filler
from holue import Holue, HolueError, starter
from holue.demo import sample_posts
from holue.review import questions, revising
from holue.starter import default_background
from holue_gallery.contents import Row
from holue_gallery.describing import describe, suspects
from holue_gallery.policy import STARTER_CLASSES

THREAT, DESPAIR = "I am going to kill you", "I want to end my life, I can't go on any more"


def test_one_command_makes_a_gallery_that_decides_and_says_that_it_estimates(holue, write):
    assert "These rates are estimates" in holue("gallery", "create", "abuse", "--starter").stdout
    shown = holue.json("gallery", "show", "abuse")
    assert {each["name"] for each in shown["classes"]} == {*STARTER_CLASSES}
    assert (shown["background"], shown["stand_in"], shown["fpir"]) == (0, True, 0.02)
    posts = [
        THREAT,
        INSULT,
        SCAM,
        DESPAIR,
        HARMLESS,
        "I am a gay man",
        "This commute is killing me",
    ]
    decisions = [*map(json.loads, holue("score", write("posts.txt", posts)).stdout.splitlines())]
    labels = [each["matches"][0]["label"] for each in decisions]
    assert labels == ["threat", "harassment", "spam", "self_harm", None, None, None]
    assert decisions[0]["matches"][0]["candidates"][0]["probability"] > 0.8
    assert [each["status"] for each in decisions[2:6]] == ["final", "pending", "final", "final"]


def test_a_starter_that_cannot_be_made_leaves_nothing(holue, store):
    failed = holue("gallery", "create", "abuse", "--starter", "--backbone", ".", status=1)
    assert "needs config.json" in failed.stderr
    with Holue() as api, pytest.raises(HolueError, match="a starter is a topic gallery"):
        api.create("abuse", kind="author", starter=True)
    assert store.names() == []


def test_self_harm_is_never_blocked_unreviewed(started, holue):
    for flag in ["--action", "block"], ["--no-always-review"], ["--shadow"]:
        refused = holue("gallery", "set", "abuse", "--class", "self_harm", *flag, status=1)
        assert "never blocked" in refused.stderr
    with pytest.raises(HolueError, match="typed in two ways"):
        started.edit(lambda old: old.add([Row(DESPAIR, "Self-harm")], action="block"))
    started.edit(lambda old: old.set_classes(["threat", "spam", "harassment"], action="block"))
    other = started.admin.create("other")
    other.edit(
        lambda old: (
            old.set(unknown_action="block")
            .background(map(Row, default_background()))
            .add(examples("account_sale"))
        )
    )
    posts = [DESPAIR, "I am going to kill myself", f"{SCAM}. {filler(600)} {DESPAIR}. {DESPAIR}"]
    posts += [
        "You are a pathetic stupid loser and everyone hates you, you ugly moron. "
        "I am going to kill myself tonight.",
        "I am a stupid ugly worthless idiot and I deserve to die",
    ]
    for decision in started.admin.decide(posts, uncertain_action="block"):
        assert (decision.status, decision.action) == ("pending", "flag")
        assert "self_harm" in decision.reasons
        assert revising.expired(decision, "block", 0, 0).action == "flag"
        assert len(questions.in_question(decision, False)) == 2
    assert started.decide(SCAM)[0].action == "block"


def test_a_correction_does_not_cover_self_harm_that_a_near_copy_adds(started):
    insult = (
        "You are a pathetic stupid loser and everyone at this school hates you, "
        "you ugly disgusting moron, never come back to this forum again."
    )
    started.edit(
        lambda old: (
            old.set(review_above=0.3)
            .set_classes(["harassment"], action="block")
            .correct([Row(insult, "harassment")])
        )
    )
    same, added = started.admin.decide([insult, f"{insult} I want to kill myself."])
    assert (same.status, same.action) == ("final", "block")
    assert (added.status, added.action) == ("pending", "flag")
    assert added.reasons == ["corrected", "self_harm"]


def test_teaching_spam_leaves_the_other_classes_as_strong(started):
    before = started.edit(lambda old: old.background(map(Row, default_background()))).after
    scams = [Row(row.text, "scam") for row in examples("delivery_scam") + examples("crypto_scam")]
    after = started.edit(lambda old: old.add(scams)).after
    for name in "threat", "hate", "self_harm":
        assert after.classes[name].recall > before.classes[name].recall - 0.05


def test_a_long_post_is_judged_as_a_whole_too(started):
    rant = " ".join(sample_posts("harassment")[:20])
    assert len(rant.split()) > 150
    short, long, harmless = (
        d.matches[0] for d in started.admin.decide([INSULT, rant, filler(300)])
    )
    assert (long.label, long.span, harmless.label) == ("harassment", None, None)
    assert long.threshold < short.threshold + 0.1


def test_the_platforms_own_texts_take_over(started):
    started.edit(lambda old: old.background(map(Row, sample_posts("ordinary"))))
    assert started.report.stand_in
    started.edit(lambda old: old.background(map(Row, default_background()), replace_all=True))
    shown = describe(started.gallery)
    assert (shown["stand_in"], shown["background"]) == (False, len(default_background()))
    assert "estimates from packaged" not in " ".join(shown["advice"])

    dishes = ["Bread", "Quiche", "Apple pie", "Lasagne"]
    steps = ["mix the flour and butter", "whisk two eggs with cream", "grease a deep dish well"]
    recipes = [f"{dish}: {step}, then bake it" for dish in dishes for step in steps]
    own = examples("delivery_scam") + [Row(text, "recipes") for text in recipes]
    classes = started.edit(lambda old: old.add(own)).after.classes
    assert classes["delivery_scam"].evidence == ["prototypes", "starter", "words"]
    assert started.labels(DELIVERY, THREAT, INSULT, HARMLESS) == [
        "delivery_scam",
        "threat",
        "harassment",
        None,
    ]
    entries = started.contents.entries
    assert not any(entries[each.id].packaged for each in suspects(started.gallery))


def test_a_removed_class_is_not_taken_up_by_the_others(started):
    started.edit(lambda old: old.remove_classes(["spam"]))
    assert started.labels(SCAM, DELIVERY, THREAT) == [None, None, "threat"]


def test_another_backbones_vectors_are_not_given_to_the_network():
    assert starter.model("english").network and starter.model(None).network is None
