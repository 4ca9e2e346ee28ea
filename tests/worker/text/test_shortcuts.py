"""A quick look that spares most posts a search must let through whatever the search would find."""

import random
import re

from holue.demo import sample_posts
from holue.text.dictionary import LEET
from holue.text.lexicon import Lexicon, english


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
