"""Looks through a whole batch for words that were cut up, so that few texts need a search."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import numpy as np

from holue.text.lexicon import GAIN, Lexicon, Token, hashes_of
from holue_gallery.characters import MIX


def may_join(texts: Sequence[list[Token]], lexicon: Lexicon) -> list[bool]:
    """Whether each has three single characters in a row, or the pieces of a far likelier word."""
    if not (tokens := [*chain.from_iterable(texts)]):
        return []
    owner = np.arange(len(texts)).repeat([*map(len, texts)])
    hashes, lengths = hashes_of([*map(attrgetter("key"), tokens)])
    costs = np.fromiter(map(attrgetter("cost"), tokens), float)
    shifts = (MIX ** np.arange(lengths.max() + 1, dtype=np.uint64))[lengths]
    joined, length, cost, found = hashes, lengths, costs, np.zeros(len(texts), bool)
    for more in 1, 2:
        joined = hashes[:-more] + shifts[:-more] * joined[1:]
        length, cost = length[:-1] + lengths[more:], cost[:-1] + costs[more:]
        likely = (cost - lexicon.costs_by_hash(joined) >= GAIN) | ((length == 3) & (more == 2))
        found[owner[more:][likely & (owner[more:] == owner[:-more])]] = True
    return found.tolist()
