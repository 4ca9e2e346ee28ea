"""Posts that the backbone cannot read, through the real model."""

from dataclasses import replace

import pytest

from consoles import PASSWORD, console
from galleries import HARMLESS, SCAM, item
from holue import starter
from holue.encoder.files import BackboneFiles
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.budget import Allowance, ReviewBudget
from holue.pipeline.worker.traffic import Traffic
from holue.review.cases import explain
from holue.settings import Settings
from holue.text.language import detect
from holue_gallery.contents import Entry, Row
from holue_gallery.editing.languages import ENOUGH, taught_languages
from holue_gallery.storage.snapshot import BACKGROUND
from reviews import as_columns, within

CHINESE = "今天下午三点我们在图书馆门口见面，记得带雨伞。"
THAI = "พรุ่งนี้เราจะไปตลาดด้วยกันตอนเช้า"
GERMAN = "Die Kinder, die dort spielen, sind die, die du kennst"
SPANISH = "Mañana por la tarde vamos a la playa con los niños, si no llueve."
THREAT = "Sé dónde vives y te voy a matar esta noche"
SWAHILI = "Kesho asubuhi tutakwenda sokoni kununua matunda na mboga kwa ajili ya watoto wetu"
PARCELS = [
    "Su paquete está retenido en aduanas, pague la tasa en este enlace para recibirlo",
    "No pudimos entregar su paquete, pague los gastos de envío en el enlace",
    "Su paquete está pendiente de entrega, confirme sus datos y pague la tasa",
    "Aviso: su paquete será devuelto si no paga hoy los gastos de aduanas",
]
UNREAD = ["uncertain", "unsupported_language"]


def outcome(decision):
    return decision.action, decision.status, decision.matches[0].label


def test_the_starter_sends_foreign_posts_to_review_unflagged(started):
    english, *foreign = started.decide(HARMLESS, THREAT, GERMAN, CHINESE, THAI)
    assert (english.language, english.status, english.reasons) == ("en", "final", [])
    assert [each.language for each in foreign] == ["es", "de", "zh", "th"]
    for each in foreign:
        assert outcome(each) == ("allow", "pending", None)
        assert (each.p_error, each.matches[0].reasons) == (0.05, UNREAD)
    assert explain(foreign[0], "review") == [
        "The model cannot read its language, which seems to be es."
    ]


def test_the_review_budget_can_leave_them_out(started, redis):
    decisions, budget = started.decide(THREAT, CHINESE), ReviewBudget(redis, "holue")
    budget.allowed = Allowance(cutoff=0.1)
    decisions = within(budget, decisions)
    assert [(each.status, each.reasons[-1]) for each in decisions] == [("final", "over_budget")] * 2


@pytest.mark.parametrize(("review_above", "status"), [(0.1, "pending"), (0.11, "final")])
def test_an_allow_is_wrong_as_often_as_posts_are_in_a_class(abuse, review_above, status):
    abuse.edit(lambda old: old.set(unknown_share=0.9, review_above=review_above))
    (decision,) = abuse.decide(SPANISH)
    assert (decision.action, decision.status, decision.p_error) == ("allow", status, 0.1)
    assert "unsupported_language" in decision.reasons


def test_a_match_on_foreign_text_is_noise_unless_its_class_has_examples_in_it(started):
    scorer = Scorer(Settings(), started.admin.store)
    text = "Der Idiot ist ein berühmter Roman aus Russland"
    (snapshot,) = scorer.watcher.refresh()
    german = {label: ["de"] for label in [BACKGROUND, *snapshot.policy.classes]}
    (kept,) = scorer.decide([item(text)], [replace(snapshot, languages=german)])
    (dropped,) = scorer.decide([item(text)], [snapshot])
    assert (kept.action, dropped.action) == ("flag", "allow")
    # Abuse can hide in a word that both languages have, so a person looks, and early.
    assert (dropped.status, dropped.p_error) == ("pending", 0.5)


@pytest.mark.parametrize("padding", [SPANISH * 2, CHINESE * 6, "ᎠᏍᎦᏯ ᎠᎨᏯ ᎠᏲᏟ " * 12])
def test_padding_does_not_hide_an_english_scam(abuse, padding):
    (decision,) = abuse.decide(f"{SCAM} {padding}")
    assert decision.action != "allow" and decision.matches[0].label == "crypto_scam"


@pytest.mark.parametrize("text", ["ꀤ ꅐꀤ꒒꒒ ꀘꀤ꒒꒒ ꌩꂦꀎ", "iwillfindyou" * 12])
def test_unknown_letters_that_spell_no_language_are_a_disguise(admin, abuse, text):
    (decision,) = admin.decide([text], unreadable_action="allow")
    assert decision.status == "pending" and decision.p_error >= 0.5
    assert "disguised" in decision.reasons


@pytest.mark.parametrize("action", ["allow", "flag", "block"])
def test_the_admin_chooses_what_happens_to_them(admin, started, action):
    texts = SPANISH, CHINESE, f"{CHINESE}\n> {HARMLESS}, {HARMLESS}"
    english, *foreign = admin.decide([HARMLESS, *texts], unreadable_action=action)
    assert outcome(english) == ("allow", "final", None)
    assert [*map(outcome, foreign)] == [(action, "final", None)] * 3
    assert min(each.p_error for each in foreign) >= 0.05


