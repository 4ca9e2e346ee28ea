"""The n-grams of the words that each probe covers."""

from collections.abc import Sequence

import numpy as np

from holue.encoder import windows
from holue.encoder.tokenizer import Tokenization
from holue_gallery.ngrams import Ngrams, SplitTexts


def read_ngrams(
    tokenizer: Tokenization, plain: Sequence[str], lengths: Sequence[int], read: Sequence[int]
) -> Ngrams:
    """A row for each probe. Each text has `lengths` tokens, of which the first are `read`."""
    texts = SplitTexts.of(plain)
    tables = [windows.plan(length, tokenizer.cutting).probes for length in read]
    text = np.arange(len(plain)).repeat([len(table) for table in tables])
    edges = np.concatenate([[0], tokenizer.sizes(texts.distinct)[texts.words].cumsum()])
    # With BERT's tokenizer this is 1. Others cut a word alone a little differently.
    stretch = np.diff(edges[texts.starts]) / np.maximum(lengths, 1)
    start, end = edges[texts.starts[text]] + np.concatenate(tables).T[:2] * stretch[text]
    first = (edges.searchsorted(start, "right") - 1).clip(
        texts.starts[text], texts.starts[text + 1] - 1
    )
    return Ngrams.of(texts, first, edges.searchsorted(end).clip(first + 1, texts.starts[text + 1]))
