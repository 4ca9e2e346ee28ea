"""A model as safetensors parts. The names here are the stored format."""

from collections.abc import Callable

import torch
from safetensors.torch import load, save
from torch import Tensor

from holue_gallery.model.fuser import Fuser, Logistic
from holue_gallery.model.handicap import Handicap
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.model import Model
from holue_gallery.model.neighbours import Neighbours
from holue_gallery.model.space import Space
from holue_kernels import Prior


def pack_model(model: Model) -> dict[str, bytes]:
    matcher, space, near = model.matcher, model.matcher.space, model.matcher.neighbours
    calibration = {
        "thresholds": matcher.thresholds,
        "block_thresholds": model.block_thresholds,
        "block_tokens": model.block_tokens,
        "thin": model.thin,
        "prior": torch.tensor(matcher.prior, dtype=torch.float64),
        "handicap": torch.tensor(matcher.handicap, dtype=torch.float64),
    }
    for name, half in [("known", model.fuser.known), ("named", model.fuser.named)]:
        calibration |= {
            f"{name}.centre": half.centre,
            f"{name}.spread": half.spread,
            f"{name}.weights": half.weights,
        }
    parts = {
        "space": {"mean": space.mean, "whitener": space.whitener, "kappa_head": space.kappa_head},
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
    found: dict[str, Tensor] = {
        name: tensor.to(device)
        for part in ("space", "prototypes", "neighbours", "calibration")
        for name, tensor in load(read(part)).items()
    }
    matcher = Matcher(
        Space(found["mean"], found["whitener"], found["kappa_head"]),
        found["prototypes"],
        found["thresholds"],
        Prior(*found["prior"].tolist()),
        Handicap(*found["handicap"].tolist()),
        Neighbours(found["examples"].float(), found["labels"], found["background"].float()),
    )
    known, named = (
        Logistic(found[f"{name}.centre"], found[f"{name}.spread"], found[f"{name}.weights"])
        for name in ("known", "named")
    )
    return Model(
        matcher,
        Fuser(known, named),
        found["block_thresholds"],
        found["block_tokens"],
        found["thin"],
    )
