import random
import sys
import unicodedata

import pytest

from holue.text.lookalikes import twins
from holue.text.normalise import locate, normalise

PLAIN = "claim your free prize"


def shifted(first):
    return "".join(c if c == " " else chr(first + ord(c) - ord("a")) for c in PLAIN)


@pytest.mark.parametrize(
    "disguised",
    [
        pytest.param(shifted(0xFF41), id="full width"),
        pytest.param(shifted(0x1D41A), id="mathematical bold"),
        pytest.param(shifted(0x24D0), id="circled"),
        pytest.param(shifted(0x249C), id="parenthesised"),
        pytest.param(shifted(0x1F150), id="negative circled"),
        pytest.param(shifted(0x1F170), id="negative squared"),
        pytest.param(shifted(0x1F1E6), id="regional indicators"),
        pytest.param("ᴄʟᴀɪᴍ ʏᴏᴜʀ ꜰʀᴇᴇ ᴘʀɪᴢᴇ", id="small capitals"),
        pytest.param("ᶜˡᵃⁱᵐ ʸᵒᵘʳ ᶠʳᵉᵉ ᵖʳⁱᶻᵉ", id="superscript"),
        pytest.param("ƈƚaɨɱ ƴoʉɽ ƒree ƥriȥe", id="hooks and strokes"),
        pytest.param("\u200d".join(PLAIN), id="joiners"),
        pytest.param("cl\u00adaim yo\u2060ur fr\ufe0fee pri\U000e0041ze\x00", id="invisible"),
        pytest.param("claim\u2800your\u3164free\u00a0\u2003prize", id="blanks"),
        pytest.param("\u0336".join(PLAIN) + "\u0336", id="struck through"),
        pytest.param("\u0301".join(PLAIN) + "\u0301", id="an accent on every letter"),
        pytest.param("c\u0321\u0308laim yo\u0489ur fr\u0e49ee p\u20ddrize", id="stray marks"),
        pytest.param(PLAIN + "\u0301\u0316" * 200_000, id="a pile of marks"),
        pytest.param("сlаim уоur frее рrizе", id="cyrillic"),
        pytest.param("clαιм yοur frεε ρrιze", id="greek and near twins"),
        pytest.param("claim yօսr free priꮓe", id="armenian and cherokee"),
        pytest.param("clɑim y०ur free prize", id="phonetic letter and foreign digit"),
        pytest.param("claim \u202eeerf ruoy\u202c prize", id="right-to-left override"),
        pytest.param("claim your fr\ud800ee prize", id="lone surrogate"),
    ],
)
def test_a_disguise_gives_the_plain_text(disguised):
    assert normalise(disguised).lower() == PLAIN


def test_every_twin_letter_is_undone_in_a_latin_word():
    letters = [c for c in twins() if c.isalpha() and unicodedata.is_normalized("NFKD", c)]
    assert len(letters) > 200
    assert [c for c in letters if not normalise(f"big{c}win").isascii()] == []


def test_every_format_character_is_dropped():
    hidden = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c) == "Cf"]
    assert {normalise(f"fr{c}ee") for c in hidden} == {"free"}


def test_a_whole_word_of_twins_is_latin_only_among_latin_words():
    assert normalise("get a free сору now") == "get a free copy now"
    assert normalise("не выноси сор из избы, ok") == "не выноси сор из избы, ok"


def test_latin_twins_in_a_russian_word_become_cyrillic():
    assert normalise("вы выигpaли пpиз") == "вы выиграли приз"


@pytest.mark.parametrize(
    "text",
    [
        "Привет, мой новый iPhone уже у меня. Ёлка и за́мок",
        "he said нет to me",
        "नमस्ते दुनिया, क्\u200dष और हिन्दी",
        "من می\u200cخواهم کتاب\u200cها را بخوانم",
        "مَرْحَبًا بِكُمْ",
        "שָׁלוֹם עולם",
        "Καλημέρα κόσμε",
        "Tiếng Việt rất đẹp, được không",
        "Işık ılık, çay güzel",
        "Zażółć gęślą jaźń, smørrebrød, Straße, été",
        "今日はいい天気ですね。コーヒー",
        "안녕하세요 ที่นี่",
        "win £1,000 or €50 🇫🇷",
    ],
)
def test_real_text_stays_intact(text):
    assert normalise(text) == unicodedata.normalize("NFC", text)


def test_a_word_is_parted_from_what_is_glued_to_it():
    assert normalise("glad😊 😊so ★free★ prizeꙮ") == "glad 😊 😊 so ★ free ★ prize ꙮ"


def test_locate_gives_offsets_in_the_original():
    text = "  hello\u200b😊 \u200b\n\nｗｉｎ  ca\u200dsh bye"
    start = normalise(text).index("win cash")
    first, last = locate(text, start, start + len("win cash"))
    assert text[first:last] == "ｗｉｎ  ca\u200dsh"


def test_any_string_becomes_clean_unicode():
    rng = random.Random(0)
    for _ in range(500):
        limits = rng.choices([0x80, 0x600, 0x3000, 0x1FFFF], k=20)
        result = normalise("".join(chr(rng.randrange(limit)) for limit in limits))
        assert result.encode().decode() == " ".join(result.split())


def test_no_character_gets_a_pile_of_marks_past_the_limit_by_decomposing():
    """Sorting a long pile would take quadratic time."""
    letters = (chr(code) for code in range(sys.maxunicode) if unicodedata.decomposition(chr(code)))
    marks = [
        c for c in letters if all(map(unicodedata.combining, unicodedata.normalize("NFKD", c)))
    ]
    assert "\uff9e" in marks
    for mark in marks:
        assert len(normalise("\u3042" + mark * 500)) < 20
