"""The paper's fuser: a network that tells errors from KL1 and KL2, and its temperature."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from holue_gallery.fit.data import Data
from holue_gallery.fit.fusing import CalibrationSet, FuserConfig, as_traffic
from holue_gallery.fit.trials import try_held_out
from holue_gallery.model.fuser import KlNetwork
from holue_gallery.model.matcher import Matcher
from holue_gallery.model.model import ClassActions
from holue_kernels import Prior


def tempered(
    data: Data, matchers: list[Matcher], mix: Tensor, actions: ClassActions, config: FuserConfig
) -> list[Matcher]:
    """With the paper's sharpness, κ_g / T, at the T where KL1 and KL2 tell errors best."""
    prior = matchers[0].prior

    def loss(tried: Prior) -> float:
        trials = try_held_out(data, [replace(each, prior=tried) for each in matchers[:-1]])
        return _fit_network(trials.labelled(data.label, mix), actions, config)[1]

    priors = (prior._replace(sharpness=prior.gallery_kappa / t) for t in config.temperatures)
    best = min(priors, key=loss)
    return [replace(each, prior=best) for each in matchers]


def fit_kl_network(
    trials: CalibrationSet, unknown_share: float, actions: ClassActions, config: FuserConfig
) -> KlNetwork:
    """It gives p_error, for the errors that `actions` count."""
    weight = as_traffic(trials.weight, trials.label >= 0, unknown_share)
    return _fit_network(trials._replace(weight=weight), actions, config)[0]


def _fit_network(
    trials: CalibrationSet, actions: ClassActions, config: FuserConfig
) -> tuple[KlNetwork, float]:
    """With its loss: plain cross-entropy, since a class-balanced one gives no probability."""
    kl, errors = trials.features.stack(["kl1", "kl2"]), trials.errors(actions)
    weight = trials.weight
    random, total = torch.Generator().manual_seed(0), weight.sum()
    centre = weight @ kl / total
    spread = (weight @ (kl - centre) ** 2 / total).sqrt().clamp(min=1e-6)
    hidden = torch.randn(config.kl_width, 3, generator=random).requires_grad_()
    out = torch.zeros(1, config.kl_width + 1, requires_grad=True)
    network = KlNetwork(centre, spread, hidden, out)
    optimiser = torch.optim.LBFGS([hidden, out], max_iter=80, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        misfit = binary_cross_entropy_with_logits(
            network.logits(trials.features), errors.float(), weight, reduction="sum"
        )
        value = (misfit + config.kl_decay * (hidden.square().sum() + out.square().sum())) / total
        value.backward()
        return value.detach()

    optimiser.step(loss)
    return KlNetwork(centre, spread, hidden.detach(), out.detach()), float(loss())
