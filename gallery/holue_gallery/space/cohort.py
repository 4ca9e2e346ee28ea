"""Scores an author by the rare words that two accounts share, and against other authors.

An account that writes like many people is close to many of them, and so is a banned author who
does. A score therefore counts only for how far it stands above those of the nearest others, which
speaker verification calls adaptive score normalisation.

That gives each probe a term for each class, which reaches the kernel as its bias.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.constants import Constants
from holue_gallery.data import Data
from holue_gallery.probes import Probes
from holue_gallery.space.prototypes import Geometry
from holue_gallery.tensors import Parts, ReadPart, read_tensors, write_tensors
from holue_gallery.words.vocabulary import BUCKETS, totals


class CohortConfig(Constants):
    words: float = 3.0  # the weight of the cosine of two vocabularies, against that of the μ
    common: float = 0.6  # a word that a larger share of the authors use counts for nothing
    nearest: int = 2  # others, whose mean score is the level to stand above
    of_probe: float = 0.6  # how much of the probe's level is taken off,
    of_class: float = 0.4  # and of the class's
    max_authors: int = 1000  # of the background


@dataclass(frozen=True)
class Cohort:
    """A row for each class, then for each of the background's authors."""

    directions: Tensor
    vocabularies: csr_array  # of unit length
    rarity: np.ndarray  # of each word
    classes: int
    config: CohortConfig

    @classmethod
    def fit(cls, data: Data, geometry: Geometry, config: CohortConfig) -> Cohort:
        named = (geometry.weight > 0) & ~data.is_example & (data.author > 0)
        named &= torch.isin(data.author, data.author[named].unique()[: config.max_authors])
        row = data.label.clamp(min=0)
        row[named] = data.classes + data.author[named].unique(return_inverse=True)[1]
        count, weight = int(row.max()) + 1, geometry.weight * (named | data.is_example)
        sums = torch.zeros(count, geometry.mu.shape[1])
        directions = normalize(sums.index_add_(0, row, geometry.mu * weight[:, None]))
        counts = totals(data.whole.words, row.numpy(), weight.numpy(), count)
        users = np.bincount(counts.indices, minlength=BUCKETS).clip(1)
        rarity = np.log((count + 2) / (users + 1), dtype=np.float32)
        rarity[users > config.common * count] = 0
        return cls(directions, _vocabularies(counts, rarity), rarity, data.classes, config)

    def enrolling(self, directions: Tensor, counts: csr_array) -> Cohort:
        """With these authors in the places of the first classes."""
        rest = slice(len(directions), None)
        return replace(
            self,
            directions=torch.cat([directions, self.directions[rest]]),
            vocabularies=vstack([_vocabularies(counts, self.rarity), self.vocabularies[rest]]),
        )

    def bias(self, mu: Tensor, probes: Probes) -> Tensor:
        words = self._shared_words(_vocabularies(probes.words, self.rarity))
        level = self._level(mu @ self.directions.T + words)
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
        return cls(directions, words, found["rarity"].numpy(), classes, config)

    @cached_property
    def _by_word(self) -> csr_array:
        return self.vocabularies.T.tocsr()

    @cached_property
    def _handicaps(self) -> Tensor:
        own = slice(self.classes)
        words = self._shared_words(self.vocabularies[own])
        return self.config.of_class * self._level(self.directions[own] @ self.directions.T + words)

    def _shared_words(self, vocabularies: csr_array) -> Tensor:
        """They are summed on the host, where the text is."""
        cosines = torch.from_numpy((vocabularies @ self._by_word).toarray())
        return self.config.words * cosines.to(self.directions.device, non_blocking=True)

    def _level(self, scores: Tensor) -> Tensor:
        """The best is left out, since it may be the same person."""
        return scores.topk(min(self.config.nearest + 1, scores.shape[1])).values[:, 1:].mean(1)


def _vocabularies(counts: csr_array, rarity: np.ndarray) -> csr_array:
    weights = np.sqrt(counts.data) * rarity[counts.indices]
    row = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    weights /= np.sqrt(np.bincount(row, weights**2)).clip(1e-6)[row]
    weighed = csr_array((weights, counts.indices, counts.indptr), counts.shape, copy=True)
    weighed.eliminate_zeros()
    return weighed
