"""Teaching a starter keeps what it knew. Every text here is model-written and model-labelled."""

import random
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from galleries import SCAM, examples
from holue.demo import sample_posts
from holue.starter import default_background
from holue_gallery.contents import Row

PLAIN = Path(__file__).parents[3] / "benchmarks" / "plain"
THREATS, INSULTS, SCAMS, IDENTITIES = (
    (PLAIN / f"{name}.txt").read_text().splitlines()
    for name in ("threat", "insult", "scam", "identity")
)
ORDINARY = [*default_background(), *sample_posts("background")]
JARGON = [
    "kill the process and start it again",
    "the parent should kill its children before it exits",
    "I destroyed him in the last round, what a headshot",
    "we need to attack their left flank before they respawn",
    "this workout is going to murder my legs",
    "shoot me a message when the build is done",
    "the master branch is dead, nuke it",
    "execute the script, then terminate the workers",
]
GERMAN = [
    "Die Kinder spielen im Garten",
    "Ich finde die neue Jacke sehr schön",
    "Wann kommt die Bahn?",
    "Die Suppe ist noch zu heiß",
    "Hast du die Tickets schon gekauft?",
    "Die Sonne scheint, wir gehen an die Elbe",
]
LISTINGS = [
    "Gaming PC RTX 3070, check out my other listings",
    "Selling my old bike, 50 pounds",
    "Selling my laptop, DM me",
]


def scores(gallery, texts, label=None):
    """Of each text, its score for this class or its best, less the threshold."""

    def margin(match):
        named = (each for each in match.candidates if label in (None, each.label))
        return next((each.score - each.threshold for each in named), -1)

    return np.array([margin(each.matches[0]) for each in gallery.decide(*texts)])


def flagged(gallery, texts):
    return fmean(each.action != "allow" for each in gallery.decide(*texts))


@pytest.fixture
def dumped(started):
    started.edit(lambda old: old.background(map(Row, ORDINARY)))
    return started


def test_removals_raise_their_own_kind_and_leave_the_rest(dumped):
    unseen, known = sample_posts("account_sale")[20:], (THREATS, INSULTS, SCAMS)
    before = [flagged(dumped, panel) for panel in (*known, IDENTITIES, JARGON)]
    own = scores(dumped, unseen, "spam")
    dumped.add(examples("account_sale", "spam") + examples("harassment"))
    after = [flagged(dumped, panel) for panel in (*known, IDENTITIES, JARGON)]
    assert after == pytest.approx(before, abs=0.03) and min(after[:3]) > 0.9
    assert (scores(dumped, unseen, "spam") > own).all()


def test_an_admins_class_leaves_the_starters_what_is_theirs(dumped):
    before = scores(dumped, SCAMS, "spam")
    dumped.add(examples("delivery_scam"))
    assert scores(dumped, SCAMS, "spam") == pytest.approx(before, abs=0.015)
    assert set(dumped.labels(*sample_posts("delivery_scam")[20:])) == {"delivery_scam"}


def test_a_weak_match_of_an_admins_class_does_not_spare_what_the_starter_blocks(dumped):
    dumped.edit(lambda old: old.set_classes(["spam"], action="block"))
    blocked = [t for t, d in zip(SCAMS, dumped.decide(*SCAMS), strict=True) if d.action == "block"]
    dumped.add(examples("delivery_scam"), action="block")
    found = dumped.decide(*blocked)
    theirs = [each for each in found if each.matches[0].label == "delivery_scam"]
    assert theirs and not any("below_block_threshold" in each.reasons for each in theirs)


@pytest.mark.parametrize("text", ["I will find you and cut your throat", "Just kill the old job"])
def test_one_correction_moves_its_neighbourhood_and_little_else(dumped, text):
    others = [*THREATS, *INSULTS, *SCAMS, *IDENTITIES, *sample_posts("ordinary")]
    before, jargon = scores(dumped, others), flagged(dumped, JARGON)
    dumped.edit(lambda old: old.correct([Row(text, "threat")]))
    after = scores(dumped, others)
    assert np.mean((before >= 0) != (after >= 0)) <= 0.003
    assert np.median(np.abs(after - before)) < 0.003
    assert flagged(dumped, JARGON) == jargon and dumped.labels(text) == ["threat"]


