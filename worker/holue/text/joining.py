"""Finds the likeliest way to join the tokens of a text into words, by their frequencies."""

from collections.abc import Iterable

import numpy as np

from holue.text.cores import ALPHA, CAPITAL, DIGIT, LOWER, UPPER, SplitBatch
from holue.text.dictionary import extended, look_up
from holue.text.lexicon import GAIN, Lexicon
from holue.text.suspects import Meanings
from holue_gallery.native import native

# Costs, as in the lexicon: of joining in a disguised text, of a change of case or from letters to
# digits within a word, and of a word that the lexicon lacks, with each of its letters and digits.
BOLD_GAIN, SWITCH, UNKNOWN = 1.5, 2.5, 2.0
SPELLED_LETTER, SPELLED_DIGIT = 1.7, 0.6
MOST_PIECES, LONGEST_UNKNOWN = 20, 12  # of one word

# For each token: how many make the word that it begins, or else 0; and whether that is listed.
WORD = np.dtype([("pieces", np.int8), ("is_listed", bool)])
# What the search needs of each token.
_PIECE = np.dtype(
    [
        ("cautious_cost", float),  # as a word of its own
        ("bold_cost", float),
        ("has_before", bool),  # punctuation, which no word goes across
        ("has_after", bool),
    ],
    align=True,
)


def likeliest_words(
    tokens: SplitBatch, meanings: Iterable[Meanings], lexicon: Lexicon
) -> np.ndarray:
    """A WORD for each token: one row for a cautious reading, and one for a bold one."""
    table = tokens.table
    pieces = np.empty(len(table), _PIECE)
    pieces["cautious_cost"] = pieces["bold_cost"] = table["cost"]
    pieces["has_before"] = table["start"] < table["core_start"]
    pieces["has_after"] = table["core_end"] < table["end"]
    for first, of_text in zip(tokens.starts.tolist(), meanings, strict=False):
        for number, (before, _, after, meant, sure, _) in of_text.items():
            if meant:
                row, cost = first + number, lexicon.cost(meant.lower())
                pieces[row] = cost if sure else table["cost"][row], cost, bool(before), bool(after)

    words = np.zeros((2, len(table)), WORD)
    least = np.empty(len(table) + 1)
    arrays = tokens.codes, tokens.kinds, tokens.keys, table, pieces, *lexicon.index
    _search(*arrays, tokens.starts, least, words)
    return words


@native
def _search(
    codes: np.ndarray,
    kinds: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
    pieces: np.ndarray,
    buckets: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    least: np.ndarray,
    readings: np.ndarray,
) -> None:
    """Fills both readings. `least` is room for the least cost of the words before each token."""
    for place in range(len(starts) - 1):
        first, end = starts[place], starts[place + 1]
        for bold in range(2):
            words = readings[bold]
            for row in range(first, end + 1):
                least[row] = 0.0 if row == first else np.inf
            for row in range(first, end):
                _offer_words(
                    codes, kinds, keys, table, pieces, buckets, entries, row, end, bold > 0,
                    least, words,
                )  # fmt: skip
            # Each token has the best word that ends with it. Those of the best way are moved
            # to their first tokens.
            last = end - 1
            while last >= first:
                count, is_listed = words[last]["pieces"], words[last]["is_listed"]
                for row in range(last - count + 1, last + 1):
                    words[row]["pieces"] = 0
                last -= count
                words[last + 1]["pieces"], words[last + 1]["is_listed"] = count, is_listed


@native
def _offer_words(
    codes: np.ndarray,
    kinds: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
    pieces: np.ndarray,
    buckets: np.ndarray,
    entries: np.ndarray,
    first: int,
    end: int,
    bold: bool,
    least: np.ndarray,
    words: np.ndarray,
) -> None:
    """Each word that begins with one token is kept at its last, if it is the best way to there."""
    penalty = BOLD_GAIN if bold else GAIN
    unknown = UNKNOWN if bold else np.inf  # single characters may spell what the lexicon lacks
    hashed, length, letters = np.uint64(0), 0, 0
    was_alpha = was_lower = False
    for row in range(first, min(first + MOST_PIECES, end)):
        token, goes_on = table[row], row > first
        if goes_on and (pieces[row - 1]["has_after"] or pieces[row]["has_before"]):
            return
        start, stop = token["core_start"], token["core_end"]
        present, own_letters = 0, 0
        for place in range(start, stop):
            present |= kinds[place]
            own_letters += kinds[place] & ALPHA != 0
        is_alpha = own_letters == stop - start
        length, letters = length + stop - start, letters + own_letters
        for place in range(token["key_start"], token["key_end"]):
            hashed = extended(hashed, keys[place])

        if stop - start == 1 and codes[start] < 128 and present & (ALPHA | DIGIT):
            spelling = SPELLED_LETTER if is_alpha else SPELLED_DIGIT
            unknown += spelling + (SWITCH if goes_on and was_alpha != is_alpha else 0.0)
        else:
            unknown = np.inf
        if length > LONGEST_UNKNOWN:
            unknown = np.inf

        is_listed = False
        if goes_on:
            begins_a_word, listed = look_up(buckets, entries, hashed)
            if not (begins_a_word or unknown < np.inf):
                return
            if was_lower and kinds[start] & UPPER:
                penalty += SWITCH
            # With caution, a number beside a word is not taken for more of it.
            ends_are_letters = kinds[table[first]["core_start"]] & kinds[stop - 1] & ALPHA != 0
            is_listed = listed < np.inf and 2 * letters > length and (bold or ends_are_letters)
            cost = penalty + (listed if is_listed else unknown)
        else:
            cost = pieces[row]["bold_cost"] if bold else pieces[row]["cautious_cost"]
        if least[first] + cost < least[row + 1]:
            least[row + 1] = least[first] + cost
            words[row]["pieces"], words[row]["is_listed"] = row - first + 1, is_listed
        was_alpha, was_lower = is_alpha, present & (LOWER | CAPITAL) == LOWER
