"""Scores items against a gallery's classes and gathers the evidence for the fuser."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.model.fuser import Features
from holue_gallery.model.null import NullModel
from holue_gallery.model.stacker import Stacker
from holue_gallery.probes import Probes
from holue_gallery.space.cohort import Cohort
from holue_gallery.space.neighbours import Neighbours
from holue_gallery.space.prototypes import Prototypes
from holue_kernels import Kernel, Prior, Scores, score

MAX_GAP = 0.3  # part of what the feature `gap` means
SWEARING = "starter.profanity"  # a column
REACH = 0.75  # where a stacked score levels off when it is ranked, as a cosine does at 1


class Overlap(NamedTuple):
    """For each class of a gallery in which a text can be in several."""

    shares: Tensor  # whether its texts can be in other classes too
    severity: Tensor


class Shares(NamedTuple):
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
        shares: Shares | None = None,
    ) -> Matched:
        """`priority` ranks the outcomes: unknown, then each class. An item's highest one decides.

        `shift` raises the thresholds, for all probes or for each. For a `watched` class, the
        features give the part of its threshold that any probe reaches, whichever class decides.
        """
        mu, kappa = self.prototypes.project(probes)
        directions, shift = self.prototypes.directions, self.null.shift(probes) + shift
        columns, bias = None, self.cohort.bias(mu, probes) if self.cohort else None
        if self.stacker:
            columns = self.stacker.columns(probes)
            bias = self.stacker.bias(columns)
        usual = shift if shares is None else shift + self.null.rise(shares.usual)[probes.owner]
        scores = score(mu, kappa, self._targets, self.thresholds, self.prior, usual, kernel, bias)
        thresholds = self.thresholds[scores.classes] + shift[:, None]
        if shares is not None:
            thresholds += self.null.rise(self._shares(shares, probes.owner, scores.classes))
        scores, thresholds = self._nearest_accepted_first(scores, thresholds, overlap)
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
            gap=self._gap(scores, margins),
            kl1=scores.kl1,
            kl2=scores.kl2,
            log_kappa=kappa[row].log(),
            log_tokens=(tokens.clamp(max=self.null.usual_tokens) + 1.0).log(),
            is_span=probes.is_span[row].float(),
            novelty=self.null.novelty(probes),
        )
        if watched is not None:
            reached = mu @ self._targets[watched] + (0 if bias is None else bias[:, watched])
            reached /= self.thresholds[watched].clamp(min=1e-3)
            features["watched"] = reached[probes.best(reached)]
        if overlap is not None and self.stacker and SWEARING in self.stacker.names:
            assert columns is not None
            swearing = columns[:, self.stacker.names.index(SWEARING)]
            features["swearing"] = swearing[probes.best(swearing)].sigmoid()
        if self.neighbours:
            features |= self.neighbours.features(mu[row], best, (mu[row] * directions[best]).sum(1))
        return Matched(row, scores, thresholds[row], kappa[row], tokens, features)

    def _gap(self, scores: Scores, margins: Tensor) -> Tensor:
        """By how much the first candidate leads the second."""
        gap = torch.full_like(margins[:, 0], MAX_GAP)
        if margins.shape[1] == 1:
            return gap
        second = margins[:, 1]
        if self.stacker:  # an admin's kind of spam is no less likely for being spam
            pretrained = self.stacker.pretrained[scores.classes]
            second = torch.where(pretrained[:, 1] & ~pretrained[:, 0], second.clamp(max=0), second)
        return (margins[:, 0] - second).maximum(-scores.cosines.diff()[:, 0]).minimum(gap)

    def _shares(self, shares: Shares, owner: Tensor, classes: Tensor) -> Tensor:
        """For each probe and candidate. A tight class is already far above any ordinary text."""
        share = shares.usual[owner, None]
        if self.stacker:
            with_links = shares.with_links[owner, None]
            share = torch.where(self.stacker.pretrained[classes], with_links, share)
        return torch.where(self.is_tight[classes], 1, share)

    def _nearest_accepted_first(
        self, scores: Scores, thresholds: Tensor, overlap: Overlap | None
    ) -> tuple[Scores, Tensor]:
        """A campaign's high threshold leaves it little margin: a wider class would win on that.

        But if the nearest class overlaps with others, the most severe that accepts is first.
        Of equals, an admin's class comes before the starter's, since it says more.
        """
        margins, nearness = scores.cosines - thresholds, scores.cosines
        if self.stacker:
            bounded = REACH * (nearness / REACH).tanh()
            nearness = torch.where(self.stacker.is_stacked[scores.classes], bounded, nearness)
        rank = torch.where(margins >= 0, 2 + nearness, margins)
        if overlap is not None:
            nearest = scores.classes.gather(1, rank.argmax(1, keepdim=True))
            severity = overlap.severity[scores.classes] * (margins >= 0)
            rank = rank + 4 * severity * overlap.shares[nearest]
        if self.stacker:
            rank = rank + 2 * (~self.stacker.pretrained[scores.classes] & (margins >= 0))
        order = rank.argsort(dim=1, descending=True, stable=True)
        ranked = Scores(*(x.gather(1, order) if x.ndim > 1 else x for x in scores))
        return ranked, thresholds.gather(1, order)
