"""Gathers the directions and vocabularies of the enrolled authors and of the background's."""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.fit.data import Data
from holue_gallery.fit.geometry import Geometry
from holue_gallery.space.cohort import Cohort, CohortConfig, word_weights
from holue_gallery.words.vocabulary import BUCKETS, totals


def fit_cohort(data: Data, geometry: Geometry, config: CohortConfig) -> Cohort:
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
    return Cohort(directions, _vocabularies(counts, rarity), rarity, data.classes, config)


def with_authors(cohort: Cohort, directions: Tensor, counts: csr_array) -> Cohort:
    """With these authors in the places of the first classes."""
    rest = slice(len(directions), None)
    return replace(
        cohort,
        directions=torch.cat([directions, cohort.directions[rest]]),
        vocabularies=vstack([_vocabularies(counts, cohort.rarity), cohort.vocabularies[rest]]),
    )


def _vocabularies(counts: csr_array, rarity: np.ndarray) -> csr_array:
    cells = word_weights(counts, rarity), counts.indices, counts.indptr
    weighed = csr_array(cells, counts.shape, copy=True)
    weighed.eliminate_zeros()
    return weighed
