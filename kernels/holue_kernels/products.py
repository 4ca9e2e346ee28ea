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
FEWEST = 32  # rows that are worth a tile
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
    if len(inputs) < FEWEST or not _suits_onednn(inputs, weights):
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
    """Writes one band of the outputs, a tile at a time."""
    count = len(weights)
    blocks = [each.contiguous() for each in _padded(weights, _tile_width(count)).split(DEEPEST, 1)]
    for first, height in _tile_rows(len(inputs)):
        rows = slice(first, first + height)
        tile, *further = map(_product, _padded(inputs[rows], height).split(DEEPEST, 1), blocks)
        for each in further:
            tile += each
        filled = tile[: len(inputs) - first, :count]
        if bias is None:
            outputs[rows] = filled
        else:
            torch.add(filled, bias, out=outputs[rows])


def _padded(matrix: Tensor, rows: int) -> Tensor:
    missing = rows - len(matrix)
    return functional.pad(matrix, (0, 0, 0, missing)) if missing else matrix


def _product(inputs: Tensor, weights: Tensor) -> Tensor:
    """oneDNN's, by the operator that torch's own compiler calls."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weights, None, "none", [], "")


def _tile_width(count: int) -> int:
    """The next power of two, or the next multiple of STEP if that is nearer."""
    return min(1 << (count - 1).bit_length(), count + -count % STEP)


def _tile_rows(rows: int) -> Iterator[tuple[int, int]]:
    """The first row and the height of each tile. The last may reach past the end."""
    first = 0
    while first < rows:
        height = next((each for each in HEIGHTS if first + each <= rows), HEIGHTS[-1])
        yield first, height
        first += height
