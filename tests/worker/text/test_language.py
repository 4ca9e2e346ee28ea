import pytest
from hypothesis import given
from hypothesis import strategies as st

from galleries import item
from holue.text.language import detect, languages_of
from holue.text.normalise import normalise
from holue.text.posts import read_posts

SPANISH = "Mañana por la tarde vamos a la playa con los niños, si no llueve"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("en", "The pears on our tree are nearly ready"),
        ("es", SPANISH),
        ("de", "Die Kinder, die dort spielen, sind die meiner Schwester"),
        ("de", "ich bring dich um"),
        ("pt", "@user @user vc viu o jogo ontem? que vergonha https://t.example/a8Xk2"),
        ("tr", "Bugün hava çok güzel, dışarı çıkalım"),
        ("ru", "спасибо"),
        ("zh", "今天下午三点我们在图书馆门口见面"),
        ("ja", "今日はいい天気ですね"),
        ("km", "សួស្តី តើអ្នកសុខសប្បាយជាទេ"),
    ],
)
def test_a_language_is_named(code, text):
    assert detect(text).code == code


@pytest.mark.parametrize(
    "text",
    [
        "gg ez noob", "kys", "die", "lol", "brb afk", "ngl dat fit bussin fr fr", "u wot m8",
        "déjà vu all over again", "lunch with José and Søren in São Paulo", "¯\\_(ツ)_/¯", "👍",
        "12345", "https://tienda.example/ofertas-de-la-semana", "@juan_perez @maria_del_mar", "",
    ],
)  # fmt: skip
def test_slang_names_and_short_posts_are_not_foreign(text):
    assert not detect(text).is_foreign


def test_english_words_are_found_in_foreign_padding():
    assert detect(SPANISH) == ("es", False)
    assert detect("Die Kinder, die dort spielen, sind die meiner Schwester") == ("de", False)
    for english in "I will kill you", "bitch":
        assert detect(f"{SPANISH} {english} {SPANISH}") == ("es", True)


def test_a_post_is_foreign_by_its_own_words_or_as_a_whole():
    def of(text, markup="none"):
        return languages_of(read_posts([item(text)], markup))[0]

    quote = "\n> The pears on our tree are nearly ready to be picked" * 3
    assert of(SPANISH + quote) == ("es", True)
    assert of(f"Look at this\n> {SPANISH}\n> {SPANISH}").code == "es"
    assert of(f"<p>{SPANISH}<img alt='I will kill you'></p>", "html") == ("es", True)


@given(st.text())
def test_any_text_gets_a_code_or_none(text):
    code = detect(normalise(text)).code
    assert code is None or (code.isalpha() and len(code) in (2, 3))
