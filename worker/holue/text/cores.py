"""Splits normalised texts into tokens, and finds the core of each within its punctuation.

A token is what stands between two spaces, so an empty text has one empty token.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holue.text.dictionary import (
    AS_LETTERS,
    RAREST,
    Dictionary,
    cost_of,
    extended,
    folded,
    look_up,
)
from holue_gallery.native import native
from holue_gallery.ragged import Ragged, lengths_of
from holue_gallery.words.characters import PerCharacter, code_points

LONGEST = 80  # characters: a longer token is no word, and no piece of one
OPENING, CLOSING = "([\"'“‘*~_|>.-", ".,!?:;)]\"'”’*~_|-"
# The kinds of a character, as bits. A capital is in upper case or in title case.
ALPHA, DIGIT, LOWER, UPPER, CAPITAL, OPENS, CLOSES = (1 << bit for bit in range(7))

TOKEN = np.dtype(
    [
        ("text", np.int32),  # its text's place in the batch
        # Places in the joined texts:
        ("start", np.int32),
        ("core_start", np.int32),
        ("core_end", np.int32),
        ("end", np.int32),
        # The core's places in `lowered` and `keys`. They differ, since İ is lowered to two.
        ("key_start", np.int32),
        ("key_end", np.int32),
        ("is_listed", bool),  # the dictionary has its core
        ("is_letter", bool),  # its core is one letter
        ("cost", float),
    ],
    align=True,
)
_SPACE = ord(" ")
_AS_LETTER = code_points("".join(map(chr, range(max(AS_LETTERS) + 1))).translate(AS_LETTERS))


def _kind(char: str) -> int:
    tests = {
        ALPHA: char.isalpha(),
        DIGIT: char.isdigit(),
        LOWER: char.islower(),
        UPPER: char.isupper(),
        CAPITAL: char.istitle(),
        OPENS: char in OPENING,
        CLOSES: char in CLOSING,
    }
    return sum(kind for kind, holds in tests.items() if holds)


_KINDS = PerCharacter(_kind)


class SplitBatch(NamedTuple):
    joined: str  # the texts, with a space after each
    codes: np.ndarray  # of its characters
    kinds: np.ndarray  # likewise
    lowered: np.ndarray  # its code points in lower case, with one form of apostrophe
    keys: np.ndarray  # the same, with each core as a piece of a longer word: `h3` is `he`
    table: np.ndarray  # a TOKEN for each
    starts: np.ndarray  # where each text begins in the table, then the end

    def of_texts(self, places: Sequence[int]) -> "SplitBatch":
        """With only the tokens of these texts in its table."""
        table = Ragged(self.table, self.starts).take(np.array(places, np.int64))
        return self._replace(table=table.values, starts=table.starts)

    def text_and_core(self, row: Sequence[int]) -> tuple[str, int, int]:
        """For a row of the table, as a tuple: the token, and where its core starts and ends."""
        _, start, core_start, core_end, end = row[:5]
        return self.joined[start:end], core_start - start, core_end - start


def split_into_tokens(plains: Sequence[str], dictionary: Dictionary) -> SplitBatch:
    joined = " ".join([*plains, ""])
    codes = code_points(joined)
    kinds = _KINDS.of(codes)
    # Text by text, since those in ASCII are lowered far sooner.
    lowered = code_points(folded(" ".join([*map(str.lower, plains), ""])))
    keys = lowered.copy()
    table = np.empty(np.count_nonzero(codes == _SPACE), TOKEN)
    starts = np.zeros(len(plains) + 1, np.int64)
    _split(codes, kinds, lowered, lengths_of(plains), *dictionary.index, keys, table, starts)
    return SplitBatch(joined, codes, kinds, lowered, keys, table, starts)


def core_of(token: str) -> tuple[int, int]:
    """Where the core of one token starts and ends. The token is not empty."""
    codes = code_points(token)
    return _core(codes, _KINDS.of(codes), 0, len(codes))


@native
def _core(codes: np.ndarray, kinds: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """A core has at least one character. That of `@a` or `#a` is the letter."""
    while start < end - 1 and kinds[start] & OPENS:
        start += 1
    is_tag = codes[start] == ord("@") or codes[start] == ord("#")
    if is_tag and start == end - 2 and codes[end - 1] < 128 and kinds[end - 1] & ALPHA:
        start += 1
    while end > start + 1 and kinds[end - 1] & CLOSES:
        end -= 1
    return start, end


@native
def _split(
    codes: np.ndarray,
    kinds: np.ndarray,
    lowered: np.ndarray,
    lengths: np.ndarray,
    buckets: np.ndarray,
    entries: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Fills the keys, the table and the starts."""
    text = text_start = start = lower_start = 0
    for number in range(len(table)):
        end = start
        while codes[end] != _SPACE:
            end += 1
        lower_end = lower_start + end - start
        while lowered[lower_end] != _SPACE:
            lower_end += 1

        token = table[number]
        token["text"], token["start"], token["end"] = text, start, end
        if 0 < end - start <= LONGEST:
            core_start, core_end = _core(codes, kinds, start, end)
            key_start = lower_start + core_start - start
            key_end = lower_end - (end - core_end)
            shared = ALPHA | DIGIT  # the kinds that all of its core is of
            for place in range(core_start, core_end):
                shared &= kinds[place]
            is_number, length = shared & DIGIT != 0, key_end - key_start
            hashed = np.uint64(0)
            for place in range(key_start, key_end):
                code = lowered[place]
                hashed = extended(hashed, code)
                if code < len(_AS_LETTER) and not (is_number and length > 1):
                    keys[place] = _AS_LETTER[code]
            _, listed = look_up(buckets, entries, hashed)
            token["cost"] = cost_of(listed, length, lowered[key_start], is_number)
            token["is_listed"] = listed < np.inf
            token["is_letter"] = core_end - core_start == 1 and shared & ALPHA != 0
        else:
            core_start, core_end = start, end
            key_start, key_end = lower_end, lower_end + 1  # the space, which no word has
            token["cost"], token["is_listed"], token["is_letter"] = RAREST, False, False
        token["core_start"], token["core_end"] = core_start, core_end
        token["key_start"], token["key_end"] = key_start, key_end

        start, lower_start = end + 1, lower_end + 1
        if start > text_start + lengths[text]:
            text, text_start = text + 1, start
            starts[text] = number + 1
