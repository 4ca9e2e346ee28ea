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

    def _undone(self, core: str, lower: str, stars: int) -> tuple[str | None, bool, bool]:
        """What is meant, whether that is sure, and whether it is odd. Some `stars` follow it."""
        if _FOREIGN.search(lower):
            return None, False, False
        if _HANDLE.fullmatch(core):
            return self._in_handle(core, lower), False, False
        if word := unstarred(lower + "*" * stars) or unstarred(lower):
            return _in_case_of(core, word), True, False
        tripled, singles = _TRIPLED.search(lower), _SINGLES.fullmatch(core)
        spread = core[:: len(singles[1]) + 1] if singles else None
        if spread and len(spread) > 3 and lower not in self.costs and _PIECE.search(spread):
            letters = sum(map(str.isalpha, spread))
            return self._meant(spread) or spread, letters > 2, False
        plain = lower.isalpha() and not _DOUBLED.search(lower)
        if plain or (lower in self.costs and not tripled) or _LEFT_ALONE.fullmatch(lower):
            return self._in_code(core, lower), False, False
        if not (word := self._likeliest(lower)):
            odd, guess = bool(_MIXED.search(lower)), core.translate(AS_LETTERS)
            if self._is_compound(lower):
                return None, False, False
            return guess if odd and guess.isalpha() and not core.isupper() else None, False, odd
        if word == lower:
            return None, False, False
        pieces, cost = _PIECE.findall(lower), self.cost(word)
        if lower.isalpha():
            sure = bool(tripled)
        elif word in STARRED:
            sure = not _MODEL_NUMBER.fullmatch(core)
        elif "".join(pieces).isalpha() and not _INNER_DIGIT.search(lower):
            sure = bool(_ODD_MARK.search(lower)) or sum(map(self.cost, pieces)) - cost >= GAIN
        else:
            sure = len(word) > 3 and cost <= COMMON and bool(_INNER_DIGIT.search(lower))
        return _in_case_of(core, word), sure, False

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
            for start, spent in beam.items():
                options = [(start + each, spent + STEP) for each in LEET.get(char, "")]
                if char.isalpha() or char == "'":
                    options.append((start + char, spent))
                if not char.isalnum() or start.endswith((char, *LEET.get(char, ""))):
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
    return Lexicon(
        {word: n / 100 for n, band in enumerate(bands) for word in band if "0" not in word}
    )
