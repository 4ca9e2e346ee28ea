"""vMF mathematics and gallery scoring. Tensors in, tensors out."""

from holue_kernels.dispatch import Kernel, check_triton, choose_kernel, score, served_type
from holue_kernels.products import linear
from holue_kernels.types import TOP, Prior, Scores

__all__ = [
    "TOP",
    "Kernel",
    "Prior",
    "Scores",
    "check_triton",
    "choose_kernel",
    "linear",
    "score",
    "served_type",
]
