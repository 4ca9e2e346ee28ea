"""Finds listed phrases in a post, as whole words, through the disguises that scoring undoes."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

import regex

from holue.rules.sieve import Sieve
from holue.text.disguises import undo_ends
from holue.text.lexicon import english

MAX_WORDS = 12  # of a phrase
# In a script that has no spaces, each character counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}]"
_WORD = regex.compile(rf"{_UNSPACED}|(?:[$£€](?=\d))?[[\w--_]--{_UNSPACED}]+(?:\+\+)?", regex.V1)
_ASCII_WORD = re.compile(r"(?:\$(?=\d))?[a-z\d]+(?:\+\+)?")  # the same, and far quicker
_NEW_SENTENCE = regex.compile(r"(?<=\w{4}[.!?]) (?=\p{Lu}\p{Ll})")
_IN_HASHTAG = regex.compile(r"(?<=#\w{0,40}\p{Ll})(?=\p{Lu})")


def _words(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text.casefold())


def canonical_phrase(entry: str) -> str | None:
    words = _words(entry)
    is_phrase = 0 < len(words) <= MAX_WORDS and not _NEW_SENTENCE.search(entry)
    return " ".join(words) if is_phrase else None


class Phrases:
    def __init__(self, entries: Iterable[str]) -> None:
        self._phrases = {*entries}
        split = [phrase.split(" ") for phrase in self._phrases]
        self._starts = {" ".join(words[:n]) for words in split for n in range(1, len(words))}
        self._firsts = {words[0] for words in split}
        self._sieve = Sieve(["".join(words) for words in split])
        # So that a disguised name is recognised, although no dictionary has it.
        self._lexicon = english().with_words({word for words in split for word in words})

    def among(self, plains: Sequence[str]) -> set[str]:
        """Those that have a listed phrase."""
        suspects = [*self._suspects(plains)]
        if not suspects:
            return set()
        pairs = zip(suspects, undo_ends(suspects, self._lexicon), strict=True)
        return {plain for plain, undone in pairs if self._in_any_form(plain, undone)}

    def _suspects(self, plains: Sequence[str]) -> set[str]:
        """With each that has a star, which may stand for any letter."""
        parted = [*map(_hashtags_parted, plains)]
        passed = self._sieve.passed(parted)
        pairs = zip(plains, parted, strict=True)
        return {plain for plain, form in pairs if form in passed or "*" in plain}

    def _in_any_form(self, plain: str, undone: str) -> bool:
        forms = {plain, undone, _hashtags_parted(plain)}
        # Parting a text into sentences can only lose a phrase, and most texts have none to lose.
        likely = (form for form in forms if self._has(_words(form)))
        return any(self._has(_words(each)) for x in likely for each in _NEW_SENTENCE.split(x))

    def _has(self, words: list[str]) -> bool:
        firsts = (place for place, word in enumerate(words) if word in self._firsts)
        return any(self._begins(words[place : place + MAX_WORDS]) for place in firsts)

    def _begins(self, words: list[str]) -> bool:
        """Whether they begin with a phrase."""
        for phrase in accumulate(words, "{} {}".format):
            if phrase not in self._starts or phrase in self._phrases:
                return phrase in self._phrases
        return False


def _hashtags_parted(plain: str) -> str:
    return _IN_HASHTAG.sub(" ", plain) if "#" in plain else plain
