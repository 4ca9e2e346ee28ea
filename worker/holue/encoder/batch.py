"""Collects texts' plans: what the backbone is to average, and how that becomes their probes."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from more_itertools import flatten
from torch import Tensor
from torch.nn.functional import embedding_bag

from holue.encoder import windows
from holue.encoder.backbone import upload
from holue.encoder.ngrams import read_ngrams
from holue.encoder.tokenizer import Tokenization
from holue_gallery.probes import Probes


class Place(NamedTuple):
    """Where a probe lies: in which of its item's texts, and in that text's normalised form."""

    text: int
    start: int
    end: int


class PlannedText(NamedTuple):
    item: int
    number: int  # within the item
    plan: windows.Plan
    place: int  # among all of the batch's texts, of which some may have no plan


class Batch:
    def __init__(self, tokenizer: Tokenization, plain: list[list[str]]) -> None:
        self.plain = plain  # for each item, its texts as they were read
        # For each item: empty, too_long, unknown_tokens.
        self.problems = [[] if any(texts) else ["empty"] for texts in plain]
        self.tokenizer, self.tokens = tokenizer, tokenizer.tokens([*flatten(plain)])
        self.texts: list[PlannedText] = []
        self.rows: list[array[int]] = []
        self.ranges: list[Sequence[windows.Range]] = []
        self._prefix, self._suffix = array("i", tokenizer.prefix), array("i", tokenizer.suffix)

    def add(self, item: int, number: int, place: int, length: int) -> None:
        """So many of that text's tokens."""
        prefix, ids, suffix = self._prefix, self.tokens.ids[place], self._suffix
        plan = windows.plan(length, cutting := self.tokenizer.cutting)
        for start, end in plan.passes:
            self.rows.append(prefix + ids[start:end] + suffix)
            self.ranges.append(_ranges(end - start, len(prefix), len(suffix), cutting))
        self.texts.append(PlannedText(item, number, plan, place))


class Encoded:
    """Its bookkeeping is done on the host, so that nothing here waits for a GPU."""

    def __init__(self, batch: Batch, means: Tensor) -> None:
        self.plain, self.problems, self.texts = batch.plain, batch.problems, batch.texts
        self.empty, self.too_long, self.unknown_tokens = (
            np.array([name in each for each in batch.problems], bool)
            for name in ("empty", "too_long", "unknown_tokens")
        )
        self._tokenizer, self._tokens = batch.tokenizer, batch.tokens
        plans = [text.plan for text in batch.texts]
        self._means, self._table = means, np.concatenate([plan.probes for plan in plans])
        counts, terms, sizes = np.array([(len(p.probes), len(p.sources), p.means) for p in plans]).T
        # For each text that was read: its item, and its place within that.
        self.text_items = np.array([text.item for text in batch.texts])
        self.text_numbers = np.array([text.number for text in batch.texts])
        self._text = np.arange(len(plans)).repeat(counts)
        self._sources = np.concatenate([p.sources for p in plans]) + (
            sizes.cumsum() - sizes
        ).repeat(terms)
        self._weights = np.concatenate([plan.weights for plan in plans])
        self._whole = np.flatnonzero(self._table[:, 3])

    @cached_property
    def probes(self) -> Probes:
        """As the backbone pools its token states."""
        return self._combine(self._sources, np.arange(len(self._table)))

    @cached_property
    def first_tokens(self) -> Probes:
        """The windows and passages alone, from the state of [CLS], which follows a pass's mean."""
        return self._combine(np.minimum(self._sources + 1, len(self._means) - 1), self._whole)

    @cached_property
    def with_ngrams(self) -> Probes:
        """As `probes`, for a gallery that reads words."""
        *_, plans, places = zip(*self.texts, strict=True)
        return replace(self.probes, ngrams=read_ngrams(self._tokens, places, plans))

    def text_of(self, first_tokens: bool) -> Tensor:
        """For each probe, its text's place in `texts`."""
        return upload(self._text[self._whole] if first_tokens else self._text, self._means.device)

    def place(self, row: int, first_tokens: bool = False) -> Place:
        row = int(self._whole[row]) if first_tokens else row
        text, (start, end, *_) = self.texts[self._text[row]], self._table[row]
        tokens = self._tokenizer.placed(self.plain[text.item][text.number])
        offsets = [place for _, place in tokens] or [(0, 0)]
        return Place(text.number, offsets[start][0], offsets[end - 1][1])

    def _combine(self, sources: np.ndarray, rows: np.ndarray) -> Probes:
        (start, end, is_span, _, terms), device = self._table.T, self._means.device
        items = np.array([text.item for text in self.texts])[self._text]
        columns = np.stack([(end - start)[rows], is_span[rows], items[rows], rows])
        arrays = columns, sources, terms.cumsum() - terms, self._weights
        (tokens, kind, owner, kept), picked, offsets, weights = (upload(x, device) for x in arrays)
        sums = embedding_bag(picked, self._means, offsets, mode="sum", per_sample_weights=weights)
        vectors = sums if len(rows) == len(sums) else sums[kept]
        vectors /= vectors.norm(dim=1).clamp(min=1e-12).masked_fill(kind.bool(), 1)[:, None]
        return Probes(vectors, tokens, kind.bool(), owner, len(self.plain))


@lru_cache(maxsize=512)
def _ranges(
    length: int, before: int, after: int, cutting: windows.Cutting
) -> Sequence[windows.Range]:
    spans = ((before + start, before + end) for start, end in windows.spans(length, cutting))
    return [(0, 1 if cutting.first_token else before + length + after), (0, 1), *spans]
