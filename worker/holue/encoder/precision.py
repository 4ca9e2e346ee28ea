"""Loads the ONNX backend in the quickest arithmetic that agrees with float on this processor."""

import logging
import os
import subprocess
import sys
from pathlib import Path
from time import thread_time
from timeit import repeat

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder import Precision
from holue.encoder.backbone import Backbone
from holue.encoder.files import BackboneFiles
from holue.encoder.layers import check_architecture
from holue.encoder.onnx_backbone import OnnxBackbone
from holue.encoder.rows import Rows
from holue_gallery.errors import HolueError
from holue_gallery.memory import release_memory

log = logging.getLogger(__name__)

MOST_ERROR = 0.07  # see `rounding_error`
MOST_TIME = 0.85  # of float's. A smaller gain is not worth any change in the scores.


def load_onnx(files: BackboneFiles, precision: Precision) -> Backbone:
    """Only the weights that are chosen stay in memory."""
    check_architecture(files.config)
    folder = files.derived_folder("onnx-1", lambda draft: _export(files, draft))
    backbone = OnnxBackbone(folder, "float")
    if precision != "float":
        backbone = _choose(backbone, folder, precision)
    release_memory()
    return backbone


def _choose(exact: OnnxBackbone, folder: Path, precision: Precision) -> OnnxBackbone:
    rounded = OnnxBackbone(folder, "int8")
    with np.load(folder / "sample.npz") as stored:
        sample = Rows(**stored)
    error = rounding_error(rounded.sums([sample]), exact.sums([sample]))
    if not error <= MOST_ERROR:
        level = logging.WARNING if precision == "int8" else logging.INFO
        log.log(level, "using float: int8 would move the backbone's vectors by %.1f%%", 100 * error)
        return exact
    if precision == "auto" and _seconds(rounded, sample) > MOST_TIME * _seconds(exact, sample):
        log.info("using float: int8 is little or no quicker on this processor")
        return exact
    log.info("scoring in int8, which moves the backbone's vectors by %.1f%%", 100 * error)
    return rounded


def rounding_error(found: Tensor, expected: Tensor) -> float:
    """How far the vectors have moved, as a share of how far different texts lie from their mean.

    A cosine would flatter a model that gives all texts nearly the same direction.
    """
    found, expected = normalize(found), normalize(expected)
    return float((found - expected).norm() / (expected - expected.mean(0)).norm())


def _seconds(backbone: Backbone, sample: Rows) -> float:
    """Of this thread's own work, which other programs do not lengthen."""
    return min(repeat(lambda: backbone.sums([sample]), timer=thread_time, number=1, repeat=2))


def _export(files: BackboneFiles, folder: Path) -> None:
    """It needs transformers, which takes 0.3 GB for good. So another process imports it."""
    if "transformers" in sys.modules:
        from holue.encoder.onnx_export import export

        export(files, folder)
        return
    command = [sys.executable, "-P", "-m", "holue.encoder.onnx_export", files.name, str(folder)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise HolueError(cause or f"the conversion of {files.name} ended with {done.returncode}")
