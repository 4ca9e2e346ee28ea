"""Undoes ASCII disguises in a normalised text: s p a c e d, spl it, d.o.t.t.e.d, streeetched, l33t.

One odd word may be a name or a code, so a text is first read with caution. If that shows it to be
disguised, it is read again, and the likeliest words are taken throughout.
"""

from collections.abc import Sequence
from itertools import accumulate, compress, pairwise
from typing import NamedTuple

import numpy as np

from holue.text.cores import SplitBatch, split_into_tokens
from holue.text.joining import likeliest_words
from holue.text.lexicon import SIGNS, Lexicon, english
from holue.text.limits import MAX_CHARACTERS
from holue.text.suspects import Meanings, find_suspects
from holue_gallery.words.characters import as_text

VERSION = 1  # of how posts are read, for the names of vector caches: raise it if a result changes
SPELLED_OUT = 5  # single letters in a row, that are a disguise whether or not they make a word
DISGUISED_SHARE = 0.4  # of a text's words, that may each be chance, and together are not
ODD_SHARE = 0.25  # of its characters, in words that look disguised and could not be undone
ENDING = 4000  # characters


class Undone(NamedTuple):
    text: str
    sources: Sequence[int] = ()  # if it differs: for each word, how many words it was made of
    doubtful: bool = False


class _Reading(NamedTuple):
    """One way to read a text's tokens as words."""

    pieces: list[int]  # for each token: how many make the word that it begins, or else 0
    changed: dict[int, str]  # the words that differ from their tokens, by their first tokens
    odd: list[int]  # the lengths of the words that look disguised, and could not be undone


def find_disguises(plains: Sequence[str], lexicon: Lexicon | None = None) -> dict[int, Undone]:
    """By their places, the texts that had a disguise or are doubtful."""
    lexicon = lexicon or english()
    tokens = split_into_tokens(plains, lexicon)
    suspects = find_suspects(tokens, lexicon)
    if not suspects:
        return {}
    tokens = tokens.of_texts([*suspects])
    words = likeliest_words(tokens, suspects.values(), lexicon)
    found = {}
    ranges = pairwise(tokens.starts.tolist())
    for (place, meanings), (first, end) in zip(suspects.items(), ranges, strict=True):
        own = tokens._replace(table=tokens.table[first:end])
        undone = _Suspect(plains[place], own, words[:, first:end], meanings, lexicon).undo()
        if undone.sources or undone.doubtful:
            found[place] = undone
    return found


def undo_ends(plains: Sequence[str], lexicon: Lexicon | None = None) -> list[str]:
    """Of texts of any length. It is slow work, so the middle of a very long one is left alone."""
    found = [plain[:MAX_CHARACTERS] for plain in plains]
    for place, undone in find_disguises(found, lexicon).items():
        found[place] = undone.text
    for place, plain in enumerate(plains):
        if len(plain) > MAX_CHARACTERS:
            ending = max(len(plain) - ENDING, MAX_CHARACTERS)
            found[place] += plain[MAX_CHARACTERS:ending] + undo_ends([plain[ending:]], lexicon)[0]
    return found


def locate_undone(plain: str, undone: Undone, start: int, end: int) -> tuple[int, int]:
    """The words of `plain` that became `undone.text[start:end]`, as offsets in `plain`."""
    if not undone.sources:
        return start, end
    taken = [0, *accumulate(undone.sources)]
    edges = [0, *accumulate(len(word) + 1 for word in plain.split(" "))]
    first, last = (undone.text.count(" ", 0, place) for place in (start, end - 1))
    return edges[taken[first]], edges[taken[last + 1]] - 1


class _Suspect:
    """One text that may be disguised. Its tokens are numbered from 0."""

    def __init__(
        self,
        plain: str,
        tokens: SplitBatch,
        words: np.ndarray,
        meanings: Meanings,
        lexicon: Lexicon,
    ) -> None:
        """The table of tokens and the words are those of this text alone."""
        self._plain, self._texts = plain, plain.split(" ")
        self._tokens, self._words, self._meanings, self._lexicon = tokens, words, meanings, lexicon

    def undo(self) -> Undone:
        reading = self._read(bold=False)
        sure = len(reading.changed)
        if self._is_disguised(reading):
            reading = self._read(bold=True)
        has_many_odd = len(reading.odd) > (1 if sure else 2)
        doubtful = has_many_odd and sum(reading.odd) >= ODD_SHARE * len(self._plain)
        words = self._texts.copy()
        for number, word in reading.changed.items():
            words[number] = word
        text = " ".join(compress(words, reading.pieces))
        sources = [*filter(None, reading.pieces)] if text != self._plain else ()
        return Undone(text, sources, doubtful)

    def _is_disguised(self, cautious: _Reading) -> bool:
        words = len(cautious.pieces) - cautious.pieces.count(0)
        sure = len(cautious.changed)
        possible = sum(not each.sure for each in self._meanings.values() if each.meant)
        many = sure + possible >= max(DISGUISED_SHARE * words, 1 if sure else SIGNS)
        spelled_out = bytes([True] * SPELLED_OUT) in self._tokens.table["is_letter"].tobytes()
        return many or sure > 1 + words // 20 or spelled_out

    def _read(self, bold: bool) -> _Reading:
        pieces = self._words["pieces"][int(bold)].tolist()
        changed, odd = {}, []
        for number, (before, core, after, meant, sure, is_odd) in self._meanings.items():
            if pieces[number] != 1:
                continue
            if meant and meant != core and (bold or sure):
                changed[number] = before + meant + after
            if is_odd and (bold or not core.isupper()):
                odd.append(len(changed.get(number, self._texts[number])))
        joins = [(n, count) for n, count in enumerate(pieces) if count > 1] if 0 in pieces else []
        for number, count in joins:
            rows = self._tokens.table[number : number + count]
            before, core, after = self._joined(rows, self._words["is_listed"][int(bold), number])
            changed[number] = before + core + after
            if core.isalpha() and core.lower() not in self._lexicon.costs:
                odd.append(len(changed[number]))
        return _Reading(pieces, changed, odd)

    def _joined(self, rows: np.ndarray, is_listed: bool) -> tuple[str, str, str]:
        """Some tokens as one word: its punctuation before, its core and its punctuation after."""
        meanings = [self._lexicon.meaning(*self._tokens.text_and_core(r)) for r in rows.tolist()]
        core = "".join(each.core for each in meanings)
        if is_listed and not core.isalpha():
            ranges = zip(rows["key_start"], rows["key_end"], strict=True)
            key = "".join(as_text(self._tokens.keys[start:end]) for start, end in ranges)
            core = "".join(a if a.isalpha() else b for a, b in zip(core, key, strict=False))
        return meanings[0].before, core, meanings[-1].after
