"""The n-grams of the words that each probe covers."""

from collections.abc import Sequence

import numpy as np

from holue.encoder import windows
from holue.encoder.tokens import Tokens
from holue_gallery.words.ngrams import Ngrams


def read_ngrams(tokens: Tokens, some: Sequence[int], plans: Sequence[windows.Plan]) -> Ngrams:
    """A row for each probe of `some` of the texts, which have these plans."""
    texts, tables = tokens.words, [plan.probes for plan in plans]
    text = np.repeat(some, [*map(len, tables)])
    edges = np.concatenate([[0], tokens.sizes[texts.words].cumsum()])
    # With BERT's tokenizer this is 1. Others cut a word alone a little differently.
    stretch = np.diff(edges[texts.starts]) / np.maximum([*map(len, tokens.ids)], 1)
    start, end = edges[texts.starts[text]] + np.concatenate(tables).T[:2] * stretch[text]
    first = (edges.searchsorted(start, "right") - 1).clip(
        texts.starts[text], texts.starts[text + 1] - 1
    )
    return Ngrams.of(texts, first, edges.searchsorted(end).clip(first + 1, texts.starts[text + 1]))
