"""A BERT-family encoder on ONNX Runtime, the fast path on a CPU."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from holue.encoder.backbone import Backbone, Pass
from holue.encoder.files import BackboneFiles
from holue_gallery.errors import HolueError

ARCHITECTURES = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
TOLERANCE = 1e-3  # relative, of the graph against the transformers model


class OnnxBackbone(Backbone):
    """Runs a pass on each core at once: that scales better than sharing each pass among them."""

    token_budget = 384

    def __init__(self, files: BackboneFiles) -> None:
        super().__init__(files)
        if (kind := files.config.get("model_type")) not in ARCHITECTURES:
            raise HolueError(f"the onnx backend does not know the architecture {kind}")
        self._session = _session(str(files.derived("graph-1.onnx", lambda: _export(files))))
        self._threads = ThreadPoolExecutor(torch.get_num_threads())

    def sums(self, passes: Iterable[Pass]) -> Tensor:
        found = self._threads.map(lambda one: _run(self._session, one), passes)
        return torch.from_numpy(np.concatenate(list(found)))


def _session(graph: str | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every shape seen
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _run(session: onnxruntime.InferenceSession, one: Pass) -> np.ndarray:
    inputs = {"ids": one.ids.astype(np.int32), "lengths": one.lengths.astype(np.int32)}
    (states,) = session.run(None, inputs)
    return np.stack([states[row, start:end].sum(0) for row, start, end in one.ranges.tolist()])


def _export(files: BackboneFiles) -> bytes:
    """The graph, once it has given the same states as the model that it was built from."""
    from holue.encoder.onnx_graph import build_graph
    from holue.encoder.torch_backbone import TorchBackbone

    plain = TorchBackbone(files, "cpu")
    graph = build_graph(plain.model)
    ids = np.random.default_rng(0).integers(5, files.config["vocab_size"], (2, 24))
    trial = Pass(ids, np.array([24, 9]), np.array([(0, 0, 24), (0, 3, 4), (1, 0, 9)]))
    expected = plain.sums([trial]).numpy()
    del plain
    error = np.linalg.norm(_run(_session(graph), trial) - expected) / np.linalg.norm(expected)
    if not error < TOLERANCE:
        raise HolueError(f"the onnx graph of {files.name} disagrees with the model")
    return graph
