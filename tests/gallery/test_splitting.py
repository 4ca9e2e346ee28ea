import numpy as np
from hypothesis import given, settings
from hypothesis.strategies import lists, text

from holue_gallery.words import splitting
from holue_gallery.words.splitting import SplitTexts, WordCache

TEXTS = lists(text("ab \0😊", max_size=12), max_size=6)
repeatable = settings(max_examples=200, derandomize=True, database=None, deadline=None)


@given(TEXTS)
@repeatable
def test_words_are_those_between_spaces_and_are_numbered_as_they_come(texts):
    split, words = SplitTexts(texts), [word for each in texts for word in each.split(" ")]
    assert split.distinct() == [*dict.fromkeys(words)]
    assert split.distinct(split.words) == words
    assert split.totals(split.lengths).tolist() == [len(each.replace(" ", "")) for each in texts]


def test_long_words_that_differ_only_in_their_order_are_told_apart():
    one, other = "a", "b"
    for _ in range(12):  # Thue and Morse's pair, which any polynomial hash takes for one word
        one, other = one + other, other + one
    assert SplitTexts([one, other, one]).words.tolist() == [0, 1, 0]


def test_a_full_cache_gives_each_word_its_own_value(monkeypatch):
    monkeypatch.setattr(splitting, "REMEMBERED", 5)
    cache = WordCache(object)

    @given(TEXTS)
    @repeatable
    def check(texts):
        split = SplitTexts(texts)
        assert cache.of(split, lambda words: np.array(words, object)).tolist() == split.distinct()

    check()


def test_only_a_long_word_is_worked_on_again():
    asked, long = [], "x" * (splitting.LONGEST_KEPT + 1)
    cache, texts = WordCache(float), SplitTexts([f"short {long} short"])
    for _ in range(2):
        cache.of(texts, lambda words: asked.extend(words) or np.ones(len(words)))
    assert asked == ["short", long, long]
