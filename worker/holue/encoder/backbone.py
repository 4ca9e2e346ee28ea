"""The frozen transformer: token ids in, mean token states out."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from holue.encoder import Arithmetic
from holue.encoder.files import BackboneFiles
from holue.encoder.rows import Rows
from holue_gallery.errors import HolueError
from holue_gallery.tensors import upload

log = logging.getLogger(__name__)

LEAST_BUDGET = 256  # tokens


class Backbone(ABC):
    arithmetic: Arithmetic = "float"
    token_budget: int  # of a pass

    def __init__(self, device: str) -> None:
        self.device = device

    @abstractmethod
    def sums(self, passes: Sequence[Rows]) -> Tensor:
        """The sum of the token states in each range of each pass, in fp32."""

    @abstractmethod
    def next_pass(self, lengths: np.ndarray, total: int) -> int:
        """How many rows of these falling lengths make a pass. The batch has `total` tokens."""

    def means(self, rows: Rows) -> Tensor:
        """The mean of the token states in each range."""
        longest_first = np.argsort(-rows.lengths, kind="stable")
        sums = self._sums_within_memory(rows.take(longest_first))
        as_given = rows.range_numbers(longest_first).argsort()
        sizes = rows.sizes.astype(np.float32)
        return sums[upload(as_given, self.device)] / upload(sizes, self.device)[:, None]

    def passes(self, rows: Rows) -> list[Rows]:
        """Cuts up rows that are sorted from the longest down."""
        passes, first = [], 0
        while first < len(rows.lengths):
            candidates = rows.lengths[first : first + self.token_budget]
            end = first + max(self.next_pass(candidates, len(rows.ids)), 1)
            passes.append(rows.cut(first, end))
            first = end
        return passes

    def _sums_within_memory(self, rows: Rows) -> Tensor:
        while True:
            passes = self.passes(rows)
            try:
                return self.sums(passes)
            except torch.OutOfMemoryError:
                largest = max(len(each.ids) for each in passes)
                if min(self.token_budget, largest) <= LEAST_BUDGET:
                    raise
                self.token_budget = max(min(self.token_budget, largest) // 2, LEAST_BUDGET)
                log.warning("out of memory; going on with %d tokens a pass", self.token_budget)


def check_against(plain: Backbone, fast: Backbone, files: BackboneFiles, tolerance: float) -> None:
    """Raises unless the two give random tokens the same states, to this relative error."""
    lengths = np.array([70, 9, 33])
    ids = np.random.default_rng(0).integers(5, files.config["vocab_size"], lengths.sum())
    trial = Rows(ids, lengths, np.array([(0, 0, 70), (0, 3, 4), (1, 0, 9), (2, 1, 17)]))
    expected = plain.sums([trial])
    errors = (fast.sums([trial]) - expected).norm(dim=1) / expected.norm(dim=1)
    if not errors.max() < tolerance:
        raise HolueError(f"the fast form of {files.name} disagrees with the model")