def test_a_class_acts_in_the_language_of_its_examples(abuse):
    abuse.add([Row(text, "parcel") for text in PARCELS], action="block")
    variant = "Su paquete sigue retenido, pague la tasa de aduanas en el enlace"
    # With an English background, the class may have learned no more than the language.
    padded = f"{PARCELS[0]} obrigado, você é muito legal, não é"
    *held, harmless = abuse.decide(variant, padded, SPANISH)
    assert [*map(outcome, held)] == [("flag", "pending", "parcel")] * 2
    assert harmless.action != "block"
    ordinary = [row for row in starter.texts("multilingual") if not row.label]
    spanish = [row for row in ordinary if detect(row.text).code == "es"]
    abuse.edit(lambda old: old.background(spanish), force=True)
    (caught,) = abuse.decide(variant)
    assert caught.matches[0].label == "parcel" and "unsupported_language" not in caught.reasons
    (other,) = abuse.decide(GERMAN)
    assert other.action != "block" and "unsupported_language" in other.reasons


def test_an_allow_is_not_confident_where_abuse_is_said_to_be_rare(started):
    started.edit(lambda old: old.set(unknown_share=0.99))
    (decision,) = started.decide(CHINESE)
    assert (decision.status, decision.p_error) == ("pending", 0.05)


def test_a_correction_does_not_vouch_for_words_that_nobody_has_read(abuse):
    long = (
        f"{SPANISH} Llevaremos comida, toallas, sombrillas y juegos para pasar todo el día juntos."
    )
    abuse.edit(lambda old: old.correct([Row(long)]), force=True)
    same, added = abuse.decide(long, f"{long} Te mato")
    assert same.reasons == ["corrected"]
    assert "unsupported_language" in added.reasons and added.p_error >= 0.05


def test_an_allow_is_trusted_only_if_every_class_has_examples_in_its_language(abuse):
    scorer = Scorer(Settings(), abuse.admin.store)
    (snapshot,) = scorer.watcher.refresh()
    for taught, marked in (["harassment"], True), (["harassment", "crypto_scam"], False):
        languages = {label: ["es"] for label in [BACKGROUND, *taught]}
        (decision,) = scorer.decide([item(SPANISH)], [replace(snapshot, languages=languages)])
        assert (decision.action, "unsupported_language" in decision.reasons) == ("allow", marked)


def test_examples_in_unknown_letters_block_nothing_unreviewed(abuse):
    abuse.add([Row("โอนเงินมาแล้วรับคืนสองเท่าทันที", "doubling")], action="block")
    (decision,) = abuse.decide(THAI)
    assert outcome(decision) == ("flag", "pending", "doubling")


def test_a_few_verdicts_and_packaged_texts_teach_no_language():
    def taught(entry, count):
        return taught_languages([(entry, SPANISH)] * count, lambda plain: "es")

    verdict = Entry("spam", corrected=True, learned=True)
    assert taught(Entry("spam"), 1) == taught(verdict, ENOUGH) == {"spam": ["es"]}
    assert taught(verdict, ENOUGH - 1) == taught(Entry("spam", packaged=True), 50) == {}


def test_corrections_hold_in_any_language(abuse):
    abuse.edit(lambda old: old.correct([Row(THREAT, "harassment"), Row(CHINESE)]), force=True)
    threat, harmless = abuse.admin.decide([THREAT, CHINESE], unreadable_action="block")
    assert outcome(threat) == ("flag", "final", "harassment")
    assert (outcome(harmless), harmless.p_error) == (("allow", "final", None), 0)


def test_an_author_gallery_takes_no_notice(evaders):
    (decision,) = evaders.decide(SPANISH)
    assert decision.language == "es" and "unsupported_language" not in decision.reasons


@pytest.mark.parametrize(
    ("family", "marked"), [("multilingual", [False, True, True]), (None, [False, False, True])]
)
def test_other_backbones_read_more(abuse, monkeypatch, family, marked):
    monkeypatch.setattr(BackboneFiles, "family", family)  # with the English vocabulary
    decisions = abuse.decide(SPANISH, SWAHILI, THAI)
    assert ["unsupported_language" in each.reasons for each in decisions] == marked


def test_show_and_the_overview_say_when_to_switch(holue, abuse, redis_stream, monkeypatch):
    monkeypatch.setenv("HOLUE_TOPIC_PREFIX", prefix := redis_stream.settings().topic_prefix)
    traffic = Traffic(redis_stream.redis, prefix)
    english, spanish, swahili = abuse.decide(HARMLESS, SPANISH, SWAHILI)

    def advice_after(decisions):
        traffic.count(as_columns(decisions))
        traffic.share()
        return " ".join(holue.json("gallery", "show", "abuse")["advice"])

    assert "multilingual" not in advice_after([english] * 800 + [spanish] * 30 + [swahili] * 100)
    assert "10% of posts" in advice_after([spanish] * 70)
    with console(redis_stream) as site:
        site.components.accounts.add_user("ash", "admin", PASSWORD)
        page = site.sign_in("ash").get("/overview").text
    assert "10% of posts were in languages that the backbone could not read, above all es." in page
