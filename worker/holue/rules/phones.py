"""Finds listed telephone numbers in a post, however they are written."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from holue.rules.scanning import rows_with

SHORTEST, FULL, LONGEST = 4, 7, 17  # digits. Under FULL it is a short code
_WORDS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
_DIGITS = {word: str(n) for n, word in enumerate(_WORDS)} | {"oh": "0", "nought": "0", "plus": "+"}
_SPELLED = re.compile(rf"(?<![a-z])(?:{'|'.join(_DIGITS)})+(?![a-z])")
_ONE_WORD = re.compile("|".join(_DIGITS))
_REPEATED = re.compile(r"\b(double|triple)[ -](\d)")
_LOOKALIKES = re.compile(r"(?<![a-z\d])[\doli]{2,}(?![a-z\d])|(?<=\d )[ol]\b|\bo(?= \d)")
_AS_DIGITS = str.maketrans("oli", "011")
_RUN = re.compile(r"(?:\+ ?)?\d(?:(?:[^\w£$€+]|_|dot|dash){0,4}\d){3,}+")
# Amounts, and short numbers in an address, which could pass for a short code.
_NO_NUMBER = re.compile(
    r"[£$€]\d{1,6}(?:[.,]\d{2,3})*\b|(?<![\d,])\d{1,3},\d{3}(?!,?\d)|(?<=[a-z][/=])\d{4,6}(?![\d-])"
)
_SHORT_CODE = re.compile(r"\d+(?:[ _-]+\d+)*|\d(?:[^\d,]\d)+")
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_SURE_DIGIT = re.compile(rf"\d|double|triple|{_ONE_WORD.pattern}")  # and no mere look-alike
# In RE2's syntax, for a first look at a batch.
_MAYBE_DIGIT = rf"(?:[\pNoli]|double|{_ONE_WORD.pattern})"
_BETWEEN_DIGITS = r"(?:[^a-z\d\n]|dot|dash){0,4}"
_FIVE_DIGITS = rf"\p{{Nd}}(?:{_BETWEEN_DIGITS}\p{{Nd}}){{4}}"
_DATE = re.compile(r"(?:\d\d?[./-]\d\d?[./-]|20\d\d[./-]\d\d?[./-]|20\d\d[ /-]+(?=20))\d{1,4}\b.*")
_GROUP = re.compile(r"\d+")


def canonical_phone(entry: str) -> str | None:
    """`CODE NUMBER`, or the number alone if its country is not given. None if it is no number."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    if not re.fullmatch(r"(?:tel:)?[+\d ()./-]+", entry):
        return None
    digits = "".join(_GROUP.findall(entry))
    if not SHORTEST <= len(digits) <= LONGEST:
        return None
    if "+" not in entry and not digits.startswith("00"):
        return digits.lstrip("0") if len(digits) > FULL else digits
    digits = digits.lstrip("0")
    codes = (digits[:n] for n in (1, 2, 3) if int(digits[:n] or 0) in COUNTRY_CODE_TO_REGION_CODE)
    code = next(codes, None)
    return code and f"{code} {digits[len(code) :].lstrip('0')}"


def numbers_in_each(plains: Sequence[str]) -> dict[int, list[tuple[str, str]]]:
    """By row. Most rows are left out, and those have none."""
    return {row: numbers_in(plains[row]) for row in rows_with(_FIVE_DIGITS, plains)}


def numbers_in(plain: str) -> list[tuple[str, str]]:
    """Each as it is written, and its last nine digits, which no country's code changes.

    A short code needs five digits here, so that a year is none.
    """
    runs = _RUN.findall(_NO_NUMBER.sub(" other ", plain))
    found = ((run, "".join(_GROUP.findall(run))) for run in runs if not _DATE.fullmatch(run))
    whole = ((run, n) for run, n in found if len(n) >= FULL or (len(n) > SHORTEST and n == run))
    return [("(" * (run.count(")") > run.count("(")) + run, n[-9:]) for run, n in whole]


