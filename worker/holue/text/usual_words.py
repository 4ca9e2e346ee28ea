"""Counts the usual English words of a batch's texts, so that few need their language detected."""

from collections.abc import Sequence

import numpy as np
import regex

from holue.text.dictionary import Dictionary, extended, look_up
from holue_gallery.native import native
from holue_gallery.words.characters import PerCharacter, ended_with_spaces

# The kinds of a character in lower case.
SEPARATOR, LETTER, APOSTROPHE, CODE, TAG, DOT, SPACE, FOREIGN = range(8)
_PATTERNS = {
    LETTER: "[a-z]",
    APOSTROPHE: "['’]",
    CODE: "[0-9_]",
    TAG: "[@#&]",
    DOT: r"\.",
    SPACE: " ",
    FOREIGN: r"[\P{Common}\p{M}ー]",
}


def _kind(char: str) -> int:
    return next((kind for kind, each in _PATTERNS.items() if regex.match(each, char)), SEPARATOR)


_KINDS = PerCharacter(_kind)


def least_and_most_words(
    plains: Sequence[str], listed: Dictionary
) -> tuple[np.ndarray, np.ndarray]:
    """Each text has at least so many of the `listed` usual words, and at most so many others.

    A text with letters beyond ASCII is given no usual words, since these may outweigh any number.
    """
    lowered = ended_with_spaces([*map(str.lower, plains)])
    usual, others = np.zeros((2, len(plains)), np.int64)
    arrays = lowered.values, _KINDS.of(lowered.values), lowered.starts, *listed.index
    _count(*arrays, usual, others)
    return usual, others


@native
def _count(
    codes: np.ndarray,
    kinds: np.ndarray,
    starts: np.ndarray,
    buckets: np.ndarray,
    entries: np.ndarray,
    usual: np.ndarray,
    others: np.ndarray,
) -> None:
    """A run is of letters, apostrophes and the characters of codes. A token ends with a space."""
    for text in range(len(usual)):
        place, end = starts[text], starts[text + 1]
        usual_in_token, may_be_address, is_tagged = 0, False, False
        while place < end:
            hashed, letters, apostrophes, is_code = np.uint64(0), 0, 0, is_tagged
            while LETTER <= kinds[place] <= CODE:
                if kinds[place] == LETTER:
                    hashed = extended(hashed, codes[place])
                    letters += 1
                elif kinds[place] == APOSTROPHE:
                    hashed = extended(hashed, np.uint32(ord("'"))) if letters else hashed
                    apostrophes += 1
                else:
                    is_code = True
                place += 1
            if letters and is_code:
                others[text] += apostrophes + 1 if apostrophes else 0  # each may part it
            elif letters and look_up(buckets, entries, hashed)[1] < np.inf:
                usual_in_token += 1
            elif letters:
                others[text] += 1

            kind = kinds[place]
            is_tagged = kind == TAG
            if kind == DOT and kinds[place + 1] == LETTER and kinds[place + 2] == LETTER:
                may_be_address = True
            elif kind == SPACE:
                (others if may_be_address else usual)[text] += usual_in_token
                usual_in_token, may_be_address = 0, False
            elif kind == FOREIGN:
                usual[text] = 0
                break
            place += 1
