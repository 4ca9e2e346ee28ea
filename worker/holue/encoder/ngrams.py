"""The n-grams of the words that each probe covers."""

import numpy as np

from holue.encoder.tokens import Tokens
from holue.encoder.windows import Plan
from holue_gallery.ragged import starts_of
from holue_gallery.words.ngrams import Ngrams


def read_ngrams(tokens: Tokens, plan: Plan, planned: np.ndarray) -> Ngrams:
    """A row for each probe. `planned` has the place in `tokens` of each of the plan's texts."""
    texts, text = tokens.words, planned[plan.probes.text]
    edges = starts_of(tokens.of_words.sizes[texts.words])  # each word's first token
    text_edges = edges[texts.starts]
    # With BERT's tokenizer this is 1. Others cut a word alone a little differently.
    scale = ((text_edges[1:] - text_edges[:-1]) / np.maximum(tokens.ids.sizes, 1))[text]
    start = np.floor(text_edges[text] + plan.probes.start * scale).astype(np.int64)
    end = np.ceil(text_edges[text] + plan.probes.end * scale).astype(np.int64)
    lowest, highest = texts.starts[text], texts.starts[text + 1]
    first = (edges.searchsorted(start, "right") - 1).clip(lowest, highest - 1)
    return Ngrams.of(texts, first, edges.searchsorted(end).clip(first + 1, highest))
