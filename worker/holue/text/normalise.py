"""Undoes Unicode disguises, and leaves real text in any script as it is.

Every rule works within one whitespace-separated word, which lets `locate` trace a place in the
result back to the original.
"""

import re
import unicodedata
from functools import partial
from typing import NamedTuple

import regex

from holue.text.lookalikes import MAY_BE_STYLED, TO_CYRILLIC, near_twins, twins, unstyled
from holue.text.remembering import remembered

VERSION = 1  # part of the encoder's fingerprint: raise it when any result changes

_compile = partial(regex.compile, flags=regex.V1)
_is_usual = re.compile(r"[ -~\n‘’“”–—£€]*+").fullmatch  # no rule changes these
# Of Unicode's white space, and three characters that are drawn as blanks.
_WORD = re.compile(r"(?:[^\s\u2800\u3164\uffa0]+|[\x1c-\x1f])++")
_REVERSED = _compile(r"(?<=\u202e)[^\u202c\n]+")  # shown right to left
_JOINING = r"[[\p{L}\p{M}]--[\p{Latin}\p{Cyrillic}\p{Greek}\p{Han}\p{Common}\p{Inherited}]]"
_INVISIBLE = _compile(
    rf"(?<={_JOINING})[\u200c\u200d](*SKIP)(*FAIL)"  # joiners are spelling in Persian or Hindi
    r"|[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}\p{Cs}\p{Co}]"
)
_MARK = r"[\p{M}\uff9e\uff9f]"  # with the two letters that decompose into marks
_PILED_MARKS = _compile(rf"(?<={_MARK}{{8}}){_MARK}+")  # Unicode sorts them, in quadratic time
_FLAG = _compile(r"(?<!\p{RI}|\p{L})\p{RI}{2}(?!\p{RI}|\p{L})")
_STRAY_MARKS = _compile(
    r"(?<=[аеиоуыэюяії])\u0301(?!\p{M})(*SKIP)(*FAIL)"  # a stress mark
    r"|(?<=^|[\p{Latin}\p{Cyrillic}\p{Greek}\p{N}\p{P}\p{S}])\p{M}+"
    r"|[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]+"
)
_LATIN_MARKS = _compile(r"(?<=\p{Latin})\p{M}+")
_ALL_ACCENTED = _compile(r"(?:\p{Latin}\p{M}+){4}")
_LETTERS = _compile(r"[\p{L}\p{M}[\p{Nd}--0-9]]+")
_ASCII = _compile(r"[A-Za-z]")
_LATIN = _compile(r"\p{Latin}")
_FOREIGN = _compile(r"[\p{L}--\p{Latin}]")
_CYRILLIC = _compile(r"\p{Cyrillic}+")
# WordPiece makes one unknown token of a word and any character that it does not know.
_GLUED = _compile(
    r"[[\p{So}\p{Sk}\p{Sm}\p{Cn}\p{Extended_Pictographic}]--\p{ASCII}]+"
    r"|(?<=[A-Za-z]{2})[\p{L}--\p{Latin}--\p{Common}]+$"
    r"|^[\p{L}--\p{Latin}--\p{Common}](?=[A-Za-z]{3})"
)


class _Runs(NamedTuple):
    """The counts of a word's runs of letters."""

    all: int
    beyond_ascii: int
    foreign: int  # they could only be in another script
    has_ascii: bool


def normalise(text: str) -> str:
    if _is_usual(text):
        bare = text.strip()
        return " ".join(bare.split()) if "  " in bare or "\n" in bare else bare
    return " ".join(filter(None, _undisguised(_WORD.findall(_unreversed(text)))))


def locate(text: str, start: int, end: int) -> tuple[int, int]:
    """The words of `text` that became `normalise(text)[start:end]`, as offsets in `text`."""
    found, position = list[int](), 0
    words = list(_WORD.finditer(_unreversed(text)))
    for source, word in zip(words, _undisguised([each[0] for each in words]), strict=True):
        if not word:
            continue
        if position < end and position + len(word) > start:
            found += source.span()
        position += len(word) + 1
    return (found[0], found[-1]) if found else (0, 0)


