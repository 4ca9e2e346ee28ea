"""Chooses between the torch and the Triton kernel."""

import importlib.util
import os
import sys
from threading import Lock
from typing import Literal

import torch
from torch import Tensor

from holue_kernels import reference
from holue_kernels.types import Prior, Scores

Kernel = Literal["torch", "triton"]
_LAUNCHING = Lock()  # Triton's interpreter keeps its state in globals


def choose_kernel(wanted: str, device: str) -> Kernel:
    """Resolve `auto`, and turn on Triton's interpreter if Triton is to run on a CPU.

    Call it before anything imports Triton, as loading a transformers model does.
    """
    installed = importlib.util.find_spec("triton") is not None
    if wanted == "torch" or (wanted == "auto" and not (installed and device == "cuda")):
        return "torch"
    if not installed:
        raise RuntimeError("Triton is not installed (it exists for Linux only)")
    if device == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
        if "triton" in sys.modules:
            raise RuntimeError("to run Triton on a CPU, set TRITON_INTERPRET=1 before importing it")
        os.environ["TRITON_INTERPRET"] = "1"
    return "triton"


def served_type(device: str) -> torch.dtype:
    """Of prototypes. In half precision a GPU reads half as much, and uses its matrix units."""
    return torch.float32 if device == "cpu" else torch.float16


def check_triton(device: str, d: int = 384) -> str | None:
    """What is wrong with the Triton kernel on this device, if anything. It is built for each d."""
    try:
        same = _agrees(device, d, biased=False) and _agrees(device, d, biased=True)
    except Exception as error:  # such as a missing C compiler, which Triton needs
        return f"{type(error).__name__}: {error}"
    return None if same else "it disagrees with torch"


def _agrees(device: str, d: int, biased: bool) -> bool:
    random = torch.Generator().manual_seed(0)
    vectors = torch.nn.functional.normalize(torch.randn(340, d, generator=random)).to(device)
    level, prior = vectors.new_full((270,), 0.1), Prior(30, 0.9, 400)
    bias = 0.1 * torch.randn(70, 270, generator=random).to(device) if biased else None
    prototypes = vectors[70:].to(served_type(device))
    inputs = vectors[:70], vectors.new_full((70,), 300), prototypes, level, prior
    ours, theirs = score(*inputs, kernel="triton", bias=bias), score(*inputs, bias=bias)
    pairs = zip(ours[1:], theirs[1:], strict=True)
    return all(torch.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in pairs)


def score(
    mu: Tensor,
    kappa: Tensor,
    prototypes: Tensor,
    thresholds: Tensor,
    prior: Prior,
    shift: Tensor | None = None,
    kernel: Kernel = "torch",
    bias: Tensor | None = None,
) -> Scores:
    """Score B probes (μ: B × d, κ: B) against K classes (prototypes: K × d, thresholds: K).

    `shift` (B) raises every threshold for one probe, and `bias` (B × K) adds to each cosine. The
    prototypes may be fp16, and μ is rounded to their type. Sums are made in the thresholds' type,
    which for Triton is fp32.
    """
    if shift is None:
        shift = kappa.new_zeros(len(kappa))
    if not len(prototypes) or thresholds.shape != prototypes.shape[:1]:
        raise ValueError("scoring needs at least one prototype, and a threshold for each")
    if mu.shape != (len(kappa), prototypes.shape[1]) or shift.shape != kappa.shape:
        raise ValueError("each probe needs one κ, one shift and the prototypes' dimension")
    if bias is not None and bias.shape != (len(mu), len(prototypes)):
        raise ValueError("a bias needs a row for each probe and a column for each class")
    mu = mu.to(prototypes.dtype)
    if kernel == "torch":
        return reference.score(mu, kappa, shift, prototypes, thresholds, prior, bias)
    from holue_kernels import fused

    with _LAUNCHING:
        return fused.score(mu, kappa, shift, prototypes, thresholds, prior, bias)
