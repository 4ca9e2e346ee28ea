"""Trains the fuser on trials whose truth is known."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from holue_gallery.fitting.logistic import fit_logistic
from holue_gallery.model.fuser import GAP, KL, MARGIN, Fuser, KlNetwork
from holue_gallery.model.model import Rules

STRANGER_SHARE = 0.3  # of unknown traffic is presumed unlike the background
USUAL_SLOPE = 20.0  # of the log-odds in a cosine
KL_WIDTH = 16
KL_DECAY = 0.02  # against the loss summed over the trials


class Lesson(NamedTuple):
    features: Tensor
    best: Tensor
    label: Tensor  # −1 for unknown
    weight: Tensor  # how much of an independent trial each is

    def errors(self, rules: Rules) -> Tensor:
        outcome = (self.best + 1) * (self.features[:, MARGIN] >= 0)
        return rules.differ(outcome, self.label + 1)


def as_traffic(weight: Tensor, known: Tensor, unknown_share: float) -> Tensor:
    """Weights in the proportions of real traffic, none above 1: evidence is never counted twice."""
    knowns, unknowns = max(float(weight[known].sum()), 5), float(weight[~known].sum())
    total = min(knowns / (1 - unknown_share), unknowns / unknown_share)
    return (
        total * weight * torch.where(known, (1 - unknown_share) / knowns, unknown_share / unknowns)
    )


def fit_fuser(
    lesson: Lesson, strangers: Lesson | None, classes: int, unknown_share: float, kl: Rules | None
) -> Fuser:
    """With `kl`, the paper's network gives p_error, for the errors that these rules count."""
    features, known = lesson.features, lesson.label >= 0
    weight = as_traffic(lesson.weight, known, unknown_share)
    network = fit_kl_network(features[:, KL], lesson.errors(kl), weight)[0] if kl else None
    right = lesson.best[known] == lesson.label[known]
    named = fit_logistic(features[known], right, lesson.weight[known], GAP, USUAL_SLOPE)
    if strangers is not None:
        share = STRANGER_SHARE * (classes - 1) / (classes + 10)
        added = strangers.weight * share * weight[~known].sum() / strangers.weight.sum()
        features = torch.cat([features, strangers.features])
        weight = torch.cat([torch.where(known, weight, weight * (1 - share)), added])
        known = torch.cat([known, strangers.label >= 0])
    return Fuser(fit_logistic(features, known, weight, MARGIN, USUAL_SLOPE), named, network)


def fit_kl_network(kl: Tensor, errors: Tensor, weight: Tensor) -> tuple[KlNetwork, float]:
    """With its loss: plain cross-entropy, since a class-balanced one gives no probability."""
    random, total = torch.Generator().manual_seed(0), weight.sum()
    centre = weight @ kl / total
    spread = (weight @ (kl - centre) ** 2 / total).sqrt().clamp(min=1e-6)
    hidden = torch.randn(KL_WIDTH, 3, generator=random).requires_grad_()
    out = torch.zeros(1, KL_WIDTH + 1, requires_grad=True)
    network = KlNetwork(centre, spread, hidden, out)
    optimiser = torch.optim.LBFGS([hidden, out], max_iter=80, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        misfit = binary_cross_entropy_with_logits(
            network.logits(kl), errors.float(), weight, reduction="sum"
        )
        value = (misfit + KL_DECAY * (hidden.square().sum() + out.square().sum())) / total
        value.backward()
        return value.detach()

    optimiser.step(loss)
    return KlNetwork(centre, spread, hidden.detach(), out.detach()), float(loss())
