"""Scores items against a gallery's classes and gathers the evidence for the fuser."""

from collections.abc import Collection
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
from holue_gallery.space.neighbours import FEATURES, Neighbours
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
        wanted: Collection[str] = FEATURES,
    ) -> Matched:
        """`priority` ranks the outcomes: unknown, then each class. An item's highest one decides.

        `shift` raises the thresholds, for all probes or for each. For a `watched` class, the
        features give any probe's best margin over its plain threshold, whichever class decides.
        Of the neighbours' features, those that are not `wanted` may be left out.
        """
        mu, kappa = self.prototypes.project(probes)
        columns = self.stacker.columns(probes) if self.stacker else None
        bias = self._bias(mu, probes, columns)
        shift = self.null.shift(probes) + shift
        usual = shift
        if allowances:
            usual = shift + self.null.rise(allowances.usual).take(probes.owner)
        scores = score(mu, kappa, self._targets, self.thresholds, self.prior, usual, kernel, bias)
        thresholds = self.thresholds.take(scores.classes) + shift[:, None]
        if allowances:
            thresholds += self.null.rise(self._allowances(allowances, probes.owner, scores.classes))
        margins = scores.cosines - thresholds
        ranked = rank_candidates(scores.classes, scores.cosines, margins, self.stacker, overlap)

        # From here on there is a row for each item: its deciding probe's, with candidates in order.
        row = _deciding(probes, scores.classes, margins, ranked.order, priority)
        cells = ranked.order[row].add(row[:, None], alpha=margins.shape[1])
        scores = Scores(*(each.take(cells if each.ndim > 1 else row) for each in scores))
        margins, kappa, tokens = margins.take(cells), kappa.take(row), probes.text_tokens
        features = Features(
            margin=margins[:, 0],
            gap=_gap(scores.cosines, margins, ranked.gives_way.take(cells)),
            kl1=scores.kl1,
            kl2=scores.kl2,
            log_kappa=kappa.log(),
            log_tokens=tokens.clamp(max=self.null.usual_tokens).log1p(),
            is_span=probes.is_span.take(row).float(),
            novelty=self.null.novelty(probes),
        )
        if watched is not None:
            features["watched"] = probes.highest(self._margin(watched, mu, bias))
        if overlap is not None and self.stacker and SWEARING in self.stacker.names:
            assert columns is not None
            swearing = columns[:, self.stacker.names.index(SWEARING)]
            features["swearing"] = probes.highest(swearing).sigmoid()
        if self.neighbours:
            best, directions = scores.classes[:, 0], self.prototypes.directions
            features |= self.neighbours.features(mu.index_select(0, row), best, directions, wanted)
        return Matched(row, scores, thresholds.take(cells), kappa, tokens, features)

    def _bias(self, mu: Tensor, probes: Probes, columns: Tensor | None) -> Tensor | None:
        if self.stacker and columns is not None:
            return self.stacker.bias(columns)
        return self.cohort.bias(mu, probes) if self.cohort else None

    def _margin(self, number: int, mu: Tensor, bias: Tensor | None) -> Tensor:
        """Of each probe, over one class's plain threshold."""
        margin = mu @ self._targets[number].to(mu.dtype) - self.thresholds[number]
        return margin if bias is None else margin + bias[:, number]

    def _allowances(self, allowances: Allowances, owner: Tensor, classes: Tensor) -> Tensor:
        """For each probe and candidate. A tight class is already far above any ordinary text."""
        share = allowances.usual[owner, None]
        if self.stacker:
            with_links = allowances.with_links[owner, None]
            share = torch.where(self.stacker.pretrained.take(classes), with_links, share)
        return torch.where(self.is_tight.take(classes), 1, share)


def _deciding(
    probes: Probes, classes: Tensor, margins: Tensor, order: Tensor, priority: Tensor | None
) -> Tensor:
    """For each item, the row of the probe whose outcome has the highest priority.

    Among equals it is a window that matches, and then the highest margin.
    """
    if probes.are_whole:
        return probes.owner
    first = order[:, :1]
    best, margin = classes.gather(1, first)[:, 0], margins.gather(1, first)[:, 0]
    accepted = margin >= 0
    rank = margin.add(accepted & ~probes.is_span, alpha=4)
    if priority is not None:
        of_outcome = priority.take((best + 1) * accepted)
        # A stretch of a known text is not an unknown text.
        of_outcome = torch.where(probes.is_span & ~accepted, priority.min(), of_outcome)
        rank = rank.add(of_outcome, alpha=16)
    return probes.best(rank)


def _gap(scores: Tensor, margins: Tensor, gives_way: Tensor) -> Tensor:
    """By how much the first candidate leads the second, or its threshold if that is no rival."""
    if margins.shape[1] == 1:
        return torch.full_like(margins[:, 0], MAX_GAP)
    by_margin = margins[:, :1] - margins.masked_fill(gives_way, 0)
    by_score = scores[:, :1] - scores
    return by_margin.maximum(by_score)[:, 1].clamp(max=MAX_GAP)
