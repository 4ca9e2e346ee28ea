"""A post can be in several of the starter's classes, and swearing is allowed at first."""

import pytest

from galleries import HARMLESS, INSULT, examples
from holue.demo import sample_posts
from holue.starter import default_background
from holue_gallery.contents import Row
from holue_gallery.describing import describe
from holue_gallery.editing.editor import Editor
from holue_gallery.fit.config import FitConfig
from holue_gallery.storage.snapshot import load_snapshot

BOTH = "You are a worthless stupid idiot and I am going to kill you"
CHEER, SWEARING_INSULT = "fuck yes, we finally won the cup", "you are a stupid fucking moron"
SALE = "selling xanax and oxy, no prescription needed, discreet shipping, dm me for the menu"


def match(gallery, text):
    return gallery.admin.decide([text])[0].matches[0]


@pytest.mark.parametrize("blocks, other", [("threat", "harassment"), ("harassment", "threat")])
def test_the_most_severe_of_a_posts_classes_decides(started, blocks, other):
    started.edit(lambda old: old.set_classes([blocks], action="block"))
    (decision,) = started.admin.decide([BOTH])
    assert (decision.status, decision.action) == ("final", "block")
    assert decision.matches[0].classes == [blocks, other]


def test_a_class_that_is_allowed_does_not_excuse_another(started):
    started.edit(lambda old: old.set_classes(["harassment"], action="allow"))
    assert [match(started, text).action for text in (INSULT, BOTH)] == ["allow", "flag"]


def test_swearing_is_scored_and_allowed_and_hides_no_abuse(started):
    cheer, insult, plain = started.admin.decide([CHEER, SWEARING_INSULT, HARMLESS])
    assert (cheer.action, cheer.matches[0].label) == ("allow", None)
    assert cheer.matches[0].also == ["profanity"]
    assert (insult.action, insult.matches[0].classes) == ("flag", ["harassment", "profanity"])
    assert plain.matches[0].also is None
    assert plain.matches[0].profanity < 0.1 < 0.9 < cheer.matches[0].profanity
    shown = {each["name"]: each["action"] for each in describe(started.gallery)["classes"]}
    assert (shown["profanity"], shown["illicit"]) == ("allow", "flag")


def test_an_admin_can_have_swearing_flagged(started):
    started.edit(lambda old: old.set_classes(["profanity"], action="flag"))
    assert started.labels(CHEER, HARMLESS) == ["profanity", None]
    assert match(started, CHEER).action == "flag"


def test_a_correction_to_profanity_allows_the_post(started):
    started.edit(lambda old: old.correct([Row(SWEARING_INSULT, "profanity")]))
    found = match(started, SWEARING_INSULT)
    assert (found.classes, found.action, found.reasons) == (["profanity"], "allow", ["corrected"])


def test_a_sale_of_drugs_is_illicit_and_talk_of_them_is_not(started):
    assert "illicit" in match(started, SALE).classes
    assert started.labels("my doctor stopped my xanax prescription last spring") == [None]


def test_a_class_that_is_always_reviewed_is_so_beside_one_that_blocks(started):
    started.edit(
        lambda old: old.set_classes(["harassment"], action="block").set_classes(
            ["threat"], always_review=True
        )
    )
    (decision,) = started.admin.decide([BOTH])
    assert (decision.status, decision.reasons) == ("pending", ["always_review"])


def test_a_starter_class_does_not_take_posts_from_a_more_severe_class_of_the_admins(started):
    started.edit(lambda old: old.background(map(Row, default_background())))
    started.add(examples("delivery_scam")[:10], action="block")
    found = [match(started, text) for text in sample_posts("delivery_scam")[10:]]
    accepted = [
        each
        for each in found
        if any(c.label == "delivery_scam" and c.score >= c.threshold for c in each.candidates)
    ]
    assert len(accepted) > 10 and {each.label for each in accepted} == {"delivery_scam"}


def test_swearing_is_found_in_a_reply_under_a_quote(started):
    found = match(started, f"> I think they should all be sent home\n\n{CHEER}")
    assert found.profanity > 0.9 and "profanity" in found.also


def test_a_large_starter_takes_quick_edits_beside_profanity(started):
    config = FitConfig()
    small = config.quick.model_copy(update={"min_texts": 100})
    editor = Editor(
        started.gallery, started.admin.embedder, config.model_copy(update={"quick": small})
    )
    editor.edit(
        lambda old: old.background(map(Row, default_background())).correct(
            [Row(SWEARING_INSULT, "profanity")]
        ),
        "whole",
    )
    recipes = [
        f"{dish}: whisk two eggs with {dish}, then bake it" for dish in ("flour", "leeks", "rice")
    ]
    editor.add([Row(text, "recipes") for text in recipes], {}, "a class", force=True)
    editor.correct([Row(HARMLESS)], "a correction", force=True)
    refunds = [f"Claim your {x} refund now at refunds.example" for x in ("tax", "water bill")]
    editor.add([Row(text, "spam") for text in refunds], {}, "more", force=True)
    assert "added/2/model" in started.gallery.manifest().parts
    refund = match(started, refunds[0])
    named = [each.label for each in refund.candidates]
    assert refund.label == "spam" and len(named) == len(set(named))
    assert match(started, SWEARING_INSULT).label == "profanity"
    editor.edit(lambda old: old.set_classes(["profanity"], action="flag"), "forbid", force=True)
    editor.add([Row(CHEER, "profanity")], {}, "an example", force=True)
    assert match(started, CHEER).action == "flag"


def test_a_link_gives_spam_away_and_a_harmless_one_does_not(started):
    praise = "I really enjoyed reading your article, keep up the good work."
    texts = (
        praise,
        f"{praise} www.casinoslots88.net",
        "the docs cover this https://docs.python.org/3/",
    )
    assert started.labels(*texts) == [None, "spam", None]


def test_a_background_without_a_topic_does_not_make_a_doubtful_match_final(started):
    started.edit(lambda old: old.background(map(Row, sample_posts("background"))))
    started.edit(lambda old: old.set_classes(["illicit"], action="block"))
    sale, *listings = started.admin.decide(
        [SALE, "Selling my old bike, 50 pounds", "Selling my laptop, DM me"]
    )
    assert (sale.status, sale.action) == ("final", "block")
    assert all(each.status == "pending" or each.action == "allow" for each in listings)


def test_the_network_serves_whatever_the_background(started):
    started.edit(lambda old: old.background(map(Row, sample_posts("background"))))
    snapshot = load_snapshot(started.gallery, started.admin.embedder.fingerprint)
    assert snapshot.live.model.matcher.stacker.evidence["starter"].network is not None
