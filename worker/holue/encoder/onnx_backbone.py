"""A BERT-family encoder on ONNX Runtime, the fast path on a CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnxruntime
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from holue.encoder.backbone import Backbone, check_against
from holue.encoder.files import BackboneFiles
from holue.encoder.layers import check_architecture
from holue.encoder.rows import Rows

# Tokens in a pass: a shorter one waits on reading the weights, and a longer one is no quicker.
LEAST_PASS, TOKEN_BUDGET = 128, 384
TOLERANCE = 1e-3  # relative, of the float graph against the transformers model
INT8_TOLERANCE = 0.6  # on random tokens: enough to tell rounding from a kernel that overflows


class OnnxBackbone(Backbone):
    """Runs a pass on each core at once: that scales better than sharing each pass among them."""

    def __init__(self, files: BackboneFiles, graph: bytes | None = None) -> None:
        super().__init__("cpu")
        check_architecture(files.config)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it keeps a plan for every shape seen
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        source = graph or str(files.derived("graph-3.onnx", lambda: _export(files)))
        self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        self._cores = torch.get_num_threads()
        self._threads, self._express = (ThreadPoolExecutor(self._cores) for _ in range(2))
        self.token_budget = TOKEN_BUDGET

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
            "ids": rows.ids.astype(np.int64),
            "positions": rows.positions,
            "cells": np.flatnonzero(real),
            "grid": real.cumsum().reshape(real.shape) - 1,
            "mask": mask.repeat(real.shape[1], 2),
        }
        (states,) = self._session.run(None, inputs)
        tokens, bags = torch.from_numpy(rows.range_tokens), torch.from_numpy(rows.bags)
        return embedding_bag(tokens, torch.from_numpy(states), bags, mode="sum")


def _export(files: BackboneFiles) -> bytes:
    """The graph, once it has given the same states as the model that it was built from."""
    from holue.encoder.onnx_graph import build_graph
    from holue.encoder.torch_backbone import TorchBackbone

    plain = TorchBackbone(files, "cpu")
    graph = build_graph(plain.model, int8=False)
    check_against(plain, OnnxBackbone(replace(files, precision="float"), graph), files, TOLERANCE)
    if files.precision == "int8":
        graph = build_graph(plain.model, int8=True)
        check_against(plain, OnnxBackbone(files, graph), files, INT8_TOLERANCE)
    return graph
