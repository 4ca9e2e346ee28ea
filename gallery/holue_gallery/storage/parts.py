"""A model as the parts of a snapshot. The names here are the stored format."""

from hashlib import sha256
from weakref import WeakValueDictionary

import torch
from pydantic import BaseModel

from holue_gallery.errors import HolueError
from holue_gallery.evidence import kinds
from holue_gallery.evidence.kind import Evidence
from holue_gallery.model.fuser import Fuser
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.model import Model
from holue_gallery.model.null import NullModel
from holue_gallery.model.pools import Pools
from holue_gallery.model.stacker import Stacker
from holue_gallery.space.cohort import Cohort, CohortConfig
from holue_gallery.space.neighbours import Neighbours
from holue_gallery.space.prototypes import Prototypes
from holue_gallery.tensors import Parts, ReadPart, prefixed, read_tensors, under, write_tensors
from holue_kernels import Prior

# Models that hold the same evidence share one copy of it, and so its work on each batch.
_IN_USE: WeakValueDictionary[object, Evidence] = WeakValueDictionary()


class Recipe(BaseModel):
    """What a model is made of."""

    parts: list[str]  # beside the evidence's
    columns: dict[str, list[str]]  # of each kind of evidence, in the stacker's order
    inputs: list[str]  # of the fuser, in order
    cohort: CohortConfig | None


def pack_model(model: Model) -> Parts:
    matcher = model.matcher
    calibration = model.fuser.pack() | {
        "thresholds": matcher.thresholds,
        "block_thresholds": model.block_thresholds,
        "block_tokens": model.block_tokens,
        "thin": model.thin,
        "familiar": torch.tensor(model.familiar),
        "prior": torch.tensor(matcher.prior, dtype=torch.float64),
        "null": torch.tensor(matcher.null, dtype=torch.float64),
    }
    if pools := model.pools:
        calibration |= {"pool_sizes": pools.sizes, "pool_shifts": pools.shifts}
        calibration["pool_looks"] = torch.tensor(pools.looks)
        for number, fuser in enumerate(pools.fusers):
            calibration |= prefixed(f"pool{number}", fuser.pack())
    parts = matcher.prototypes.pack()
    for each in filter(None, [matcher.neighbours, matcher.cohort]):
        parts |= each.pack()
    evidence = matcher.stacker.evidence if matcher.stacker else {}
    if matcher.stacker:
        calibration |= prefixed("stacker", matcher.stacker.tensors())
    recipe = Recipe(
        parts=list(parts),
        columns={kind: list(each.names) for kind, each in evidence.items()},
        inputs=list(model.fuser.inputs),
        cohort=matcher.cohort.config if matcher.cohort else None,
    )
    parts |= {f"evidence/{kind}": write_tensors(each.tensors()) for kind, each in evidence.items()}
    parts["recipe"] = recipe.model_dump_json().encode()
    return parts | {"calibration": write_tensors(calibration)}


def unpack_model(read: ReadPart, device: str) -> Model:
    recipe = Recipe.model_validate_json(read("recipe"))
    on_host = read_tensors(read("calibration"))
    found = {name: tensor.to(device) for name, tensor in on_host.items()}
    evidence = {kind: _restore(kind, names, read, device) for kind, names in recipe.columns.items()}
    matcher = Matcher(
        Prototypes.unpack(read, device),
        found["thresholds"],
        found["block_tokens"].isfinite(),
        Prior(*on_host["prior"].tolist()),
        NullModel(*on_host["null"].tolist()),
        Neighbours.unpack(read, device) if "neighbours" in recipe.parts else None,
        Stacker(evidence, **under("stacker", found)) if evidence else None,
        Cohort.unpack(read, len(found["thresholds"]), recipe.cohort, device)
        if recipe.cohort
        else None,
    )
    pools = None
    if "pool_sizes" in found:
        sizes = found["pool_sizes"]
        fusers = [Fuser.unpack(recipe.inputs, under(f"pool{n}", found)) for n in range(len(sizes))]
        pools = Pools(sizes, found["pool_shifts"], fusers, float(on_host["pool_looks"]))
    limits = found["block_thresholds"], found["block_tokens"], found["thin"]
    return Model(
        matcher, Fuser.unpack(recipe.inputs, found), *limits, float(on_host["familiar"]), pools
    )


def _restore(kind: str, names: list[str], read: ReadPart, device: str) -> Evidence:
    stored, of_kind = read(f"evidence/{kind}"), kinds().get(kind)
    key = of_kind, *names, device, sha256(stored).digest()
    found = _IN_USE.get(key)
    if found is None and of_kind:
        found = _IN_USE[key] = of_kind.restore(names, read_tensors(stored), device)
    if found is None or list(found.names) != names:
        raise HolueError(
            f"the gallery was fitted with evidence that this holue lacks ({kind}); upgrade holue, "
            "or fit the gallery again with `holue gallery fit`"
        )
    return found