def _unreversed(text: str) -> str:
    if "\u202e" not in text:
        return text
    return _REVERSED.sub(lambda run: run[0] if _FOREIGN.search(run[0]) else run[0][::-1], text)


def _undisguised(words: list[str]) -> list[str]:
    """One for each, which may be empty or have become several."""
    odd = [n for n, word in enumerate(words) if not _is_usual(word)]
    for n in odd:
        words[n] = _plain(words[n])
    has_other_letters = any(_runs_in(words[n]).beyond_ascii for n in odd)
    latin = has_other_letters and _written_in_latin(words)
    for n in odd:
        words[n] = _among_latin(words[n]) if latin else _among_others(words[n])
    return words


@remembered
def _among_latin(word: str) -> str:
    return _unmixed(word, latin=True)


@remembered
def _among_others(word: str) -> str:
    return _unmixed(word, latin=False)


def _unmixed(word: str, latin: bool) -> str:
    """With each run of its letters in one script, and with spaces around what is glued to it."""
    if not word.isascii():
        word = _LETTERS.sub(lambda run: _one_script(run[0], latin), word)
        word = _GLUED.sub(_spaced, word)
    return " ".join(word.split())  # a spacing accent, such as ¨, unfolds to a space


def _spaced(found: regex.Match[str]) -> str:
    return f" {found[0]} "


@remembered
def _plain(word: str) -> str:
    """Without invisible characters, styled letters and stray marks."""
    word = _PILED_MARKS.sub("", _INVISIBLE.sub("", word))
    if not _FLAG.search(word):
        word = MAY_BE_STYLED.sub(_unstyled, word)
    word = MAY_BE_STYLED.sub(_unstyled_letter, unicodedata.normalize("NFKC", word))
    parts = unicodedata.normalize("NFD", word)
    if _LATIN_MARKS.search(word) or _ALL_ACCENTED.search(parts):
        # Beside marks that no language has, those that happen to make a real letter are noise too.
        word = unicodedata.normalize("NFC", _LATIN_MARKS.sub("", parts))
    return _STRAY_MARKS.sub("", word)


def _unstyled(char: regex.Match[str]) -> str:
    return unstyled(char[0])


def _unstyled_letter(char: regex.Match[str]) -> str:
    return unstyled(char[0]) if char[0].isalpha() else char[0]


def _written_in_latin(words: list[str]) -> bool:
    """Whether there are Latin letters, and hardly a word that could only be in another script."""
    runs, _, foreign, with_ascii = map(sum, zip(*map(_runs_in, words), strict=True))
    return foreign * 5 < runs and with_ascii > 0


@remembered
def _runs_in(word: str) -> _Runs:
    runs = _LETTERS.findall(word)
    beyond_ascii = [run for run in runs if not run.isascii()]
    foreign = [run for run in beyond_ascii if not (_LATIN.search(run) or _are_twins(run))]
    return _Runs(len(runs), len(beyond_ascii), len(foreign), bool(_ASCII.search(word)))


def _are_twins(run: str) -> bool:
    return all(map(twins().__contains__, run))


def _one_script(run: str, latin: bool) -> str:
    """A run of letters with its look-alikes replaced by the letters that they stand for."""
    if not _LATIN.search(run):
        return _replace(run, twins()) if latin and _are_twins(run) else run
    if all(map(_LATIN.match, run)):
        return _replace(run, twins())
    as_latin, as_cyrillic = _replace(run, near_twins()), run.translate(TO_CYRILLIC)
    can_be_latin = all(map(_LATIN.match, as_latin))
    if _CYRILLIC.fullmatch(as_cyrillic) and not (latin and can_be_latin):
        return as_cyrillic
    return as_latin if can_be_latin else run


def _replace(run: str, table: dict[str, str]) -> str:
    return "".join(table.get(char, char) for char in run)
