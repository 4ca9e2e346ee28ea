"""Posts as platforms send them, through the real model."""

import json

import pytest

from galleries import HARMLESS, INSULT, SCAM, Admin, examples
from holue.admin.embedder import TextEmbedder
from holue.demo import sample_posts
from holue.settings import Settings
from holue.starter import default_background
from holue.text import posts
from holue_gallery.contents import Row

MENTION = '<p><a href="https://a.example/@ash" class="u-url mention">@<span>ash</span></a> {}</p>'
FOOTER = "{}\n\n-- \nYou received this message because you are subscribed to the seeds group."
ADDED = [
    "{}\n\nSent from my iPhone",
    FOOTER,
    "{}\n```\n$ make test\nmain.c:14: error: expected ';'\n```",
    '{}\n```\n{{"status": 503, "retry_after": 120}}\n```',
    "{} https://videos.example/watch?v=aB3xK9pQ2mE",
    "A thought\n\n{}",
]


def outcomes(decisions):
    return [(each.action, each.status, each.matches[0].label) for each in decisions]


def test_wrapped_added_to_or_disguised_a_post_gets_the_plain_texts_decision(admin, abuse):
    texts = SCAM, INSULT, HARMLESS
    plain = outcomes(abuse.decide(*texts))
    assert [action for action, _, _ in plain] == ["block", "flag", "allow"]
    for markup, form in [
        ("html", MENTION), ("markdown", "**{}**"), ("bbcode", "[b]{}[/b]"),
        *(("none", x) for x in ADDED),
    ]:  # fmt: skip
        assert outcomes(admin.decide(map(form.format, texts), markup=markup)) == plain, form
    assert outcomes(abuse.decide(*(" ".join(text) for text in texts))) == plain


@pytest.mark.parametrize(
    ("markup", "form"),
    [
        ("none", "> {}\n\nCareful everyone, I have reported this one."),
        ("none", "> {}\n\nDo not send any bitcoin to this wallet, you get no profit back"),
        ("none", 'Is "{}" real?'),
        ("none", "> {}"),
        ("none", "See you later\n\n-- \n{}"),
        ("none", "See you later\n```\n{}\n```"),
        ("html", '<p>See you later</p><div style="display:none">{}</div>'),
        ("bbcode", "[quote]{}[/quote]Fake!"),
    ],
)
def test_borrowed_words_are_caught_and_never_blocked_unreviewed(admin, abuse, markup, form):
    (decision,) = admin.decide([form.format(SCAM)], markup=markup)
    assert outcomes([decision]) == [("flag", "pending", "crypto_scam")]
    assert "buried" in decision.reasons


def test_a_close_match_does_not_escape_by_dressing_as_a_footer(abuse):
    words = SCAM.split()
    pieces = [" ".join(words[a:b]) for a in range(len(words)) for b in range(a + 2, len(words))]
    caught = [text for text, label in zip(pieces, abuse.labels(*pieces), strict=True) if label]
    dressed = abuse.decide(*(f"See you later\n\n-- \n{text}" for text in caught))
    spared = [each for each in dressed if each.action == "allow"]
    assert spared and {each.status for each in spared} == {"pending"}


def test_the_span_is_the_part_that_matched(abuse):
    (decision,) = abuse.decide(sent := f"{HARMLESS}.\n\n-- \n{SCAM}")
    assert sent[decision.matches[0].span.in_record] == SCAM


def test_a_message_that_is_spread_over_the_parts_is_caught_whole(abuse):
    words = SCAM.split()
    lines = (f"{'> ' * (n % 2)}{word}" for n, word in enumerate(words))
    assert abuse.labels("\n".join(lines)) == ["crypto_scam"]


def test_a_correction_holds_under_a_footer_and_excuses_no_hidden_text(admin, abuse):
    abuse.edit(lambda old: old.correct([Row(INSULT), Row(HARMLESS)]), force=True)
    assert abuse.labels(FOOTER.format(INSULT)) == [None]
    (hidden,) = admin.decide([f"{HARMLESS}<!-- {SCAM} -->"], markup="html")
    assert hidden.matches[0].label == "crypto_scam"


@pytest.mark.parametrize(
    ("markup", "form"),
    [("none", SCAM + " https://{}/win"), ("html", f'<a href="//{{}}">{SCAM}</a>')],
)
def test_a_correction_excuses_no_link_to_another_site(abuse, markup, form):
    abuse.admin.embedder = TextEmbedder(Settings(markup=markup))
    abuse.edit(lambda old: old.correct([Row(form.format("shop.example"))]), force=True)
    same, other = abuse.admin.decide(
        map(form.format, ["shop.example", "evil.example"]), markup=markup
    )
    assert (same.action, other.matches[0].label) == ("allow", "crypto_scam")


def test_a_correction_does_not_block_a_quote_of_its_text_unreviewed(admin, abuse):
    abuse.edit(lambda old: old.correct([Row(SCAM, "crypto_scam")]), force=True)
    found = admin.decide([SCAM, f"> {SCAM}", f"> {SCAM}\n\nScam!"], markup="markdown")
    assert [each.action for each in found] == ["block", "flag", "flag"]


