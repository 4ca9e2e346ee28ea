"""How tensors reach a device, and how named ones are stored: as safetensors bytes."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

Tensors = dict[str, Tensor]
Parts = dict[str, bytes]  # of a snapshot, by name
ReadPart = Callable[[str], bytes]


def upload(array: np.ndarray, device: str | torch.device) -> Tensor:
    """To a GPU from pinned memory, so that the host does not wait for the work queued there."""
    tensor = torch.from_numpy(array)
    if str(device) == "cpu":
        return tensor
    is_gpu = torch.device(device).type == "cuda"
    return (tensor.pin_memory() if is_gpu else tensor).to(device, non_blocking=True)


def evenly(rows: Tensor, most: int) -> Tensor:
    """At most so many of the rows, evenly spaced."""
    return rows if len(rows) <= most else rows[torch.arange(most) * len(rows) // most]


def tensors_of(record: Any) -> Tensors:
    """A dataclass's fields by name, without anything that it has cached."""
    return {each.name: getattr(record, each.name) for each in fields(record)}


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
