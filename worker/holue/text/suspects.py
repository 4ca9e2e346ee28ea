"""Looks through a whole batch for signs of disguises, so that few texts need a search."""

from collections.abc import Sequence

import numpy as np

from holue.text.lexicon import GAIN, SIGNS, Lexicon
from holue_gallery.words.characters import MIX
from holue_gallery.words.splitting import SplitTexts


def suspects(plains: Sequence[str], lexicon: Lexicon) -> list[int]:
    """The places of those that may be disguised."""
    traits = lexicon.traits(texts := SplitTexts(plains))
    found = (texts.totals(traits["signs"]) >= SIGNS) | _may_join(texts, traits, lexicon)
    return np.flatnonzero(found).tolist()


def _may_join(texts: SplitTexts, traits: np.ndarray, lexicon: Lexicon) -> np.ndarray:
    """Whether each has three single characters in a row, or the pieces of a far likelier word."""
    found = np.zeros(len(texts.starts) - 1, bool)
    owner = np.arange(len(found)).repeat(np.diff(texts.starts))
    hashes, lengths, costs = (traits[name][texts.words] for name in ("hash", "length", "cost"))
    shifts = (MIX ** np.arange(lengths.max(initial=0) + 1, dtype=np.uint64))[lengths]
    joined, length, cost = hashes, lengths, costs
    for more in 1, 2:
        joined = hashes[:-more] + shifts[:-more] * joined[1:]
        length, cost = length[:-1] + lengths[more:], cost[:-1] + costs[more:]
        likely = (cost - lexicon.costs_by_hash(joined) >= GAIN) | ((length == 3) & (more == 2))
        found[owner[more:][likely & (owner[more:] == owner[:-more])]] = True
    return found