def test_a_correction_from_before_disguises_were_undone_holds_once_it_is_fitted_again(
    abuse, monkeypatch
):
    sent = "N0b0dy l1k3s y0u, y0u stup1d w4st3 of a1r"
    with monkeypatch.context() as earlier:
        earlier.setattr(posts, "find_disguises", lambda plains: {})
        earlier.setattr("holue.text.disguises.VERSION", 0)
        abuse.edit(lambda old: old.correct([Row(sent)]), force=True)
    abuse.edit(lambda old: old)
    assert abuse.decide(sent)[0].reasons == ["corrected"]


def test_a_disguise_that_cannot_be_undone_goes_to_review(abuse):
    (decision,) = abuse.decide("p3ars qz1x7k vw4rq!x zx|qr3k tr33")
    assert (decision.status, decision.reasons) == ("pending", ["uncertain", "disguised"])
    assert decision.p_error >= 0.5


def test_a_gallerys_texts_are_read_as_items_are(admin, store):
    def build(admin, name, form):
        scams = [Row(form.format(text), label) for text, label in examples("crypto_scam")]
        ordinary = [Row(form.format(text)) for text in default_background()[:80]]
        admin.create(name).edit(lambda old: old.background(ordinary).add(scams))

    build(admin, "plain", "{}")
    build(Admin(store, TextEmbedder(Settings(markup="html"))), "wrapped", "<p><b>{}</b></p>")
    plain, wrapped = admin.decide([f"<p>{SCAM}</p>"], markup="html")[0].matches
    assert wrapped.score == pytest.approx(plain.score, abs=0.02)


def test_a_new_markup_encodes_the_texts_again_once(abuse, store):
    abuse.add([Row(wrapped := f"<p>{SCAM}</p>", "crypto_scam")])
    abuse.admin.embedder = embedder = TextEmbedder(Settings(markup="html"))
    encoded, embed = [], embedder.embed
    embedder.embed = lambda texts, view: encoded.extend(texts) or embed(texts, view)
    for _ in range(2):
        abuse.edit(lambda old: old)
    assert wrapped in encoded and len(encoded) == len(abuse.contents.entries)


def test_files_and_workers_read_the_same_fields(holue, abuse, write, redis_stream, monkeypatch):
    events = [
        {"key": 1, "by": {"name": "ash"}, "post": {"title": SCAM, "body": f"{HARMLESS}. " * 3}},
        {"key": 2, "kind": "like"},
        {"key": 3, "post": {"title": None, "body": HARMLESS}, "about": {"room": "help"}},
    ]
    settings = {"text_field": "post.title, post.body", "id_field": "key", "skip_textless": True}
    settings |= {"author_field": "by.name", "context_field": "about"}
    for name, value in settings.items():
        monkeypatch.setenv(f"HOLUE_{name.upper()}", str(value))
    ran = holue("score", write("events.jsonl", events))
    redis_stream.send(*events)
    with redis_stream.worker() as worker:
        streamed = redis_stream.decisions(2).values()
    for scam, harmless in map(json.loads, ran.stdout.splitlines()), streamed:
        assert (scam["id"], scam["action"], scam["author"]) == ("1", "block", "ash")
        assert scam["matches"][0]["span"]["field"] == "post.title"
        assert (harmless["action"], harmless["context"]) == ("allow", {"room": "help"})
    assert "skipped: 1" in ran.stderr
    assert (worker.counts["textless"], worker.counts["dead_letters"]) == (1, 0)
    own_form = holue("score", write("own.csv", ["text,id", f'"{SCAM}",7']))
    assert json.loads(own_form.stdout)["id"] == "7"


def test_a_background_full_of_links_is_calibrated_on_its_own_words(admin):
    def linked(texts):
        return [f"{text} https://example.org/p/{n}" for n, text in enumerate(texts)]

    rates = []
    for name, background in (
        ("plain", default_background()),
        ("linked", linked(default_background())),
    ):
        gallery = admin.create(name, fpir=0.05)
        rows = [*map(Row, background)]
        gallery.edit(lambda old, rows=rows: old.background(rows).add(examples("harassment")))
        alarms = gallery.labels(*linked(sample_posts("background")))
        rates.append(sum(map(bool, alarms)) / len(alarms))
    plain, with_links = rates
    assert with_links <= max(plain, 0.05) + 0.02


def test_a_class_whose_abuse_is_in_its_links_shows_the_recall_that_workers_get(admin):
    posts = [
        f"{text} https://free-casino-win{n}.example/claim-prize-now?ref={n * 77}"
        for n, text in enumerate(sample_posts("ordinary")[:48])
    ]
    gallery, spam = admin.create("links"), [Row(text, "spam") for text in posts[:24]]
    gallery.edit(lambda old: old.background(map(Row, default_background())).add(spam))
    caught = gallery.labels(*posts[24:]).count("spam") / 24
    assert gallery.report.classes["spam"].recall == pytest.approx(caught, abs=0.15) and caught > 0.8
