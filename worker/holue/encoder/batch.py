"""A batch's texts as what the backbone is to average, and its means as their probes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import embedding_bag

from holue.encoder.ngrams import read_ngrams
from holue.encoder.rows import Rows
from holue.encoder.tokenizer import Tokenization
from holue.encoder.windows import MAX_TOKENS
from holue_gallery.probes import Probes
from holue_gallery.ragged import lengths_of, starts_of
from holue_gallery.tensors import upload


class Excerpt(NamedTuple):
    """Where a probe lies: in which of its item's texts, and in that text's normalised form."""

    text: int
    start: int
    end: int


class Batch:
    """Each item is one text, or several of one account. Its texts share one length limit."""

    def __init__(self, tokenizer: Tokenization, items: Sequence[Sequence[str]]) -> None:
        self.tokenizer = tokenizer
        self.plain = [texts or [""] for texts in items]
        texts = [*chain.from_iterable(self.plain)]
        self.tokens = tokenizer.tokens(texts)
        counts = lengths_of(self.plain)
        firsts = starts_of(counts)  # each item's first text
        owners = np.arange(len(counts)).repeat(counts)

        starts = self.tokens.ids.starts
        item_starts = starts[firsts]
        totals = item_starts[1:] - item_starts[:-1]
        self.empty = np.add.reduceat(lengths_of(texts), firsts[:-1]) == 0
        self.too_long = totals > MAX_TOKENS
        self.unknown_tokens = self._mostly_unknown(firsts)

        lengths = np.minimum(starts[1:], item_starts[owners] + MAX_TOKENS) - starts[:-1]
        is_read = lengths > 0
        is_read[firsts[:-1]] |= totals == 0  # only such an item gets a window with no text
        (self.read,) = is_read.nonzero()  # the places of the texts that are read
        self.text_items = owners[self.read]
        self.text_numbers = self.read - firsts[self.text_items]
        self.plan = tokenizer.plan(lengths[self.read])
        self.rows = self._rows()

    def _rows(self) -> Rows:
        ids, passes = self.tokens.ids, self.plan.passes
        first = ids.starts[self.read[passes.text]] + passes.start
        marked = self.tokenizer.marked(ids.values, first, passes.end - passes.start)
        return Rows(marked.values, marked.sizes, self.plan.ranges)

    def _mostly_unknown(self, firsts: np.ndarray) -> np.ndarray:
        """For each item, whether unknown tokens hide most of its letters. Emoji hide nothing."""
        found = np.zeros(len(self.plain), bool)
        of_words, unknown = self.tokens.of_words, self.tokenizer.unknown
        is_unknown = of_words.values == unknown
        if not is_unknown.any():
            return found
        (having,) = of_words.where(is_unknown).sizes.nonzero()
        hidden = np.zeros(len(of_words), np.int64)
        hidden[having] = [*map(self._hidden_letters, self.tokens.words.distinct(having))]
        of_items = np.add.reduceat(self.tokens.words.totals(hidden), firsts[:-1])
        for item in of_items.nonzero()[0].tolist():
            found[item] = 2 * of_items[item] > _letters("".join(self.plain[item]))
        return found

    def _hidden_letters(self, word: str) -> int:
        if not _letters(word):
            return 0
        placed, unknown = self.tokenizer.placed(word), self.tokenizer.unknown
        return sum(_letters(word[start:end]) for token, (start, end) in placed if token == unknown)


class Encoded:
    """Its bookkeeping is done on the host, so that nothing here waits for a GPU."""

    def __init__(self, batch: Batch, means: Tensor) -> None:
        self._batch, self._plan, self._means = batch, batch.plan, means
        # For each item: its texts as they were read, and what was wrong with them.
        self.plain = batch.plain
        self.empty = batch.empty
        self.too_long = batch.too_long
        self.unknown_tokens = batch.unknown_tokens
        # For each text that was read: its item, and its place within that.
        self.text_items = batch.text_items
        self.text_numbers = batch.text_numbers

    @cached_property
    def probes(self) -> Probes:
        """As the backbone pools its token states."""
        return self._combine(self._plan.sources, self._rows(first_tokens=False))

    @cached_property
    def first_tokens(self) -> Probes:
        """The windows and passages alone, from the state of [CLS], which follows a pass's mean."""
        sources = np.minimum(self._plan.sources + 1, len(self._means) - 1)
        return self._combine(sources, self._rows(first_tokens=True))

    @cached_property
    def with_ngrams(self) -> Probes:
        """As `probes`, for a gallery that reads words."""
        ngrams = read_ngrams(self._batch.tokens, self._plan, self._batch.read)
        return replace(self.probes, ngrams=ngrams)

    def text_of(self, first_tokens: bool) -> Tensor:
        """For each probe, its text's place among those that were read."""
        return upload(self._plan.probes.text[self._rows(first_tokens)], self._means.device)

    def place(self, row: int, first_tokens: bool = False) -> Excerpt:
        probes, row = self._plan.probes, self._rows(first_tokens)[row]
        item, number = self.text_items[probes.text[row]], self.text_numbers[probes.text[row]]
        tokens = self._batch.tokenizer.placed(self.plain[item][number])
        offsets = [place for _, place in tokens] or [(0, 0)]
        return Excerpt(int(number), offsets[probes.start[row]][0], offsets[probes.end[row] - 1][1])

    def _rows(self, first_tokens: bool) -> np.ndarray:
        """Those of the plan's probes that such a view has."""
        of_passes = self._plan.probes.of_passes
        return of_passes.nonzero()[0] if first_tokens else np.arange(len(of_passes))

    def _combine(self, sources: np.ndarray, rows: np.ndarray) -> Probes:
        probes, device = self._plan.probes, self._means.device
        lengths, items = probes.end - probes.start, self.text_items[probes.text]
        columns = [sources, probes.first_source, rows]
        columns += [each[rows] for each in (lengths, probes.is_span, items)]
        sent = upload(np.concatenate(columns), device)  # one copy for all
        picked, firsts, kept, tokens, kind, owner = sent.split_with_sizes([*map(len, columns)])
        weights = upload(self._plan.weights, device)

        sums = embedding_bag(picked, self._means, firsts, mode="sum", per_sample_weights=weights)
        vectors = sums if len(rows) == len(sums) else sums[kept]
        is_span = kind.bool()
        vectors /= vectors.norm(dim=1).clamp(min=1e-12).masked_fill(is_span, 1)[:, None]
        return Probes(vectors, tokens, is_span, owner, len(self.plain))


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))
