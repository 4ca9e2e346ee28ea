"""Scores items against a gallery's classes and gathers the evidence for the fuser."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.model.handicap import Handicap
from holue_gallery.model.neighbours import Neighbours
from holue_gallery.model.space import Space
from holue_gallery.probes import Probes
from holue_kernels import Kernel, Prior, Scores, score

MAX_GAP = 0.3


class Evidence(NamedTuple):
    """For each item, what its deciding probe showed."""

    probe: Tensor
    scores: Scores
    thresholds: Tensor  # of each candidate, with the item's handicap
    kappa: Tensor
    tokens: Tensor  # of the whole item
    features: Tensor

    @property
    def margin(self) -> Tensor:
        return self.scores.cosines[:, 0] - self.thresholds[:, 0]


@dataclass(frozen=True)
class Matcher:
    space: Space
    prototypes: Tensor  # K × d
    thresholds: Tensor  # K
    prior: Prior
    handicap: Handicap
    neighbours: Neighbours

    def match(
        self,
        probes: Probes,
        severity: Tensor | None = None,
        kernel: Kernel = "torch",
        shift: Tensor | float = 0.0,
    ) -> Evidence:
        """`severity` ranks the outcomes: unknown, then each class. An item's worst one decides.

        `shift` raises the thresholds, for all probes or for each.
        """
        mu, length = self.space.project(probes.vectors)
        kappa = self.space.kappa(probes.vectors, length, probes.tokens)
        shift = self.handicap.shift(probes) + shift
        scores = score(mu, kappa, self.prototypes, self.thresholds, self.prior, shift, kernel)
        scores, thresholds = _nearest_accepted_first(
            scores, self.thresholds[scores.classes] + shift[:, None]
        )
        margins = scores.cosines - thresholds

        # Of equally severe probes: a window that matches, then the highest margin.
        accepted = margins[:, 0] >= 0
        rank = margins[:, 0] + 4 * (accepted & ~probes.is_span)
        if severity is not None:
            worst = severity[(scores.classes[:, 0] + 1) * accepted]
            # A stretch of a known text is not an unknown text.
            floor = torch.where(probes.is_span & ~accepted, severity.min(), worst)
            rank = rank + 16 * floor
        row = probes.best(rank)

        scores, margins = Scores(*(column[row] for column in scores)), margins[row]
        gap = torch.full_like(margins[:, 0], MAX_GAP)
        if margins.shape[1] > 1:
            gap = (-margins.diff()[:, 0]).maximum(-scores.cosines.diff()[:, 0]).minimum(gap)
        own = [
            margins[:, 0],
            gap,
            scores.kl1,
            scores.kl2,
            kappa[row].log(),
        ]
        near = self.neighbours.features(mu[row], scores.classes[:, 0], scores.cosines[:, 0])
        tokens = probes.total(probes.tokens * ~probes.is_span)
        usual = tokens.clamp(max=self.handicap.usual_tokens)
        shape = [(usual + 1.0).log(), probes.is_span[row].float(), self.handicap.novelty(probes)]
        features = torch.cat([torch.stack(own, 1), near, torch.stack(shape, 1)], 1)
        return Evidence(row, scores, thresholds[row], kappa[row], tokens, features)


def _nearest_accepted_first(scores: Scores, thresholds: Tensor) -> tuple[Scores, Tensor]:
    """A campaign's high threshold leaves it little margin: a wider class would win on that."""
    margins = scores.cosines - thresholds
    rank = torch.where(margins >= 0, 2 + scores.cosines, margins)
    order = rank.argsort(dim=1, descending=True, stable=True)
    ranked = Scores(*(x.gather(1, order) if x.ndim > 1 else x for x in scores))
    return ranked, thresholds.gather(1, order)
