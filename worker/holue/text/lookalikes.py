"""Which characters pass for Latin letters, from Unicode's names and its confusables table."""

import unicodedata
from functools import cache, lru_cache
from string import ascii_letters

import regex

# Small capitals, boxed and bracketed letters, letters with hooks and strokes.
_STYLED = regex.compile(
    r"(?:LATIN (?:(CAPITAL|SMALL) LETTER|LETTER SMALL CAPITAL|SMALL CAPITAL LETTER)"
    r"|(?:NEGATIVE |CROSSED NEGATIVE )?(?:CIRCLED|SQUARED|PARENTHESIZED)"
    r" LATIN (CAPITAL|SMALL) LETTER|REGIONAL INDICATOR SYMBOL LETTER) ([A-Z])(?: WITH .*| BAR)?"
)
MAY_BE_STYLED = regex.compile(r"[[\p{Latin}\p{So}]--[\0-\u017f]]", regex.V1)
_END_OF_EUROPEAN_LATIN = "\u0180"
# Close enough inside a Latin word, though the table does not pair them with ASCII.
_NEAR = dict(zip("вкмнтпиьяєεικτυωηχμβıł", "bkmhtnubreeiktuwnxubil", strict=True))
_NEAR |= {"ø": "o", "đ": "d", "ħ": "h", "ŧ": "t", "ĸ": "k"}

TO_CYRILLIC = str.maketrans("aceopxyABCEHKMOPTX", "асеорхуАВСЕНКМОРТХ")


@lru_cache(maxsize=4096)
def unstyled(char: str) -> str:
    """The plain letter, if `char` is a decorated Latin one that is not an accented letter."""
    if char < _END_OF_EUROPEAN_LATIN or not unicodedata.is_normalized("NFD", char):
        return char
    name = _STYLED.fullmatch(unicodedata.name(char, ""))
    if not name:
        return char
    return name[3] if "CAPITAL" in (name[1], name[2]) else name[3].lower()


@cache
def twins() -> dict[str, str]:
    """Characters of other scripts (and phonetic Latin) that look just like an ASCII letter."""
    from confusable_homoglyphs.confusables import confusables_data

    table = {}
    for letter in ascii_letters:
        for entry in confusables_data[letter]:
            char = entry["c"].strip("\u200e")
            if len(char) == 1 and char >= _END_OF_EUROPEAN_LATIN:
                table[char] = "I" if letter == "l" and char.isupper() else letter
    return table


@cache
def near_twins() -> dict[str, str]:
    """The twins, and letters that pass only between Latin ones."""
    return twins() | _NEAR
