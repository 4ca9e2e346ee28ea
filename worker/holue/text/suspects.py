"""Looks through a whole batch for signs of disguises, so that few texts need a search."""

from collections import defaultdict

import numpy as np

from holue.text.cores import SplitBatch
from holue.text.dictionary import extended, look_up
from holue.text.lexicon import GAIN, SIGNS, Lexicon, Meaning
from holue.text.signs import most_signs
from holue_gallery.native import native

Meanings = dict[int, Meaning]  # of a text's tokens that show a sign, by their numbers in it


def find_suspects(tokens: SplitBatch, lexicon: Lexicon) -> dict[int, Meanings]:
    """By their places, the texts with enough signs, or with tokens that may be one word."""
    may_join = np.zeros(len(tokens.starts) - 1, bool)
    _mark_joins(tokens.keys, tokens.table, *lexicon.index, may_join)
    most = most_signs(tokens, lexicon)
    in_doubt = may_join | (np.add.reduceat(most, tokens.starts[:-1]) >= SIGNS)
    if not np.count_nonzero(in_doubt):
        return {}
    suspects: dict[int, Meanings] = {place: {} for place in may_join.nonzero()[0].tolist()}
    (rows,) = most.nonzero()
    rows = rows[in_doubt[tokens.table["text"][rows]]]
    for place, meanings in _meanings(tokens, rows, lexicon).items():
        if place in suspects or sum(each.signs for each in meanings.values()) >= SIGNS:
            suspects[place] = meanings
    return suspects


def _meanings(tokens: SplitBatch, rows: np.ndarray, lexicon: Lexicon) -> dict[int, Meanings]:
    found, starts = defaultdict[int, Meanings](dict), tokens.starts.tolist()
    for row, token in zip(rows.tolist(), tokens.table.take(rows).tolist(), strict=True):
        place, meaning = token[0], lexicon.meaning(*tokens.text_and_core(token))
        if meaning.meant or meaning.odd:
            found[place][row - starts[place]] = meaning
    return found


@native
def _mark_joins(
    keys: np.ndarray, table: np.ndarray, buckets: np.ndarray, entries: np.ndarray, found: np.ndarray
) -> None:
    """The texts with three single characters in a row, or the pieces of a far likelier word."""
    for first in range(len(table) - 1):
        text = table[first]["text"]
        hashed, length, cost, begins_a_word = np.uint64(0), 0, 0.0, True
        for row in range(first, min(first + 3, len(table))):
            token = table[row]
            if token["text"] != text:
                break
            length += token["key_end"] - token["key_start"]
            cost += token["cost"]
            if row == first + 2 and length == 3:
                found[text] = True
            if not begins_a_word:
                continue
            for place in range(token["key_start"], token["key_end"]):
                hashed = extended(hashed, keys[place])
            if row > first and cost > GAIN:
                begins_a_word, as_one = look_up(buckets, entries, hashed)
                found[text] |= cost - as_one >= GAIN
