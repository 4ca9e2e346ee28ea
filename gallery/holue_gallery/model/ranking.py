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
    gives_way: (
        Tensor  # for each candidate: whether it accepts the probe, but is no rival of the first
    )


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
    if stacker is None:
        nearness = scores
        is_stopgap = gives_way = torch.zeros_like(accepted)
    else:
        stacked, pretrained = stacker.is_stacked.take(classes), stacker.pretrained.take(classes)
        nearness = torch.where(stacked, NEAR_COPY * (scores / NEAR_COPY).tanh(), scores)
        is_stopgap = stacker.stopgap.take(classes) & (scores < NEAR_COPY) & _any(accepted & stacked)
        is_general = pretrained & _any(accepted & ~(pretrained | is_stopgap))
        gives_way = accepted & (is_stopgap | is_general)
    value = torch.where(accepted, nearness, margins).double().atan()
    if overlap is None:
        rank = _rank(accepted, ~gives_way, value)
    else:
        nearest = classes.gather(1, _rank(accepted, ~is_stopgap, value).argmax(1, keepdim=True))
        contends = overlap.shares.take(nearest) | (classes == nearest)
        if stacker:
            contends |= pretrained & ~stacker.is_excused(classes, by=nearest)
        severity = overlap.severity.take(classes) * (contends & accepted)
        rank = _rank(accepted, severity, ~gives_way, value)
    return Ranked(rank.argsort(dim=1, descending=True, stable=True), gives_way)


def _any(marks: Tensor) -> Tensor:
    return marks.any(1, keepdim=True)


def _rank(*keys: Tensor) -> Tensor:
    """One number that sorts as the keys do in turn.

    The last key lies between -2 and 2, and the others are whole numbers under 4.
    """
    *coarse, rank = keys
    for place, key in enumerate(reversed(coarse), 1):
        rank = rank.add(key, alpha=4**place)
    return rank
