"""What is left of a text without its case, punctuation, numbers and addresses.

An address is dropped, a number becomes a 0, and words have one space between them and at each end.
Stored shingles are made from these, so they must not change.
"""

from collections.abc import Sequence

import numpy as np
import regex

from holue_gallery.native import native
from holue_gallery.ragged import Ragged
from holue_gallery.words.characters import PerCharacter, ended_with_spaces

SHINGLE = 5  # characters. No skeleton is shorter.
ADDRESS_WITHIN = 64  # characters of a word, by which its sign of an address must have begun

_SPACE, _PUNCTUATION, _DIGIT, _WORDLY, _LETTER = 1, 2, 4, 8, 16
_CLASSES = {_SPACE: r"\s", _PUNCTUATION: r"\p{P}", _DIGIT: r"\d", _WORDLY: r"\w"}
_BLANK, _ZERO, _COLON, _SLASH, _DOT, _AT, _A, _W, _Z = map(ord, " 0:/.@awz")


def _kind(char: str) -> int:
    classes = (bit for bit, pattern in _CLASSES.items() if regex.match(pattern, char))
    return sum(classes) + _LETTER * char.isalpha()


_KINDS = PerCharacter(_kind)


def skeletons(plain: Sequence[str]) -> Ragged:
    """The code points of each text's skeleton."""
    texts = ended_with_spaces([text.casefold() for text in plain])
    kinds = _KINDS.of(texts.values)
    _blank_addresses(texts.values, kinds)
    # A digit between two letters takes a space with it, so a text can grow.
    out = np.empty(2 * len(kinds) + SHINGLE * len(texts), np.uint32)
    starts = np.zeros(len(texts) + 1, np.int64)
    _strip(texts.values, kinds, texts.starts, out, starts)
    return Ragged(out[: starts[-1]], starts)


@native
def _blank_addresses(codes: np.ndarray, kinds: np.ndarray) -> None:
    """Makes spaces of the words that have `://`, `www.`, `@a` or `a.com/`. A space ends `codes`."""
    word, is_address = 0, False
    for place in range(len(codes)):
        code = codes[place]
        sign = -1  # where one begins
        if kinds[place] & _SPACE:
            if is_address:
                for each in range(word, place):
                    kinds[each] = _SPACE
            word, is_address = place + 1, False
        elif code == _AT:
            if kinds[place + 1] & _WORDLY:
                sign = place
        elif code == _COLON and codes[place + 1] == _SLASH and codes[place + 2] == _SLASH:
            sign = place
        elif code == _DOT and place > word:
            end = place + 1
            while _A <= codes[end] <= _Z:
                end += 1
            if place - word >= 3 and codes[place - 3] == codes[place - 2] == codes[place - 1] == _W:
                sign = place - 3
            elif kinds[place - 1] & _WORDLY and 2 <= end - place - 1 <= 6 and codes[end] == _SLASH:
                sign = place - 1
        if 0 <= sign <= word + ADDRESS_WITHIN:
            is_address = True


@native
def _strip(
    codes: np.ndarray,
    kinds: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
    out_starts: np.ndarray,
) -> None:
    for text in range(len(starts) - 1):
        first = out_starts[text]
        out[first] = _BLANK
        end, letters, in_number = first + 1, 0, False
        for place in range(starts[text], starts[text + 1]):
            kind = kinds[place]
            if in_number and (kind & _DIGIT or not kind & _WORDLY):
                continue  # a number takes the spaces and marks after it
            in_number = kind & _DIGIT > 0
            if in_number:
                out[end], out[end + 1] = _ZERO, _BLANK
                end += 2
            elif kind & (_SPACE | _PUNCTUATION):
                out[end] = _BLANK
                end += out[end - 1] != _BLANK
            else:
                out[end] = codes[place]
                end += 1
                letters += kind & _LETTER > 0
        if letters < SHINGLE:  # a bare link or number is all that there is to go by
            size = starts[text + 1] - starts[text]
            end = first + max(size + 1, SHINGLE)
            for offset in range(end - first - 1):
                out[first + 1 + offset] = codes[starts[text] + offset] if offset < size else _BLANK
        out_starts[text + 1] = end
