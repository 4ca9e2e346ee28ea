"""Backbone vectors of a batch of texts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.tensors import upload
from holue_gallery.words.ngrams import Ngrams
from holue_gallery.words.vocabulary import count_words, totals, words_of_each


@dataclass(frozen=True)
class Probes:
    """A row for each window and each span of each text, in the order of the texts.

    Every text has at least one window. A span is a sentence-sized stretch of it.
    """

    vectors: Tensor  # P × d; a window's has unit length
    tokens: Tensor  # P: how many each covers
    is_span: Tensor  # P
    owner: Tensor  # P: the text's place in the batch
    count: int  # of texts
    ngrams: Ngrams | None = None  # a row for each probe, if the gallery reads words
    words: csr_array | None = None  # likewise, of an author gallery's whole texts or pools

    @property
    def are_whole(self) -> bool:
        """Whether each text has only its one window, as a short text or a pool has."""
        return self.owner.shape[0] == self.count

    @cached_property
    def text_tokens(self) -> Tensor:
        """For each text, the tokens that its windows cover."""
        return self.total(self.tokens.masked_fill(self.is_span, 0))

    @property
    def texts(self) -> list[str]:
        """The words that each probe covers, as the encoder read them."""
        assert self.ngrams
        return self.ngrams.covered.strings()

    @cached_property
    def variety(self) -> Tensor:
        """For each text, the share of it that is no repeat. It is 1 where words are not read."""
        if self.ngrams is None:
            return self.vectors.new_ones(self.count)
        return self.highest(upload(self.ngrams.covered.variety(), self.vectors.device))

    @cached_property
    def columns_of(self) -> dict[object, Tensor]:
        """What evidence that several models share has made of these probes."""
        return {}

    def where(self, keep: Tensor) -> Probes:
        """The same texts, with only some of their probes."""
        columns = self.vectors, self.tokens, self.is_span, self.owner
        vectors, tokens, is_span, owner = (column[keep] for column in columns)
        ngrams = self.ngrams and self.ngrams.take(keep.numpy())
        words = None if self.words is None else self.words[keep.numpy()]
        return Probes(vectors, tokens, is_span, owner, self.count, ngrams, words)

    def with_words(self, plain: Sequence[str]) -> Probes:
        """For probes of one whole text each."""
        return replace(self, words=count_words(words_of_each(plain)))

    def of(self, texts: Tensor) -> Probes:
        """The probes of the texts in a mask, renumbered."""
        kept = self.where(texts[self.owner])
        return kept.regroup(texts.cumsum(0) - 1, int(texts.sum()))

    def regroup(self, group: Tensor, count: int) -> Probes:
        """As if each text were part of the text numbered `group[text]`."""
        return replace(self, owner=group[self.owner], count=count)

    def total(self, values: Tensor) -> Tensor:
        """For each text, the sum of its probes' values."""
        return values.new_zeros((self.count, *values.shape[1:])).index_add_(0, self.owner, values)

    def highest(self, values: Tensor) -> Tensor:
        """For each text, the largest of its probes' values. NaN is largest."""
        found = values.new_zeros(self.count)
        return found.scatter_reduce_(0, self.owner, values, "amax", include_self=False)

    def best(self, values: Tensor) -> Tensor:
        """For each text, the row of its first probe with the largest value. NaN is largest."""
        values = values.nan_to_num(torch.finfo(values.dtype).max)
        peak = self.highest(values)
        rows = torch.arange(len(values), device=values.device)
        rows = rows.masked_fill(values != peak.take(self.owner), len(values) - 1)
        first = rows.new_zeros(self.count)
        return first.scatter_reduce_(0, self.owner, rows, "amin", include_self=False)

    def pooled(self) -> Probes:
        """One probe for each text: the mean of its windows, weighted by length."""
        weight = self.tokens.clamp(min=1) * ~self.is_span
        vectors = normalize(self.total(self.vectors * weight[:, None]))
        owner = torch.arange(self.count, device=vectors.device)
        ngrams = self.ngrams and self.ngrams.averaged(
            self.owner.numpy(), weight.numpy(), self.count
        )
        return Probes(vectors, self.text_tokens, owner < 0, owner, self.count, ngrams, self.words)

    def averaged(self, owner: np.ndarray | None = None) -> tuple[Probes, Tensor]:
        """Pools each item's whole texts, as `Probes.of_pools` does.

        Words are summed on the host. So probes on a GPU need the host's copy of their `owner`,
        since reading it back would wait for the device.
        """
        weight, words = self.tokens.clamp(min=1).float(), self.words
        if words is not None:
            owner = self.owner.numpy() if owner is None else owner
            words = totals(words, owner, np.ones(len(owner)), self.count)
        sums = map(self.total, (self.vectors * weight[:, None], weight, weight.square()))
        return self.of_pools(words, *sums)

    @classmethod
    def of_pools(
        cls, words: csr_array | None, vectors: Tensor, tokens: Tensor, squares: Tensor
    ) -> tuple[Probes, Tensor]:
        """A probe for each pool of texts, and how many texts it is worth.

        It takes the sums of their vectors times their tokens, of their tokens, and of the squares
        of those. The mean is not normalised: that would push it away from the background's centre.
        """
        size, owner = tokens.square() / squares, torch.arange(len(tokens), device=tokens.device)
        means, usual = vectors / tokens[:, None], (tokens / size).long()
        return cls(means, usual, owner < 0, owner, len(owner), words=words), size

    def pack(self) -> list[bytes]:
        """For each text, fp16 rows: the token count (negative for a span), then the vector."""
        lengths = torch.where(self.is_span, -self.tokens, self.tokens)
        rows = torch.cat([lengths[:, None], self.vectors], 1).half().cpu()
        sizes = self.total(torch.ones_like(self.owner)).tolist()
        return [part.numpy().tobytes() for part in rows.split(sizes)]

    @classmethod
    def unpack(cls, packed: Sequence[bytes], dimension: int) -> Probes:
        rows = torch.frombuffer(bytearray().join(packed), dtype=torch.half).view(-1, dimension + 1)
        sizes = torch.tensor([len(text) // (2 * (dimension + 1)) for text in packed])
        lengths = rows[:, 0].long()
        owner = torch.repeat_interleave(sizes)
        return cls(rows[:, 1:].float(), lengths.abs(), lengths < 0, owner, len(packed))
