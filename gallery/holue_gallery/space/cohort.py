"""Scores an author by the rare words that two accounts share, and against other authors.

An account that writes like many people is close to many of them, and so is a banned author who
does. A score therefore counts only for how far it stands above those of the nearest others, which
speaker verification calls adaptive score normalisation.

That gives each probe a term for each class, which reaches the kernel as its bias.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.native import native
from holue_gallery.probes import Probes
from holue_gallery.tensors import Parts, ReadPart, read_tensors, upload, write_tensors
from holue_gallery.words.vocabulary import BUCKETS
from holue_kernels import linear


class CohortConfig(Constants):
    words: float = 3.0  # the weight of the cosine of two vocabularies, against that of the μ
    common: float = 0.6  # a word that a larger share of the authors use counts for nothing
    nearest: int = 2  # others, whose mean score is the level to stand above
    of_probe: float = 0.6  # how much of the probe's level is taken off,
    of_class: float = 0.4  # and of the class's
    max_authors: int = 1000  # of the background


_Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]  # each row's start; the cells' columns, values


@dataclass(frozen=True)
class Cohort:
    """A row for each class, then for each of the background's authors."""

    directions: Tensor
    vocabularies: csr_array  # of unit length
    rarity: np.ndarray  # of each word
    classes: int
    config: CohortConfig

    def bias(self, mu: Tensor, probes: Probes) -> Tensor:
        assert probes.words is not None
        words = self._shared_words(probes.words, word_weights(probes.words, self.rarity))
        level = self._level(linear(mu, self.directions).add_(words))
        return words[:, : self.classes] - self.config.of_probe * level[:, None] - self._handicaps

    def pack(self) -> Parts:
        words = self.vocabularies
        arrays = {
            "weights": words.data.astype(np.float16),
            "words": words.indices.astype(np.int32),
            "starts": words.indptr,
            "rarity": self.rarity,
        }
        tensors = {name: torch.from_numpy(each) for name, each in arrays.items()}
        return {"cohort": write_tensors(tensors | {"directions": self.directions.half()})}

    @classmethod
    def unpack(cls, read: ReadPart, classes: int, config: CohortConfig, device: str) -> Cohort:
        found = read_tensors(read("cohort"))
        cells = found["weights"].float().numpy(), found["words"].numpy(), found["starts"].numpy()
        directions = found["directions"].float().to(device)
        words = csr_array(cells, (len(directions), BUCKETS))
        words.check_format()  # the loop that reads it checks no bounds
        return cls(directions, words, found["rarity"].numpy(), classes, config)

    @cached_property
    def _by_word(self) -> _Sparse:
        """For each word, the authors who use it, and its weight in their vocabularies."""
        users = self.vocabularies.T.tocsr()
        return _sparse(users, users.data)

    @cached_property
    def _handicaps(self) -> Tensor:
        own = self.vocabularies[: self.classes]
        cosines = linear(self.directions[: self.classes], self.directions)
        return self.config.of_class * self._level(cosines + self._shared_words(own, own.data))

    def _shared_words(self, texts: csr_array, weights: np.ndarray) -> Tensor:
        """For each row and author. They are summed on the host, where the text is."""
        sums = np.zeros((texts.shape[0], len(self.directions)), np.float32)
        _add_product(sums, _sparse(texts, weights), self._by_word)
        return upload(self.config.words * sums, self.directions.device)

    def _level(self, scores: Tensor) -> Tensor:
        """The best is left out, since it may be the same person."""
        return scores.topk(min(self.config.nearest + 1, scores.shape[1])).values[:, 1:].mean(1)


def word_weights(counts: csr_array, rarity: np.ndarray) -> np.ndarray:
    """For each cell, so that every row has unit length."""
    weights = np.sqrt(counts.data) * rarity[counts.indices]
    row = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    weights /= np.sqrt(np.bincount(row, weights**2)).clip(1e-6)[row]
    return weights


def _sparse(cells: csr_array, values: np.ndarray) -> _Sparse:
    """In fixed types, so that `_add_product` is compiled only once."""
    return cells.indptr.astype(np.int64), cells.indices.astype(np.uint32), values.astype(np.float32)


@native
def _add_product(sums: np.ndarray, left: _Sparse, right: _Sparse) -> None:
    """scipy would first build the product as a sparse matrix, which takes several times as long."""
    starts, words, weights = left
    firsts, authors, shares = right
    for row in range(len(sums)):
        for cell in range(starts[row], starts[row + 1]):
            word, weight = words[cell], weights[cell]
            for place in range(firsts[word], firsts[word + 1]):
                sums[row, authors[place]] += weight * shares[place]
