"""Chooses the device and the backend that a backbone runs on."""

import logging

import torch

from holue.encoder import Precision
from holue.encoder.backbone import Backbone
from holue.encoder.files import BackboneFiles
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)


def choose_device(wanted: str) -> str:
    if wanted != "cpu" and torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise HolueError("torch finds no CUDA device; use --device cpu")
    return "cpu"


def load_backbone(
    files: BackboneFiles, device: str, backend: str, precision: Precision
) -> Backbone:
    """`auto` is ONNX Runtime on a CPU and packed sequences on CUDA; where those fail, torch."""
    from holue.encoder.torch_backbone import TorchBackbone

    if precision == "int8" and (device != "cpu" or backend not in ("auto", "onnx")):
        raise HolueError("int8 needs the onnx backend, on a CPU")
    if backend == "onnx" and device != "cpu":
        raise HolueError("the onnx backend runs on a CPU only")
    if backend in ("auto", "onnx") and device == "cpu":
        from holue.encoder.precision import load_onnx

        try:
            return load_onnx(files, precision)
        except HolueError as error:
            if backend == "onnx" or precision == "int8":
                raise
            log.info("%s; using torch", error)
            backend = "torch"
    plain = TorchBackbone(files, device)
    if backend == "torch":
        return plain
    from holue.encoder.packed_backbone import PackedBackbone

    try:
        return PackedBackbone(files, plain)
    except Exception as error:  # such as a GPU that the attention kernel was not built for
        log.warning("not using packed sequences (%s); using the plain model", error)
        return plain
