"""Named tensors as safetensors bytes, which is how every fitted thing is stored."""

from collections.abc import Callable, Mapping

from safetensors.torch import load, save
from torch import Tensor

Tensors = dict[str, Tensor]
Parts = dict[str, bytes]  # of a snapshot, by name
ReadPart = Callable[[str], bytes]


def write_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    return save({name: tensor.contiguous() for name, tensor in tensors.items()})


def read_tensors(stored: bytes, device: str = "cpu") -> Tensors:
    return {name: tensor.to(device) for name, tensor in load(stored).items()}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """Copies, since safetensors stores no tensor under two names."""
    return {f"{prefix}.{name}": tensor.clone() for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    pairs = ((name.partition("."), tensor) for name, tensor in tensors.items())
    return {rest: tensor for (first, _, rest), tensor in pairs if first == prefix}
