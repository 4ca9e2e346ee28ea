"""The frozen transformer: token ids in, mean token states out."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from holue.encoder.files import BackboneFiles
from holue.encoder.windows import Range, batches
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

LEAST_BUDGET = 256  # tokens


class Pass(NamedTuple):
    """The input of one forward pass."""

    ids: np.ndarray  # rows × longest, padded
    lengths: np.ndarray
    ranges: np.ndarray  # each: row, first token, end

    @property
    def real(self) -> np.ndarray:
        """Which of `ids` are not padding."""
        return np.arange(self.ids.shape[1]) < self.lengths[:, None]


class Backbone(ABC):
    token_budget: int  # of a pass

    def __init__(self, files: BackboneFiles, device: str) -> None:
        self._padding, self.device = files.config.get("pad_token_id") or 0, device

    @abstractmethod
    def sums(self, passes: Iterable[Pass]) -> Tensor:
        """The sum of the token states in each range of each pass, in fp32."""

    def groups(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """The rows of each pass."""
        return batches(lengths, self.token_budget)

    def pool(self, rows: Sequence[Sequence[int]], ranges: Sequence[Sequence[Range]]) -> Tensor:
        """The mean of the token states in each range of each row, in the order given."""

        def build(group: list[int]) -> Pass:
            lengths = np.array([len(rows[index]) for index in group])
            ids = np.full((len(group), lengths.max()), self._padding)
            tokens = np.concatenate([rows[index] for index in group])
            ids[np.arange(ids.shape[1]) < lengths[:, None]] = tokens
            picks = [(row, *pick) for row, index in enumerate(group) for pick in ranges[index]]
            return Pass(ids, lengths, np.array(picks))

        while True:
            groups = list(self.groups([len(row) for row in rows]))
            try:
                sums = self.sums(map(build, groups))
                break
            except torch.OutOfMemoryError:
                if (largest := max(sum(len(rows[i]) for i in g) for g in groups)) <= LEAST_BUDGET:
                    raise
                self.token_budget = max(min(self.token_budget, largest) // 2, LEAST_BUDGET)
                log.warning("out of memory; going on with %d tokens a pass", self.token_budget)
        order = np.concatenate(groups)
        source = order.repeat([len(ranges[index]) for index in order])
        sizes = np.array([end - start for each in ranges for start, end in each], np.float32)
        sums = sums[upload(source.argsort(kind="stable"), self.device)]
        return sums / upload(sizes, self.device)[:, None]


def upload(array: np.ndarray, device: str | torch.device) -> Tensor:
    """To a GPU from pinned memory, so that the host does not wait for the work queued there."""
    tensor = torch.from_numpy(array)
    return tensor if str(device) == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def check_against(plain: Backbone, fast: Backbone, files: BackboneFiles, tolerance: float) -> None:
    ids = np.random.default_rng(0).integers(5, files.config["vocab_size"], (3, 70))
    trial = Pass(
        ids, np.array([70, 9, 33]), np.array([(0, 0, 70), (0, 3, 4), (1, 0, 9), (2, 1, 17)])
    )
    expected = plain.sums([trial])
    if not ((fast.sums([trial]) - expected).norm(dim=1) / expected.norm(dim=1)).max() < tolerance:
        raise HolueError(f"the fast form of {files.name} disagrees with the model")
