"""Remembers the backbone's results for recent passes, so that a spam wave is encoded once."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import accumulate
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from holue.encoder.backbone import upload


class Recent:
    """The rows live in one ring on the backbone's device. The oldest are overwritten."""

    def __init__(self, rows: int, dimension: int, device: str) -> None:
        self._size, self._written, self._lock = rows, 0, Lock()
        # Made here, and not by the first batch: one made in inference mode is read-only outside it.
        self._ring = torch.empty(rows, dimension, device=device)
        self._starts: OrderedDict[bytes, int] = OrderedDict()

    def through(
        self, passes: Sequence[bytes], sizes: Sequence[int], compute: Callable[[list[int]], Tensor]
    ) -> Tensor:
        """The rows of each pass in turn. `compute` gives those of the passes at some indices."""
        index = {tokens: number for number, tokens in enumerate(passes)}
        with self._lock:
            known = [n for tokens, n in index.items() if tokens in self._starts]
            slots = [self._starts[passes[n]] + row for n in known for row in range(sizes[n])]
            parts = [self._ring[self._places(slots)]] if slots else []
        if new := sorted({*index.values()} - {*known}):
            parts.append(compute(new))
            self._keep([passes[n] for n in new], [sizes[n] for n in new], parts[-1])
        order = known + new
        first = dict(zip(order, accumulate((sizes[n] for n in order), initial=0), strict=False))
        rows = [first[n] + row for n in map(index.__getitem__, passes) for row in range(sizes[n])]
        return torch.cat(parts)[upload(np.array(rows), parts[0].device)]

    def _keep(self, passes: list[bytes], sizes: list[int], rows: Tensor) -> None:
        if len(rows) > self._size:
            return
        with self._lock:
            self._ring[self._places(range(self._written, self._written + len(rows)))] = rows
            for tokens, size in zip(passes, sizes, strict=True):
                self._starts.pop(tokens, None)
                self._starts[tokens] = self._written
                self._written += size
            while next(iter(self._starts.values())) < self._written - self._size:
                self._starts.popitem(last=False)

    def _places(self, slots: Sequence[int]) -> Tensor:
        return upload(np.array(slots) % self._size, self._ring.device)