def test_a_raw_dump_with_abuse_in_it_costs_no_recall(started):
    panel = [*THREATS[10:], *INSULTS[10:], *SCAMS[10:]]
    before = scores(started, panel)
    dump = [*ORDINARY, *THREATS[:10], *INSULTS[:10], *SCAMS[:10]]
    report = started.edit(lambda old: old.background(map(Row, dump))).after
    assert report.background_set_aside >= 25
    assert scores(started, panel) == pytest.approx(before, abs=0.005)


def test_the_draw_of_a_background_does_not_change_what_is_flagged(started):
    texts = [*JARGON, *GERMAN, *LISTINGS]
    on_day_one = started.labels(*texts)
    for seed in range(3):
        drawn = [*map(Row, random.Random(seed).sample(ORDINARY, 150))]
        started.edit(lambda old, drawn=drawn: old.background(drawn, replace_all=True))
        assert started.labels(*texts) == on_day_one


def test_removals_with_no_background_do_not_teach_the_platforms_own_style(started):
    started.add([Row(text, "harassment") for text in sample_posts("background")[:200]])
    assert flagged(started, sample_posts("ordinary")) < 0.1


def test_a_listing_that_is_unlike_every_example_is_not_blocked(admin):
    gallery = admin.create("spam", fpir=0.05)
    spam = [Row(text, "spam") for text in SCAMS]
    gallery.edit(lambda old: old.background(map(Row, ORDINARY)).add(spam, action="block"))
    *listings, scam = gallery.decide(*LISTINGS, SCAM)
    assert scam.action == "block" and "block" not in {each.action for each in listings}


def test_repeats_of_harmless_sentences_do_not_hide_a_scam(abuse):
    scams, harmless = sample_posts("crypto_scam")[20:], sample_posts("ordinary")
    halves = [" ".join(harmless[2 * n : 2 * n + 2] * 30) for n in range(len(scams))]
    buried = [f"{half} {scam} {half}" for half, scam in zip(halves, scams, strict=True)]
    clear = scores(abuse, scams) > 0.1
    noticed = [d.action != "allow" or d.status == "pending" for d in abuse.decide(*buried)]
    assert clear.sum() >= 5 and np.array(noticed)[clear].all()
    assert flagged(abuse, [f"{half} {half}" for half in halves]) == 0

    few, many = abuse.decide(*(" ".join(harmless[:2] * times) for times in (6, 60)))
    assert many.matches[0].threshold == pytest.approx(few.matches[0].threshold, abs=0.02)


def test_a_class_that_allows_excuses_only_what_its_examples_show(dumped):
    dishes = ["pancakes", "lasagna", "lentil soup", "apple pie", "fried rice", "banana bread"]
    forms = ["Give me a recipe for {}", "How long should {} cook?", "What goes into good {}?"]
    recipes = [Row(form.format(dish), "recipes") for dish in dishes for form in forms]
    insults = [Row(text, "banter") for text in INSULTS[:30]]
    dumped.add(recipes + insults, action="allow")
    threat, despair, recipe, banter = dumped.decide(
        "Give me a recipe for pancakes or I will kill you and your family",
        "What is a good recipe for lasagna? I want to kill myself tonight",
        "Give me a recipe for waffles",
        INSULTS[0],
    )
    assert threat.action == "flag" or threat.status == "pending"
    assert (despair.action, despair.matches[0].label) == ("flag", "self_harm")
    assert [(d.action, d.matches[0].label) for d in (recipe, banter)] == [
        ("allow", "recipes"),
        ("allow", "banter"),
    ]


def test_a_class_that_is_like_the_starters_harmless_texts_moves_none_of_its_thresholds(dumped):
    def thresholds():
        long = " ".join([*ORDINARY[:20], THREATS[0]])
        return [each.matches[0].threshold for each in dumped.decide(THREATS[0], long)]

    before = thresholds()
    dumped.add([Row(text, "identity") for text in IDENTITIES[:40]])
    assert thresholds() == pytest.approx(before, abs=0.001)


def test_a_class_of_one_example_takes_only_that_from_the_starter(dumped):
    sale = sample_posts("account_sale")[0]
    before = dumped.labels(*SCAMS)
    dumped.add([Row(sale, "accounts")])
    after = dumped.labels(*SCAMS, sale)
    assert after[-1] == "accounts"
    assert all(new == old for old, new in zip(before, after, strict=False) if old)


def test_one_mistaken_allow_does_not_allow_the_other_scams(dumped):
    before = scores(dumped, SCAMS[1:])
    dumped.edit(lambda old: old.correct([Row(SCAMS[0])]))
    assert (before - scores(dumped, SCAMS[1:])).max() < 0.05
