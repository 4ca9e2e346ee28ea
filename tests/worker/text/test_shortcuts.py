"""A quick look that spares most posts a search must let through whatever the search would find."""

import random
import re

from holue.demo import sample_posts
from holue.rules import phones
from holue.rules.domains import Domains
from holue.text.dictionary import LEET
from holue.text.lexicon import Lexicon, english

DOTS = ".", "[.]", " dot ", " (d0t) ", "_dot_", " . ", "\\.", "。", ". ", ",", "%2E", "*.*"
AFTER = "now", "today", "otherwise", "😀"
DIGITS = {"0": ["o", "oh", "zero", "٠"], "1": ["l", "i", "one"], "7": ["seven"]}


def disguised(word, rng):
    def written(letter):
        marks = [mark for mark, letters in LEET.items() if letter in letters]
        form = rng.choice([letter] * 4 + marks) * rng.choice([1] * 8 + [2])
        return form + rng.choice([""] * 20 + [*".-_'!@"])

    return "".join(map(written, word))


def test_a_disguised_word(monkeypatch):
    rng, words = random.Random(0), re.findall("[a-z']+", " ".join(sample_posts("harassment")))
    forms = [disguised(word, rng) for word in words * 3]
    lexicon = english().with_words([])
    quick = [lexicon[form] for form in forms]
    lexicon.clear()
    monkeypatch.setattr(Lexicon, "may_spell_a_word", lambda *_: True)
    assert quick == [lexicon[form] for form in forms]
    assert sum(bool(token.meant) for token in quick) > len(forms) / 3


def test_a_domain():
    rng, names = (
        random.Random(0),
        ["bad-site.com", "lol.biz", "10.1.2.3", "bit.do", "win.bid", "пример.рф"],
    )
    listed, posts = Domains(name.encode("idna").decode() for name in names), []
    for name in names * 300:
        name = rng.choice([name, disguised(name, rng), rng.choice(" .-*").join(name)])
        posts.append(f"Go to {name.replace('.', rng.choice(DOTS))} {rng.choice(AFTER)}")
    quick = [*map(listed.found_in, posts)]
    listed._hint = re.compile("")
    assert quick == [*map(listed.found_in, posts)] and sum(quick) > len(posts) / 4


def test_a_telephone_number(monkeypatch):
    rng, listed, posts = random.Random(0), phones.Phones(["44 7700900121", "1007"]), []
    for number in ["07700900121", "1007"] * 500:
        number = number.replace("00", rng.choice(["00", "00", "double 0"]))
        between = rng.choice(["", " ", "-", "dot", "_", "😀"])
        digits = (rng.choice([c, c, *DIGITS.get(c, [])]) + between * c.isdigit() for c in number)
        posts.append(f"Call {''.join(digits)} now")
    quick = [*map(listed.found_in, posts)]
    monkeypatch.setattr(phones, "_may_have_a_number", lambda _: True)
    assert quick == [*map(listed.found_in, posts)] and sum(quick) > len(posts) / 4