class Phones:
    """A number is the same with its country's code and without."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._countries: dict[str, tuple[str, ...]] = {}
        for entry in {*entries}:
            code, _, number = entry.rpartition(" ")
            self._countries[number] = (*self._countries.get(number, ()), code)
        fewest = min(map(len, self._countries), default=FULL)
        self._maybe_number = _maybe_number(max(SHORTEST, min(fewest, FULL)))

    def among(self, plains: Sequence[str]) -> set[str]:
        """Those that have a listed number."""
        suspects = {plains[row] for row in rows_with(self._maybe_number, plains)}
        return {*filter(self.found_in, suspects)}

    def found_in(self, plain: str) -> bool:
        lower = plain.lower()
        if not _SURE_DIGIT.search(_in_ascii_digits(lower)):
            return False
        runs = _RUN.findall(_in_digits(_NO_NUMBER.sub(" other ", lower)))
        return any(self._has(*each) for run in runs for each in _numbers_in(run))

    def _has(self, digits: str, international: bool) -> bool:
        national = digits.lstrip("0") if len(digits) > FULL else digits
        if not international and national in self._countries:
            return True
        international |= digits.startswith("00")
        for dialled in {national, digits.removeprefix("011")}:
            for size in 1, 2, 3:
                code, number = dialled[:size], dialled[size:].lstrip("0")
                listed = self._countries.get(number, ()) if len(number) >= FULL else ()
                if code in listed or ("" in listed and _is_country(code, international, number)):
                    return True
        return False


def _is_country(code: str, international: bool, number: str) -> bool:
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    return int(code) in COUNTRY_CODE_TO_REGION_CODE and (
        international or (len(number) > 8 and (len(code) > 1 or code == "1"))
    )


def _maybe_number(digits: int) -> str:
    """A pattern for so many digits or more, however they are written."""
    first = rf"(?:\pN|[^a-z\n]{_MAYBE_DIGIT})"
    middle = f"(?:{_BETWEEN_DIGITS}{_MAYBE_DIGIT}){{{digits - 2},}}?"
    last = rf"{_BETWEEN_DIGITS}(?:\pN|{_MAYBE_DIGIT}[^a-z\n])"
    return f"triple|{first}{middle}{last}"


def _in_ascii_digits(text: str) -> str:
    if text.isascii():
        return text
    return _NOT_ASCII.sub(lambda char: str(unicodedata.digit(char[0], char[0])), text)


def _in_digits(lower: str) -> str:
    lower = _in_ascii_digits(lower)
    lower = _SPELLED.sub(
        lambda run: "".join(map(_DIGITS.__getitem__, _ONE_WORD.findall(run[0]))), lower
    )
    lower = _REPEATED.sub(lambda found: found[2] * (2 if found[1] == "double" else 3), lower)
    return _LOOKALIKES.sub(
        lambda run: (
            run[0] if len(run[0]) > 2 and run[0].isalpha() else run[0].translate(_AS_DIGITS)
        ),
        lower,
    )


def _numbers_in(run: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it has a plus. A run of digits and marks may hold several numbers."""
    groups = [*_GROUP.finditer(run)]
    before = [0, *accumulate(len(group[0]) for group in groups)]  # digits
    inner = (n for n in range(1, len(groups)) if _may_part(run, groups[n - 1], groups[n]))
    cuts = [0, *inner, len(groups)]
    for place, first in enumerate(cuts[:-1]):
        if run.startswith(("+", "00")) and 0 < before[first] < FULL:
            continue  # it would leave out the country
        for end in cuts[place + 1 : place + LONGEST]:
            size = before[end] - before[first]
            if size > LONGEST:
                break
            written = run[groups[first].start() : groups[end - 1].end()]
            beside = [
                len(group[0]) for group in groups[max(first - 1, 0) : first] + groups[end : end + 1]
            ]
            # A short code is no piece of a longer number: beside it is a whole one, or 18+.
            apart = all(n > FULL + 1 for n in beside) or (
                end - first == 1 and before[-1] <= FULL + 2
            )
            if size >= FULL or (apart and _SHORT_CODE.fullmatch(written)):
                yield "".join(_GROUP.findall(written)), not first and run.startswith("+")


def _may_part(run: str, one: re.Match[str], other: re.Match[str]) -> bool:
    """Single digits are all one number."""
    between, sizes = run[one.end() : other.start()], (len(one[0]), len(other[0]))
    return sum(sizes) > 2 and (max(sizes) > FULL + 1 or bool(re.search(r"[ ,;/]", between)))
