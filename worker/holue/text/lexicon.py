"""The word that one disguised token stands for."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from holue.text.cores import LONGEST, core_of
from holue.text.dictionary import AS_LETTERS, COMMON, EVERYDAY, LEET, RAREST, Dictionary, folded
from holue.text.starred import STARRED, unstarred

ADDED = 4.5  # the cost of a word that an admin has listed
GAIN = 5.0  # by which a word must be likelier than its pieces, to be joined on no other evidence
SIGNS = 3  # words that may be disguised, which say as much as one that surely is
STEP = 0.3  # the cost of each character that is replaced or dropped
BEAM, REMEMBERED = 24, 1 << 13

_DECORATION = re.compile(r"[*~_|]")
_FOREIGN = re.compile(r"[^ -~£€·•]")
_LEFT_ALONE = re.compile(
    r"(?=.*\d)[\da-f]{7,}|.*://.*|www\..*|[\w.+-]+@[\w-]+\.[\w.]+|.*&#?\w+;.*|[^a-z]*|(.)\1+"
    r"|[$£€]?\d[\d.,]*(?:st|nd|rd|th|[ap]m|[kmg]b|[kcm][gm]|ppm|mins?|hrs?|[pkmxg])"
)
_HANDLE = re.compile(r"[@#]\w{3,}")
_MODEL_NUMBER = re.compile(r"[A-Z]\d+")
_SINGLES = re.compile(r"\S(\W{1,2}|_)(?:\S\1)+\S")  # as in w.o.r.d
_PIECE = re.compile(r"[^\W_]+")
_TRIPLED, _DOUBLED = re.compile(r"([a-z])\1\1"), re.compile(r"([a-z])\1")
_INNER_DIGIT = re.compile(r"[a-z][\d@$!|+]+[a-z]|^[@$]|\$$")
_ODD_MARK = re.compile(r"\w[^\w.,/:&'’-]+\w|[a-z]_+[a-z]")
_MIXED = re.compile(r"[a-z][^a-z'’]+[a-z]")


class Meaning(NamedTuple):
    """What one token stands for."""

    before: str  # punctuation, without the marks that are part of a disguise
    core: str
    after: str
    meant: str | None  # the core without its disguise
    sure: bool  # it is a disguise even in a text that has no other
    odd: bool  # it looks disguised, and no word fits

    @property
    def signs(self) -> int:
        return SIGNS if self.sure or self.odd else bool(self.meant)


class _Finding(NamedTuple):
    """The last three of a `Meaning`."""

    meant: str | None = None
    sure: bool = False
    odd: bool = False


class Lexicon(Dictionary):
    def __init__(self, costs: Mapping[str, float]) -> None:
        super().__init__(costs)
        self._remembered: dict[str, Meaning] = {}

    def with_words(self, words: Iterable[str]) -> "Lexicon":
        rare = (word for word in words if word and self.costs.get(word, RAREST) > ADDED)
        return Lexicon({**self.costs, **dict.fromkeys(rare, ADDED)})

    def meaning(self, token: str, core_start: int, core_end: int) -> Meaning:
        remembered = self._remembered.get(token)
        if remembered:
            return remembered
        before, core, after = token[:core_start], token[core_start:core_end], token[core_end:]
        stars = 0 if before else after.count("*")
        meant, sure, odd = self._undone(core, folded(core.lower()), stars)
        if meant:
            before, after = _DECORATION.sub("", before), _DECORATION.sub("", after)
        if len(self._remembered) >= REMEMBERED:
            self._remembered.clear()
        found = self._remembered[token] = Meaning(before, core, after, meant, sure, odd)
        return found

    def _meant(self, token: str) -> str | None:
        return self.meaning(token, *core_of(token)).meant

    def _undone(self, core: str, lower: str, stars: int) -> _Finding:
        """What a core stands for. Some `stars` follow it."""
        if _FOREIGN.search(lower):
            return _Finding()
        if _HANDLE.fullmatch(core):
            return _Finding(self._in_handle(core, lower))
        rude = unstarred(lower + "*" * stars) or unstarred(lower)
        if rude:
            return _Finding(_in_case_of(core, rude), sure=True)
        spread = _spread_characters(core)
        if len(spread) > 3 and lower not in self.costs and _PIECE.search(spread):
            letters = sum(map(str.isalpha, spread))
            return _Finding(self._meant(spread) or spread, sure=letters > 2)
        is_plain = lower.isalpha() and not _DOUBLED.search(lower)
        is_listed = lower in self.costs and not _TRIPLED.search(lower)
        if is_plain or is_listed or _LEFT_ALONE.fullmatch(lower):
            return _Finding(self._in_code(core, lower))
        word = self._likeliest(lower)
        if not word:
            return self._of_no_word(core, lower)
        if word == lower:
            return _Finding()
        return _Finding(_in_case_of(core, word), sure=self._is_sure(core, lower, word))

    def _of_no_word(self, core: str, lower: str) -> _Finding:
        """It may be a name or a rare word, with look-alikes among its letters."""
        if not _MIXED.search(lower) or self._is_compound(lower):
            return _Finding()
        guess = core.translate(AS_LETTERS)
        return _Finding(guess if guess.isalpha() and not core.isupper() else None, odd=True)

    def _is_sure(self, core: str, lower: str, word: str) -> bool:
        """Whether a core that can be read as this word was surely meant to hide it."""
        if lower.isalpha():
            return bool(_TRIPLED.search(lower))
        if word in STARRED:
            return not _MODEL_NUMBER.fullmatch(core)
        pieces, cost = _PIECE.findall(lower), self.cost(word)
        if _INNER_DIGIT.search(lower):
            return len(word) > 3 and cost <= COMMON
        if not "".join(pieces).isalpha():
            return False
        return bool(_ODD_MARK.search(lower)) or sum(map(self.cost, pieces)) - cost >= GAIN

    def _in_code(self, core: str, lower: str) -> str | None:
        """In a disguised text, b3 and 4nd are everyday words. A bare number stays a number."""
        word = lower.translate(AS_LETTERS)
        everyday = self.costs.get(word, RAREST) < EVERYDAY or word in STARRED
        fits = everyday and word != lower and lower.isalnum() and not lower.isdigit()
        return _in_case_of(core, word) if fits else None

    def _in_handle(self, core: str, lower: str) -> str | None:
        """In a disguised text, @nd is a word, and @n4me is still someone's name."""
        word = self._likeliest(lower) if core[0] == "@" else None
        if word and word.startswith("a"):
            return _in_case_of(core, word)
        name = self._meant(core[1:])
        return name and core[0] + name

    def _likeliest(self, lower: str) -> str | None:
        """Each character may be itself, the letter that it looks like, a mark or a repeat."""
        beam = {"": 0.0}
        for char in lower:
            grown: dict[str, float] = {}
            alike = LEET.get(char, "")
            for start, spent in beam.items():
                options = [(start + each, spent + STEP) for each in alike]
                if char.isalpha() or char == "'":
                    options.append((start + char, spent))
                if not char.isalnum() or start.endswith((char, *alike)):
                    options.append((start, spent + STEP * (not char.isalpha())))
                for letters, cost in options:
                    if cost < grown.get(letters, LONGEST) and self.begins_a_word(letters):
                        grown[letters] = cost
            if not grown:
                return None
            beam = dict(sorted(grown.items(), key=itemgetter(1))[:BEAM])

        def doubt(word: str) -> float:
            """The word that keeps more letters is preferred, so gooood is not god.

            So is a rude one, since that is what marks and digits most often hide.
            """
            stretched, rude = bool(_TRIPLED.search(word)), word in STARRED and not lower.isalpha()
            return beam[word] + self.cost(word) - 0.8 * len(word) + LONGEST * stretched - rude

        return min((word for word in beam if word in self.costs), key=doubt, default=None)

    def _is_compound(self, lower: str) -> bool:
        pieces = _PIECE.findall(lower)
        known = all(piece in self.costs or piece.isdigit() for piece in pieces)
        return known and sum(map(len, pieces)) > 2 * len(pieces)


def _spread_characters(core: str) -> str:
    """The `word` of `w.o.r.d`, or nothing."""
    singles = _SINGLES.fullmatch(core)
    return core[:: len(singles[1]) + 1] if singles else ""


def _in_case_of(core: str, word: str) -> str:
    letters = "".join(filter(str.isalpha, core))
    if letters.isupper() and len(letters) > 1:
        return word.upper()
    return word.capitalize() if core[0].isupper() else word


@cache
def english() -> Lexicon:
    from wordfreq import get_frequency_list

    bands = get_frequency_list("en", "large")[: round(100 * RAREST)]  # a hundred to a decade
    get_frequency_list.cache_clear()
    costs = dict[str, float]()
    for number, band in enumerate(bands):
        costs |= dict.fromkeys((word for word in band if "0" not in word), number / 100)
    return Lexicon(costs)
