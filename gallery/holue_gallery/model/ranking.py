"""The order of a probe's candidates, of which the first decides."""

from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.model.stacker import Stacker

NEAR_COPY = 0.75  # a cosine from there on outranks any stacked score, which has no upper bound


class Overlap(NamedTuple):
    """For each class of a gallery in which a text can be in several."""

    shares: Tensor  # whether its texts can be in other classes too
    severity: Tensor


class Ranked(NamedTuple):
    order: Tensor  # of each probe's candidates
    gives_way: Tensor  # in that order: whether it accepts the probe, but is no rival of the first


def rank_candidates(
    classes: Tensor,
    scores: Tensor,
    margins: Tensor,
    stacker: Stacker | None,
    overlap: Overlap | None,
) -> Ranked:
    """Those that accept the probe come first, by score, and the rest follow by margin.

    By margin alone, a wide class would beat a campaign, whose threshold is high. There are three
    exceptions to the score:

    - A stopgap gives way to a stacked class, unless the probe is nearly a copy of its examples.
    - In a starter, a more severe class comes before the nearest. An admin's class keeps its place
      only against the starter's classes that it excuses, and against the admin's others.
    - A starter's class gives way to an admin's, which says more.
    """
    accepted = margins >= 0
    nearness, is_stopgap = scores, torch.zeros_like(accepted)
    is_general, severity = torch.zeros_like(accepted), torch.zeros_like(classes)
    if stacker:
        stacked, pretrained = stacker.is_stacked[classes], stacker.pretrained[classes]
        nearness = torch.where(stacked, NEAR_COPY * (scores / NEAR_COPY).tanh(), scores)
        is_stopgap = stacker.stopgap[classes] & (scores < NEAR_COPY) & _any(accepted & stacked)
        is_general = pretrained & _any(accepted & ~pretrained & ~is_stopgap)
    value = torch.where(accepted, nearness, margins)
    if overlap is not None:
        nearest = classes.gather(1, _sorted_by(accepted, ~is_stopgap, value)[:, :1])
        contends = overlap.shares[nearest] | (classes == nearest)
        if stacker:
            contends = contends | (pretrained & ~stacker.is_excused(classes, by=nearest))
        severity = overlap.severity[classes] * (contends & accepted)
    gives_way = accepted & (is_stopgap | is_general)
    order = _sorted_by(accepted, severity, ~gives_way, value)
    return Ranked(order, gives_way.gather(1, order))


def _any(marks: Tensor) -> Tensor:
    return marks.any(1, keepdim=True)


def _sorted_by(*keys: Tensor) -> Tensor:
    """Each row's places, the highest first. All keys but the last are whole numbers under 4."""
    *coarse, fine = keys
    rank = torch.zeros_like(fine, dtype=torch.float64)
    for key in coarse:
        rank = 4 * rank + key
    return (rank + fine.double().atan() / 4).argsort(dim=1, descending=True, stable=True)
