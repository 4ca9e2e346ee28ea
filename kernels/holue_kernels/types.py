"""What both kernels take and give."""

from typing import NamedTuple

from torch import Tensor

TOP = 5


class Prior(NamedTuple):
    """A gallery's constants."""

    sharpness: float  # a = κ_g / T
    unknown_share: float  # β
    gallery_kappa: float  # κ_g, used for the reported log-likelihoods alone


class Scores(NamedTuple):
    """Results for B probes. The first four are B × min(K, TOP), best class first; the rest B.

    The best class has the largest cosine less its threshold; of equals, the lowest index.
    """

    classes: Tensor
    cosines: Tensor
    log_likelihoods: Tensor
    posteriors: Tensor
    unknown: Tensor  # P_0
    kl1: Tensor
    kl2: Tensor
