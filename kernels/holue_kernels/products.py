"""Matrix products that are as quick on AMD's processors as on Intel's.

torch gives them to MKL, which on AMD's runs at a third of oneDNN's speed. oneDNN builds code for
each shape that it meets, at the cost of a millisecond, and keeps most of a megabyte for it. So a
product is cut into tiles, of which there are only a few shapes.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

HEIGHTS = (1024, 256, 64)  # of tiles, in rows of the inputs
WIDEST = 2048  # outputs of a tile
STEP = 128  # between the widths of tiles
_IS_X86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_HAS_ONEDNN = _IS_X86 and torch.backends.mkldnn.is_available()


def linear(
    inputs: Tensor, weights: Tensor, bias: Tensor | None = None, *, lower: bool = False
) -> Tensor:
    """As torch's: inputs (B × d) times the transpose of weights (K × d), plus a bias (K).

    `lower` says that the weights are lower triangular, so that most of their zeros can be skipped.
    """
    if len(inputs) < HEIGHTS[-1] or not _suits_onednn(inputs, weights):
        return functional.linear(inputs, weights, bias)
    outputs = inputs.new_empty(len(inputs), len(weights))
    width = STEP if lower else WIDEST
    for first in range(0, len(weights), width):
        band = slice(first, first + width)
        read = slice(band.stop if lower else None)
        its_bias = None if bias is None else bias[band]
        _fill(outputs[:, band], inputs[:, read], weights[band, read], its_bias)
    return outputs


def _suits_onednn(inputs: Tensor, weights: Tensor) -> bool:
    is_training = inputs.requires_grad or weights.requires_grad
    return _HAS_ONEDNN and inputs.is_cpu and inputs.dtype == torch.float32 and not is_training


def _fill(outputs: Tensor, inputs: Tensor, weights: Tensor, bias: Tensor | None) -> None:
    """Writes one band of outputs. Its last few rows, which fill no tile, are left to torch."""
    count = len(weights)
    missing = _tile_width(count) - count
    padded = functional.pad(weights, (0, 0, 0, missing)) if missing else weights.contiguous()
    padded_bias = None if bias is None else functional.pad(bias, (0, missing))
    for rows in _tiles(len(inputs)):
        tile = torch.ops.mkldnn._linear_pointwise(inputs[rows], padded, padded_bias, "none", [], "")
        outputs[rows] = tile[:, :count]
    rest = slice(len(inputs) - len(inputs) % HEIGHTS[-1], None)
    outputs[rest] = functional.linear(inputs[rest], weights, bias)


def _tile_width(count: int) -> int:
    """The next power of two, or the next multiple of STEP if that is nearer."""
    return min(1 << (count - 1).bit_length(), count + -count % STEP)


def _tiles(rows: int) -> Iterator[slice]:
    first = 0
    for height in HEIGHTS:
        while first + height <= rows:
            yield slice(first, first + height)
            first += height
