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
WIDEST = 512  # outputs of a tile: a larger one would be given fresh pages of memory each time
DEEPEST = 384  # terms of a tile's sums: oneDNN adds them in one chain, whose rounding errors grow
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
    padded = functional.pad(weights, (0, 0, 0, missing)) if missing else weights
    blocks = [block.contiguous() for block in padded.split(DEEPEST, 1)]
    for rows in _tiles(len(inputs)):
        tile, *further = map(_product, inputs[rows].split(DEEPEST, 1), blocks)
        for each in further:
            tile += each
        if bias is None:
            outputs[rows] = tile[:, :count]
        else:
            torch.add(tile[:, :count], bias, out=outputs[rows])
    rest = slice(len(inputs) - len(inputs) % HEIGHTS[-1], None)
    outputs[rest] = functional.linear(inputs[rest], weights, bias)


def _product(inputs: Tensor, weights: Tensor) -> Tensor:
    """oneDNN's, by the operator that torch's own compiler calls."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weights, None, "none", [], "")


def _tile_width(count: int) -> int:
    """The next power of two, or the next multiple of STEP if that is nearer."""
    return min(1 << (count - 1).bit_length(), count + -count % STEP)


def _tiles(rows: int) -> Iterator[slice]:
    first = 0
    for height in HEIGHTS:
        while first + height <= rows:
            yield slice(first, first + height)
            first += height
