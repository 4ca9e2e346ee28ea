"""One pass over a batch's characters, which finds the few texts that need a closer reading."""

from collections.abc import Sequence
from functools import cache
from string import ascii_letters, digits, printable

import numpy as np

from holue_gallery.native import native
from holue_gallery.ragged import lengths_of
from holue_gallery.words.characters import code_points

# What a text may have, as bits. Without its bit, it surely has not.
MARKUP, STRUCTURE, UNTIDINESS, QUOTATION = 1, 2, 4, 8
# In the table of pairs: any character that is not printable ASCII, and a text's start or end.
_OTHER, _EDGE = "\0", "\x7f"
_PRINTABLE = printable[: printable.index(" ") + 1]
_ANY = _PRINTABLE + _OTHER + _EDGE
_NOT_IN_WORDS = "".join(set(_ANY) - set(ascii_letters + digits))
# Each is a bit, and characters that show it where one of the first is before one of the second.
_SIGNS = [
    (MARKUP | STRUCTURE | UNTIDINESS | QUOTATION, _ANY, _OTHER),
    (MARKUP, _ANY, "\\`*_~[]<&|"),
    (MARKUP, _EDGE, " #>+=-" + digits + _EDGE),
    (MARKUP | UNTIDINESS, " ", _EDGE),
    (STRUCTURE, _EDGE + " ", ">`"),
    (STRUCTURE, ":", "/"),
    (STRUCTURE, "wW", "."),
    (UNTIDINESS, _EDGE + " ", " "),
    (QUOTATION, _ANY, '"'),
    (QUOTATION, _NOT_IN_WORDS, "'"),
]
_EDGE_CODE = ord(_EDGE)


def survey(texts: Sequence[str]) -> np.ndarray:
    """The bits of each."""
    found = np.empty(len(texts), np.uint8)
    _survey(code_points("".join(texts)), lengths_of(texts), _pairs(), found)
    return found


@cache
def _pairs() -> np.ndarray:
    pairs = np.zeros((128, 128), np.uint8)
    for bits, first, second in _SIGNS:
        pairs[np.ix_(code_points(first), code_points(second))] |= bits
    return pairs


@native
def _survey(codes: np.ndarray, lengths: np.ndarray, pairs: np.ndarray, found: np.ndarray) -> None:
    start = 0
    for text in range(len(lengths)):
        bits, before = 0, _EDGE_CODE
        for place in range(start, start + lengths[text]):
            code = codes[place] if ord(" ") <= codes[place] <= ord("~") else 0
            bits |= pairs[before, code]
            before = code
        found[text] = bits | pairs[before, _EDGE_CODE]
        start += lengths[text]
