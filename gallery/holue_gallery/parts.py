"""A model as safetensors parts. The names here are the stored format."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from holue_gallery.model.fuser import Fuser, KlNetwork, Logistic
from holue_gallery.model.handicap import Handicap
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.model import Model
from holue_gallery.model.neighbours import Neighbours
from holue_gallery.model.pools import Pools
from holue_gallery.model.space import Space, Trained, Whitening
from holue_kernels import Prior

Tensors = dict[str, Tensor]


def pack_model(model: Model) -> dict[str, bytes]:
    matcher, near = model.matcher, model.matcher.neighbours
    calibration = _pack_fuser(model.fuser) | {
        "thresholds": matcher.thresholds,
        "block_thresholds": model.block_thresholds,
        "block_tokens": model.block_tokens,
        "thin": model.thin,
        "prior": torch.tensor(matcher.prior, dtype=torch.float64),
        "handicap": torch.tensor(matcher.handicap, dtype=torch.float64),
    }
    if pools := model.pools:
        calibration |= {"pool_sizes": pools.sizes, "pool_shifts": pools.shifts}
        for number, fuser in enumerate(pools.fusers):
            calibration |= _prefixed(f"pool{number}", _pack_fuser(fuser))
    parts = {
        "space": vars(matcher.space),
        "prototypes": {"prototypes": matcher.prototypes},
        "neighbours": {
            "examples": near.examples.half(),
            "labels": near.labels,
            "background": near.background.half(),
        },
        "calibration": calibration,
    }
    return {name: save(tensors) for name, tensors in parts.items()}


def unpack_model(read: Callable[[str], bytes], device: str) -> Model:
    found = {
        name: tensor
        for part in ("prototypes", "neighbours", "calibration")
        for name, tensor in read_tensors(read(part), device).items()
    }
    matcher = Matcher(
        unpack_space(read("space"), device),
        found["prototypes"],
        found["thresholds"],
        Prior(*found["prior"].tolist()),
        Handicap(*found["handicap"].tolist()),
        Neighbours(found["examples"].float(), found["labels"], found["background"].float()),
    )
    pools = None
    if (sizes := found.get("pool_sizes")) is not None:
        fusers = [_unpack_fuser(_under(f"pool{number}", found)) for number in range(len(sizes))]
        pools = Pools(sizes, found["pool_shifts"], fusers)
    blocking = found["block_thresholds"], found["block_tokens"]
    return Model(matcher, _unpack_fuser(found), *blocking, found["thin"], pools)


def unpack_space(stored: bytes, device: str = "cpu") -> Space:
    tensors = read_tensors(stored, device)
    return Whitening(**tensors) if "whitener" in tensors else Trained(**tensors)


def read_tensors(stored: bytes, device: str = "cpu") -> Tensors:
    return {name: tensor.to(device) for name, tensor in load(stored).items()}


def _pack_fuser(fuser: Fuser) -> Tensors:
    halves = (_prefixed(name, vars(half)) for name, half in vars(fuser).items() if half)
    return {name: tensor for half in halves for name, tensor in half.items()}


def _unpack_fuser(found: Tensors) -> Fuser:
    known, named, kl = (_under(name, found) for name in ("known", "named", "kl"))
    return Fuser(Logistic(**known), Logistic(**named), KlNetwork(**kl) if kl else None)


def _prefixed(prefix: str, tensors: Mapping[str, Any]) -> Tensors:
    """Copies, since safetensors stores no tensor under two names."""
    return {f"{prefix}.{name}": tensor.clone() for name, tensor in tensors.items()}


def _under(prefix: str, found: Tensors) -> Tensors:
    pairs = ((name.partition("."), tensor) for name, tensor in found.items())
    return {rest: tensor for (first, _, rest), tensor in pairs if first == prefix}
