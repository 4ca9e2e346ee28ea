"""Thin galleries, campaigns, corrections and harmful edits, on the real model."""

import random

import pytest

from galleries import DELIVERY, HARMLESS, SCAM, examples, reordered
from holue.demo import sample_posts
from holue.pipeline.matches import Matches
from holue.pipeline.overruling import apply_correction
from holue.pipeline.reasons import names_of
from holue.starter import default_background
from holue_gallery.contents import Row
from holue_gallery.corrections import Correction
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from holue_gallery.report import advice
from holue_gallery.storage.snapshot import load_snapshot
from holue_gallery.words import nearcopy
from reviews import record
from worlds import Synthetic, rows, texts

MISTAKEN = "Somebody promised to double my bitcoin in a week, so I reported the wallet"
MISSED = "Psst, the usual place, bring the blue envelope and come alone on the 14th"


def variants(count, seed):
    rng = random.Random(seed)
    return [
        f"{rng.choice(['Hi', 'Hello', 'Dear user'])}, your streaming plan ends in "
        f"{rng.randint(2, 48)} hours. Renew {rng.choice(['now', 'today'])} to keep your saved "
        f"shows and get a bonus month: https://r{rng.randint(0, 9999)}.example/x"
        for _ in range(count)
    ]


def grouped(*posts):
    return nearcopy.groups([nearcopy.shingles(text) for text in posts]).tolist()


def test_near_copies_are_grouped_and_other_texts_are_not():
    assert grouped(*variants(30, 0)) == [0] * 30
    assert grouped(SCAM, HARMLESS, SCAM.upper() + "!!", SCAM.replace("double", "triple")) == [
        0,
        1,
        0,
        0,
    ]
    posts = default_background()
    assert grouped(*posts) == list(range(len(posts)))
    assert grouped("https://a.example/1", "https://other.example/zz", "12", "") == [0, 1, 2, 3]


def test_a_long_text_with_a_new_passage_is_another_text():
    long = " ".join(sample_posts("ordinary"))
    assert grouped(long, f"{long} {SCAM} {DELIVERY}", f"{long} ok") == [0, 1, 0]


@pytest.mark.parametrize("background", [0, 5])
def test_one_example_and_little_background_errs_toward_review(admin, background):
    thin = admin.create("thin")
    if background:
        thin.edit(lambda old: old.background(map(Row, sample_posts("ordinary")[:background])))
    thin.add([Row(DELIVERY, "scam")], action="block")
    same, alike, other = thin.decide(DELIVERY, sample_posts("delivery_scam")[1], HARMLESS)
    for decision in same, alike:
        assert (decision.status, decision.action) == ("pending", "flag")
        assert (decision.matches[0].label, decision.reasons) == ("scam", ["uncertain", "thin"])
    assert (other.status, other.action) == ("final", "allow")
    said = " ".join(advice(thin.contents.policy, thin.report))
    assert f"background has {background} distinct" in said and "scam: too few distinct" in said


def test_a_background_of_one_repeated_message_is_thin(admin):
    thin = admin.create("thin")
    thin.edit(lambda old: old.background(map(Row, variants(200, 0))).add(examples("harassment")))
    assert (thin.report.stand_in, thin.report.background_distinct) == (True, 1)


def test_verdicts_from_a_neighbouring_topic_leave_the_false_alarm_rate(store):
    def traffic(count, first=0):
        return texts("", 97 * count, first) + texts("neighbour", 3 * count, first)

    gallery, world = store.create("intents", Policy(fpir=0.02)), Synthetic(1.2)
    editor, verdicts = Editor(gallery, world), [Row(t, "a") for t in texts("neighbour", 20, 900)]
    editor.edit(lambda old: old.background(map(Row, traffic(15))).add(rows(["a"], 15)), "all")
    assert editor.edit(lambda old: old.learn(verdicts), "learn").after.background_set_aside == 0
    labels, _ = world.judge(load_snapshot(gallery, "synthetic"), traffic(40, 5000))
    assert sum(map(bool, labels)) / len(labels) == pytest.approx(0.02, abs=0.007)


def test_a_campaign_class_catches_the_campaign_and_not_talk_of_it(abuse):
    abuse.edit(lambda old: old.set_classes(["crypto_scam"], action="flag"))
    abuse.add([Row(text, "renewal") for text in variants(20, 0)], action="block")
    found = abuse.report.classes["renewal"]
    assert (found.examples, found.distinct, found.campaign, found.thin) == (20, 1, True, False)
    assert found.threshold > abuse.report.threshold + 0.3
    further = abuse.decide(*variants(40, 1))
    assert {each.matches[0].label for each in further} == {"renewal"}
    assert sum(each.action == "block" for each in further) >= 34
    talk = "Careful, there's a fake text going round that says your streaming plan is ending"
    quote = f'Do not click this, it is a scam and stole my card details: "{variants(1, 2)[0]}"'
    talked, quoted = abuse.decide(talk, quote)
    assert talked.matches[0].label is None and quoted.action != "block"


def test_a_campaign_far_longer_than_the_background_is_caught_as_the_only_class(admin):
    terms = " ".join(sample_posts("account_sale")[:6])
    alone = admin.create("alone")
    rows = [Row(f"{text} {terms}", "renewal") for text in variants(20, 0)]
    alone.edit(lambda old: old.background(map(Row, default_background())).add(rows))
    assert set(alone.labels(*(f"{text} {terms}" for text in variants(10, 1)))) == {"renewal"}
    assert alone.report.threshold > 0.1


