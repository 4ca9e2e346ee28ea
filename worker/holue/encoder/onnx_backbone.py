"""A BERT-family encoder on ONNX Runtime, the fast path on a CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from holue.encoder import Arithmetic
from holue.encoder.backbone import Backbone
from holue.encoder.rows import Rows

# Tokens in a pass: a shorter one waits on reading the weights, and a longer one is no quicker.
LEAST_PASS, TOKEN_BUDGET = 128, 384


class OnnxBackbone(Backbone):
    """Runs a pass on each core at once: that scales better than sharing each pass among them.

    `folder` is one that `onnx_export` has filled.
    """

    def __init__(self, folder: Path, arithmetic: Arithmetic) -> None:
        super().__init__("cpu")
        self.arithmetic, self.token_budget = arithmetic, TOKEN_BUDGET
        # Mapped, so that processes share the embeddings, and those never used need no memory.
        self._words = np.asarray(np.load(folder / "words.npy", mmap_mode="r"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it keeps a plan for every shape seen
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        graph = folder / f"{arithmetic}.onnx"
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._cores = torch.get_num_threads()
        self._threads, self._express = (ThreadPoolExecutor(self._cores) for _ in range(2))

    def next_pass(self, lengths: np.ndarray, total: int) -> int:
        """A small batch is shared among the cores. Padding costs only attention."""
        share = round(1.15 * total / self._cores)  # with room, since texts are not cut
        budget = min(max(share, LEAST_PASS), self.token_budget)
        by_tokens = lengths.cumsum().searchsorted(budget, "right")
        return int(min(by_tokens, 2 * budget // lengths[0]))

    def sums(self, passes: Sequence[Rows]) -> Tensor:
        """A few passes, as of one post, do not wait behind another caller's large batch."""
        if len(passes) == 1:
            return self._run(passes[0])
        threads = self._express if len(passes) <= self._cores else self._threads
        return torch.cat(list(threads.map(self._run, passes)))

    def _run(self, rows: Rows) -> Tensor:
        real = rows.real
        mask = np.where(real, 0, -np.inf).astype(np.float32)[:, None, None]
        inputs = {
            "embedded": self._words[rows.ids],
            "positions": rows.positions,
            "cells": np.flatnonzero(real),
            "grid": real.cumsum().reshape(real.shape) - 1,
            "mask": mask.repeat(real.shape[1], 2),
        }
        (states,) = self._session.run(None, inputs)
        tokens, bags = torch.from_numpy(rows.range_tokens), torch.from_numpy(rows.bags)
        return embedding_bag(tokens, torch.from_numpy(states), bags, mode="sum")
