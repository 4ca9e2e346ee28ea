"""A quick look at each token, which spares the lexicon those that cannot be disguised."""

import numpy as np

from holue.text.cores import LONGEST, SplitBatch
from holue.text.dictionary import LEET, extended, look_up, skeleton_slot
from holue.text.lexicon import SIGNS, Lexicon
from holue_gallery.native import native

# The kinds of a character in lower case, as bits. A symbol may be a letter or a mark.
LETTER, NUMERAL, APOSTROPHE, UNDERSCORE, STAR, SYMBOL, MARK, FOREIGN = (1 << n for n in range(8))
_IN_PIECES = LETTER | NUMERAL
_SHORTEST_SPREAD = len("w.o.r.d")


def _kind(char: str) -> int:
    if not (" " <= char <= "~" or char in "£€·•"):
        return FOREIGN
    if char.isalnum():
        return NUMERAL if char.isdigit() else LETTER
    return SYMBOL if char in LEET else {"'": APOSTROPHE, "_": UNDERSCORE, "*": STAR}.get(char, MARK)


_LAST = ord("€") + 1  # it stands for all later characters
_KINDS = np.array([_kind(chr(code)) for code in range(_LAST + 1)], np.uint8)


def most_signs(tokens: SplitBatch, lexicon: Lexicon) -> np.ndarray:
    """For each token, no fewer than the signs of its meaning."""
    found = np.zeros(len(tokens.table), np.int32)
    arrays = tokens.codes, tokens.lowered, tokens.table, lexicon.skeletons, *lexicon.index
    _look(*arrays, found)
    return found


@native
def _look(
    codes: np.ndarray,
    lowered: np.ndarray,
    table: np.ndarray,
    skeletons: np.ndarray,
    buckets: np.ndarray,
    entries: np.ndarray,
    found: np.ndarray,
) -> None:
    for row in range(len(table)):
        token = table[row]
        if not 0 < token["end"] - token["start"] <= LONGEST:
            continue
        start, end = token["key_start"], token["key_end"]
        first = _KINDS[min(lowered[start], _LAST)]
        rest, doubled, tripled = 0, False, False
        for place in range(start + 1, end):
            kind = _KINDS[min(lowered[place], _LAST)]
            rest |= kind
            if kind == LETTER and lowered[place] == lowered[place - 1]:
                doubled = True
                tripled |= place > start + 1 and lowered[place] == lowered[place - 2]
        kinds = first | rest
        for place in range(token["core_end"], token["end"]):
            if codes[place] == ord("*"):
                kinds |= STAR
        is_tag = lowered[start] == ord("@") or lowered[start] == ord("#")
        is_handle = is_tag and end - start > 3 and not rest & ~(_IN_PIECES | UNDERSCORE)
        is_long = end - start >= _SHORTEST_SPREAD

        if kinds & FOREIGN:
            continue
        if is_handle:
            found[row] = doubled or rest != LETTER or lowered[start] == ord("@")
        elif kinds & STAR or (is_long and not _KINDS[lowered[start + 1]] & _IN_PIECES):
            found[row] = SIGNS
        elif token["is_listed"] and not tripled:
            found[row] = kinds & _IN_PIECES == _IN_PIECES
        elif kinds == LETTER:
            if doubled and skeletons[skeleton_slot(lowered, start, end)]:
                found[row] = SIGNS if tripled else 1
        elif kinds & LETTER and not _is_link(lowered, start, end):
            may_spell = kinds & SYMBOL or skeletons[skeleton_slot(lowered, start, end)]
            if may_spell or _is_odd(lowered, start, end, buckets, entries):
                found[row] = SIGNS


@native
def _is_link(lowered: np.ndarray, start: int, end: int) -> bool:
    for place in range(start, end - 2):
        if lowered[place] == ord(":") and lowered[place + 1] == lowered[place + 2] == ord("/"):
            return True
    return False


@native
def _is_odd(
    lowered: np.ndarray, start: int, end: int, buckets: np.ndarray, entries: np.ndarray
) -> bool:
    """Whether a core has other characters between its letters, and is no compound of words."""
    is_mixed = follows_letter = is_apart = False
    pieces = length = 0
    hashed, in_piece, all_are_known = np.uint64(0), 0, True
    for place in range(start, end + 1):
        kind = _KINDS[lowered[place]] if place < end else MARK
        is_mixed |= kind == LETTER and is_apart
        is_apart = follows_letter and not kind & (LETTER | APOSTROPHE)
        follows_letter = kind == LETTER or is_apart
        if kind & _IN_PIECES:
            hashed, in_piece, length = extended(hashed, lowered[place]), in_piece | kind, length + 1
        elif in_piece:
            all_are_known &= in_piece == NUMERAL or look_up(buckets, entries, hashed)[1] < np.inf
            hashed, in_piece, pieces = np.uint64(0), 0, pieces + 1
    return is_mixed and not (all_are_known and length > 2 * pieces)
