"""A quick look that spares most posts a search must let through whatever the search would find."""

import random
import re

import numpy as np
import pytest

from galleries import item
from holue.demo import sample_posts
from holue.text import markup as markups
from holue.text import posts
from holue.text.cores import split_into_tokens
from holue.text.dictionary import LEET
from holue.text.language import detect, detect_each
from holue.text.lexicon import english
from holue.text.lookalikes import MAY_BE_STYLED, unstyled
from holue.text.normalise import normalise
from holue.text.signs import most_signs

MARKUPS = "html", "markdown", "bbcode"
SIGNS = [*" \n\t\r\\`*_~[]()<>&|#+=-!?:;/.,'\"@$1aWé“”’İ\xa0\u200b\u2028\x85\x7f\ud800😀"]
SYNTAX = [
    *("  ", " * ", "__", "~~", "||", "```", "\n\n", "1. ", "](", "]:", ">!", "!<", "<3", "<b>"),
    *("[b]", "://", "www.", "&amp;", "&lt;", "&gt;", "&nbsp;", "&#39;", "&#8220;", "&#128514;"),
    *("&copy", "&#1;", "<1@a.example>", "http://a.example/x"),
]
PHRASES = "ripe", "the pears on our tree are nearly ready", " and ", "Sent from my phone"


def mixtures(pieces, count, most):
    rng = random.Random(0)
    return ["".join(rng.choices(pieces, k=rng.randint(0, most))) for _ in range(count)]


def disguised(word, rng):
    def written(letter):
        marks = [mark for mark, letters in LEET.items() if letter in letters]
        form = rng.choice([letter] * 4 + marks) * rng.choice([1] * 8 + [2, 3])
        return form + rng.choice([""] * 20 + [*".-_'!@"])

    return "".join(map(written, word))


@pytest.fixture(scope="module")
def tokens():
    rng, words = random.Random(0), re.findall("[a-z']+", " ".join(sample_posts("harassment")))
    forms = [disguised(word, rng) for word in words * 3]
    forms += [rng.choice(".-_*·").join(word) for word in words[:300]]
    forms += [rng.choice(words) + rng.choice("-/.,'_&") + word for word in words]
    pieces = [*"@#*-._'’!$|(:/4130é€", "://", "f", "ck", "fu", "you", "ss", "b", "cool", "A", "nd"]
    forms += filter(None, mixtures(pieces, 8000, 6))
    return split_into_tokens(forms, english())


def test_no_token_has_more_signs_than_the_quick_look_allows(tokens):
    meanings = [english().meaning(*tokens.text_and_core(row)) for row in tokens.table.tolist()]
    found = np.array([each.signs for each in meanings])
    most = most_signs(tokens, english())
    assert [tokens.joined.split(" ")[row] for row in np.flatnonzero(found > most)] == []
    assert min(np.bincount(most)[[0, 1, 3]]) > 100


@pytest.mark.parametrize("markup", MARKUPS)
def test_a_text_that_is_spared_its_parser_reads_as_the_parser_would_have_it(markup):
    texts = mixtures([*SIGNS, *SYNTAX, *PHRASES[:1] * 20], 8000, 7)
    spared = [*filter(markups._NEEDS_NO_PARSER[markup].fullmatch, texts)]
    assert len(spared) > 1000
    for text in spared:
        assert markups.render(text, markup) == markups._parsed(text, markup), text


@pytest.mark.parametrize("markup", ["none", "markdown"])
def test_an_ordinary_post_reads_as_if_it_were_divided_like_any_other(markup, monkeypatch):
    items = [*map(item, mixtures([*SIGNS, *SYNTAX, *PHRASES * 10, *"\"' " * 8], 3000, 5))]
    quick = posts.read_posts(items, markup)
    monkeypatch.setattr(posts, "survey", lambda texts: np.full(len(texts), posts.MARKUP))
    monkeypatch.setattr(posts, "is_unmarked", lambda *_: False)
    full = posts.read_posts(items, markup)
    assert quick.is_ordinary.sum() > 500 and not full.is_ordinary.any()
    for column in "texts", "plain", "typed":
        assert getattr(quick, column) == getattr(full, column)
    for column in "starts", "is_disguised", "too_long", "role", "share", "borrowed", "adds_links":
        assert np.array_equal(getattr(quick, column), getattr(full, column))
    assert [*quick] == [*full]
    as_sent = [normalise(each.texts[0]) for each in items]
    assert [*map(quick.as_sent, range(len(items)))] == as_sent


def test_a_text_that_is_plainly_english_is_so_by_its_words(monkeypatch):
    monkeypatch.setattr("holue.text.language._propose", lambda words: (["de"], 1.0))
    pieces = ["the ", "and ", "you ", "it's ", "de", "nicht", "né", "я", "12", *" '’@#&_.-/😀" * 2]
    plains = [*map(normalise, mixtures(pieces, 10_000, 10))]
    found = detect_each(plains)
    assert found == [*map(detect, plains)]
    assert 0.2 < sum(each.code == "en" for each in found) / len(found) < 0.8


def test_every_styled_letter_is_looked_at():
    styled = [char for char in map(chr, range(0x20000)) if unstyled(char) != char]
    assert len(styled) > 400 and all(map(MAY_BE_STYLED.match, styled))
