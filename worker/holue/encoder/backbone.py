"""The frozen transformer: token ids in, mean token states out."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder.files import BackboneFiles
from holue.encoder.windows import batches
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)


class Pass(NamedTuple):
    """The input of one forward pass."""

    ids: np.ndarray  # rows × longest, padded
    lengths: np.ndarray
    ranges: np.ndarray  # each: row, first token, end


class Backbone(ABC):
    token_budget: int  # padded tokens in a pass

    def __init__(self, files: BackboneFiles) -> None:
        self._padding = files.config.get("pad_token_id") or 0

    @abstractmethod
    def sums(self, passes: Iterable[Pass]) -> Tensor:
        """The sum of the token states in each range of each pass, in fp32."""

    def pool(self, rows: Sequence[list[int]], ranges: Sequence[list[tuple[int, int]]]) -> Tensor:
        """The unit mean of the token states in each range of each row, in the order given."""
        groups = list(batches([len(row) for row in rows], self.token_budget))

        def build(group: list[int]) -> Pass:
            lengths = np.array([len(rows[index]) for index in group])
            ids = np.full((len(group), lengths[0]), self._padding)
            ids[np.arange(lengths[0]) < lengths[:, None]] = [t for i in group for t in rows[i]]
            picks = [(row, *pick) for row, index in enumerate(group) for pick in ranges[index]]
            return Pass(ids, lengths, np.array(picks))

        sums = self.sums(map(build, groups))
        source = [index for group in groups for index in group for _ in ranges[index]]
        return normalize(sums[torch.tensor(source, device=sums.device).argsort(stable=True)])


def choose_device(wanted: str) -> str:
    if wanted != "cpu" and torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise HolueError("torch finds no CUDA device; use --device cpu")
    return "cpu"


def load_backbone(files: BackboneFiles, device: str, backend: str) -> Backbone:
    """`auto` is ONNX Runtime on a CPU, for the architectures that it is built for; else torch."""
    from holue.encoder.torch_backbone import TorchBackbone

    if backend == "onnx" and device != "cpu":
        raise HolueError("the onnx backend runs on a CPU only")
    if backend == "torch" or device != "cpu":
        return TorchBackbone(files, device)
    from holue.encoder.onnx_backbone import OnnxBackbone

    try:
        return OnnxBackbone(files)
    except HolueError as error:
        if backend == "onnx":
            raise
        log.info("%s; using torch", error)
        return TorchBackbone(files, device)
