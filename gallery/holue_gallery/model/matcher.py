"""Scores items against a gallery's classes and gathers the evidence for the fuser."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.model.fuser import Features
from holue_gallery.model.null import NullModel
from holue_gallery.model.ranking import Overlap, rank_candidates
from holue_gallery.model.stacker import Stacker
from holue_gallery.probes import Probes
from holue_gallery.space.cohort import Cohort
from holue_gallery.space.neighbours import Neighbours
from holue_gallery.space.prototypes import Prototypes
from holue_kernels import Kernel, Prior, Scores, score

MAX_GAP = 0.3  # part of what the feature `gap` means
SWEARING = "starter.profanity"  # a column


class Allowances(NamedTuple):
    """For each item, the part of the target FPIR that it may spend."""

    usual: Tensor
    with_links: Tensor  # in the starter's classes, which have seen harmless links


class Matched(NamedTuple):
    """For each item, what its deciding probe showed."""

    probe: Tensor
    scores: Scores
    thresholds: Tensor  # of each candidate, corrected for the item's length
    kappa: Tensor
    tokens: Tensor  # of the whole item
    features: Features


@dataclass(frozen=True)
class Matcher:
    prototypes: Prototypes
    thresholds: Tensor  # K
    is_tight: Tensor  # K: whether a class has a threshold of its own, as a campaign does
    prior: Prior
    null: NullModel
    neighbours: Neighbours | None = None
    stacker: Stacker | None = None
    cohort: Cohort | None = None  # of an author gallery, which has no stacker

    @cached_property
    def _targets(self) -> Tensor:
        directions = self.prototypes.directions
        return self.stacker.prototypes(directions) if self.stacker else directions

    def match(
        self,
        probes: Probes,
        priority: Tensor | None = None,
        kernel: Kernel = "torch",
        shift: Tensor | float = 0.0,
        watched: int | None = None,
        overlap: Overlap | None = None,
        allowances: Allowances | None = None,
    ) -> Matched:
        """`priority` ranks the outcomes: unknown, then each class. An item's highest one decides.

        `shift` raises the thresholds, for all probes or for each. For a `watched` class, the
        features give any probe's best margin over its plain threshold, whichever class decides.
        """
        mu, kappa = self.prototypes.project(probes)
        directions, shift = self.prototypes.directions, self.null.shift(probes) + shift
        columns, bias = None, self.cohort.bias(mu, probes) if self.cohort else None
        if self.stacker:
            columns = self.stacker.columns(probes)
            bias = self.stacker.bias(columns)
        usual = shift + self.null.rise(allowances.usual)[probes.owner] if allowances else shift
        scores = score(mu, kappa, self._targets, self.thresholds, self.prior, usual, kernel, bias)
        thresholds = self.thresholds[scores.classes] + shift[:, None]
        if allowances:
            thresholds += self.null.rise(self._allowances(allowances, probes.owner, scores.classes))
        order, gives_way = rank_candidates(
            scores.classes, scores.cosines, scores.cosines - thresholds, self.stacker, overlap
        )
        scores = Scores(*(each.gather(1, order) if each.ndim > 1 else each for each in scores))
        thresholds = thresholds.gather(1, order)
        margins = scores.cosines - thresholds

        # Of probes with equal priority: a window that matches, then the highest margin.
        accepted = margins[:, 0] >= 0
        rank = margins[:, 0] + 4 * (accepted & ~probes.is_span)
        if priority is not None:
            worst = priority[(scores.classes[:, 0] + 1) * accepted]
            # A stretch of a known text is not an unknown text.
            floor = torch.where(probes.is_span & ~accepted, priority.min(), worst)
            rank = rank + 16 * floor
        row = probes.best(rank)

        scores, margins = Scores(*(column[row] for column in scores)), margins[row]
        tokens, best = probes.text_tokens, scores.classes[:, 0]
        features = Features(
            margin=margins[:, 0],
            gap=_gap(scores.cosines, margins, gives_way[row]),
            kl1=scores.kl1,
            kl2=scores.kl2,
            log_kappa=kappa[row].log(),
            log_tokens=(tokens.clamp(max=self.null.usual_tokens) + 1.0).log(),
            is_span=probes.is_span[row].float(),
            novelty=self.null.novelty(probes),
        )
        if watched is not None:
            reached = mu @ self._targets[watched] + (0 if bias is None else bias[:, watched])
            reached -= self.thresholds[watched]
            features["watched"] = reached[probes.best(reached)]
        if overlap is not None and self.stacker and SWEARING in self.stacker.names:
            assert columns is not None
            swearing = columns[:, self.stacker.names.index(SWEARING)]
            features["swearing"] = swearing[probes.best(swearing)].sigmoid()
        if self.neighbours:
            features |= self.neighbours.features(mu[row], best, (mu[row] * directions[best]).sum(1))
        return Matched(row, scores, thresholds[row], kappa[row], tokens, features)

    def _allowances(self, allowances: Allowances, owner: Tensor, classes: Tensor) -> Tensor:
        """For each probe and candidate. A tight class is already far above any ordinary text."""
        share = allowances.usual[owner, None]
        if self.stacker:
            with_links = allowances.with_links[owner, None]
            share = torch.where(self.stacker.pretrained[classes], with_links, share)
        return torch.where(self.is_tight[classes], 1, share)


def _gap(scores: Tensor, margins: Tensor, gives_way: Tensor) -> Tensor:
    """By how much the first candidate leads the second, or its threshold if that is no rival."""
    if margins.shape[1] == 1:
        return torch.full_like(margins[:, 0], MAX_GAP)
    by_margin = margins[:, 0] - margins[:, 1].masked_fill(gives_way[:, 1], 0)
    return by_margin.maximum(scores[:, 0] - scores[:, 1]).clamp(max=MAX_GAP)
