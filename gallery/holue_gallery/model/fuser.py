"""The HolUE fuser: from KL1, KL2 and the other evidence to what a text really is.

It estimates two things, whether the text belongs to any class and, if so, whether the best class
is the one. The chance of a wrong label or action follows from those. Learning errors directly
needs far more of them than a gallery of twenty examples has.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from holue_gallery.model.space import layer

FEATURES = (
    "margin", "gap", "kl1", "kl2", "log_kappa", "nearest_example", "nearest_rival",
    "nearest_background", "background_crowd", "log_tokens", "is_span", "novelty",
)  # fmt: skip
MARGIN, GAP, IS_SPAN, NOVELTY = map(FEATURES.index, ["margin", "gap", "is_span", "novelty"])
KL = slice(FEATURES.index("kl1"), FEATURES.index("kl2") + 1)
REACH = 4.0  # standard deviations: beyond them, a feature other than the margin adds nothing


@dataclass(frozen=True)
class Logistic:
    centre: Tensor
    spread: Tensor
    weights: Tensor  # one for each input, then the intercept

    def inputs(self, features: Tensor) -> Tensor:
        standard = (features - self.centre) / self.spread
        rest = standard[:, MARGIN + 1 :].clamp(-REACH, REACH)
        margin = features[:, MARGIN, None]
        bends = [margin.clamp(max=0), (margin - 0.1).clamp(min=0)]
        bent = torch.cat(bends, 1) / self.spread[MARGIN]
        return torch.cat([standard[:, :1], rest, bent, torch.ones_like(margin)], 1)

    def __call__(self, features: Tensor) -> Tensor:
        return (self.inputs(features) @ self.weights).sigmoid()


@dataclass(frozen=True)
class KlNetwork:
    """The paper's fuser: the chance of an error, from KL1 and KL2 alone."""

    centre: Tensor
    spread: Tensor
    hidden: Tensor
    out: Tensor

    def logits(self, kl: Tensor) -> Tensor:
        return layer(layer((kl - self.centre) / self.spread, self.hidden).tanh(), self.out)[:, 0]


@dataclass(frozen=True)
class Fuser:
    known: Logistic
    named: Logistic
    kl: KlNetwork | None = None

    def p_error(self, features: Tensor, posteriors: Tensor, wrong: Tensor) -> Tensor:
        """`wrong` marks which truths, of those in `beliefs`, would make the decision an error."""
        if self.kl:
            return self.kl.logits(features[:, KL]).sigmoid()
        return (self.beliefs(features, posteriors) * wrong).sum(1).clamp(0, 1)

    def beliefs(self, features: Tensor, posteriors: Tensor) -> Tensor:
        """The probability of unknown, then of each candidate. The runners-up stand for the rest."""
        known = self.known(features)[:, None]
        if posteriors.shape[1] == 1:
            return torch.cat([1 - known, known], 1)
        named = self.named(features)[:, None]
        others = posteriors[:, 1:] + 1e-30
        others = (1 - named) * others / others.sum(1, keepdim=True)
        return torch.cat([1 - known, known * named, known * others], 1)