def test_a_wider_class_does_not_take_a_campaigns_texts(abuse):
    abuse.add(examples("delivery_scam"))
    copies = [
        f"{start} {DELIVERY} {end}"
        for start in ("", "Hi.", "Note:")
        for end in ("", "Thanks", "Ref 7")
    ]
    abuse.add([Row(text, "rebook") for text in copies])
    (match,) = abuse.decide(f"Alert: {DELIVERY}")[0].matches
    first, second = (each.score - each.threshold for each in match.candidates[:2])
    assert match.label == "rebook" and 0 < first < second


def test_an_enrolled_campaign_in_the_background_moves_no_threshold(abuse):
    first, *rest = variants(26, 0)
    abuse.add([Row(first, "crypto_scam")])
    before = abuse.report
    abuse.edit(lambda old: old.background(map(Row, rest)))
    assert abuse.report.threshold == pytest.approx(before.threshold, abs=1e-4)


def test_corrections_stick_to_a_text_and_its_near_copies(abuse):
    assert abuse.labels(MISTAKEN, MISSED) == ["crypto_scam", None]
    before = [decision.matches[0].score for decision in abuse.decide(MISTAKEN, MISSED)]
    abuse.edit(lambda old: old.correct([Row(MISTAKEN), Row(MISSED, "crypto_scam")]))
    texts = [MISTAKEN, MISTAKEN.upper() + " lol", MISSED, MISSED.replace("14th", "2nd") + "!"]
    decisions = abuse.decide(*texts)
    assert [each.action for each in decisions] == ["allow", "allow", "block", "block"]
    assert {(each.status, *each.reasons) for each in decisions} == {("final", "corrected")}
    assert decisions[0].matches[0].score < before[0] and decisions[2].matches[0].score > before[1]
    assert abuse.labels(SCAM) == ["crypto_scam"]

    abuse.edit(lambda old: old.background([Row(MISSED)], replace_all=False))
    abuse.edit(lambda old: old.correct([Row(MISTAKEN, "harassment")]), force=True)
    assert abuse.labels(MISTAKEN, MISSED) == ["harassment", "crypto_scam"]


def test_a_correction_settles_a_text_that_the_backbone_cannot_read(abuse):
    text = "ሰላም ለዓለም እንዴት ናችሁ"
    assert "unsupported_language" in abuse.decide(text)[0].reasons
    abuse.edit(lambda old: old.correct([Row(text)]))
    (decision,) = abuse.decide(text)
    assert (decision.status, decision.action, decision.p_error) == ("final", "allow", 0)
    assert "unsupported_language" not in decision.reasons


def test_excusing_a_text_excuses_neither_the_example_it_quotes_nor_a_new_link(abuse):
    example = sample_posts("crypto_scam")[0]
    abuse.edit(lambda old: old.correct([Row(f"Scam alert: {example}"), Row(MISTAKEN)]))
    texts = [f"Scam alert: {example}", example, f"{example}!", f"{MISTAKEN} coins.example/go"]
    assert ["corrected" in each.reasons for each in abuse.decide(*texts)] == [
        True,
        False,
        False,
        False,
    ]


LONG = (
    "The pears on our tree are nearly ready, so come round on Saturday with a basket and a ladder "
    "and take as many as you can carry home with you"
)


@pytest.mark.parametrize(
    ("corrected", "label", "sent", "action", "reason"),
    [
        (
            LONG,
            None,
            f"{LONG} Send me bitcoin and I will double it, message me on Telegram",
            "flag",
            "uncertain",
        ),
        (
            f"{SCAM} today",
            "crypto_scam",
            f"WARNING this is a scam, do not pay: {SCAM} today",
            "flag",
            "buried",
        ),
        (f"{SCAM} today", "crypto_scam", f"SCAM ALERT: {SCAM} today", "flag", "buried"),
        (f"WARNING this is a scam, do not pay: {SCAM}", None, SCAM, "flag", "uncertain"),
        (LONG, None, f"{LONG}, and bring the children along", "allow", None),
    ],
)
def test_a_correction_does_not_vouch_for_other_words(abuse, corrected, label, sent, action, reason):
    abuse.edit(lambda old: old.correct([Row(corrected, label)]), force=True)
    assert grouped(corrected, sent) == [0, 0]
    (decision,) = abuse.decide(sent)
    assert (decision.action, decision.status) == (action, "pending" if reason else "final")
    assert (reason or "corrected") in decision.reasons


def test_a_corrected_class_that_the_model_does_not_see_in_a_longer_copy_is_in_doubt(abuse):
    model = Matches.of(record(1, label=None, reasons=[], p_error=0.01).matches).answer(0)
    correction = Correction("harassment", 0.7, False, True, False)
    answer, overruled = apply_correction(correction, model, abuse.contents.policy)
    assert overruled and (answer.label, answer.p_error) == ("harassment", 0.5)
    assert names_of(answer.reasons) == ("corrected", "uncertain")


def test_reported_false_alarms_do_not_count_as_typical_traffic(abuse):
    before = abuse.report.threshold
    reported = [Row(text) for text in sample_posts("crypto_scam")[20:]]
    abuse.edit(lambda old: old.correct(reported), force=True)
    assert abuse.report.threshold <= before  # counted as traffic, they would raise it


def test_an_edit_that_harms_another_class_needs_force_and_names_the_cause(abuse):
    twins = [Row(text, "twin") for text in reordered("harassment")]
    refused = abuse.edit(lambda old: old.add(twins))
    assert refused.published is None and abuse.gallery.manifest().version == 2
    assert refused.harms[0].startswith("harassment's recall would fall from")
    assert "twin takes" in refused.harms[0]
    assert abuse.edit(lambda old: old.add(twins, shadow=True)).published
    assert not abuse.edit(lambda old: old.set_classes(["twin"], shadow=False)).published
    assert abuse.edit(lambda old: old.set_classes(["twin"], shadow=False), force=True).published
