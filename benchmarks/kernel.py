"""The scoring kernel against torch's matmul, logsumexp and top-k. Needs only torch and Triton.

Inputs are random unit vectors. On a GPU they are fp16, and both sides sum in fp32.
"""

import argparse
from typing import NamedTuple

import torch
from torch.nn.functional import normalize

from holue_kernels import TOP, Prior, score
from timing import bandwidth, interleaved, machine, matmul_ceiling

BATCH, D = 256, 384
PRIOR = Prior(30, 0.9, 400)


class Timed(NamedTuple):
    classes: int
    seconds: float
    ratio: float  # of its speed to plain torch's
    roofline: float  # the share of it that is reached


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    measure(parser.parse_args().device)


def measure(device: str) -> list[Timed]:
    gpu, found = device == "cuda", []
    dtype = torch.float16 if gpu else torch.float32
    flops, speed = matmul_ceiling(device, dtype), bandwidth(device)
    print(f"{machine()}; {flops / 1e9:,.0f} GFLOP/s, {speed / 1e9:,.0f} GB/s")
    for classes in (1000, 100_000, 1_000_000) if gpu else (1000, 100_000):
        mu, prototypes = (
            normalize(torch.randn(n, D, device=device)).to(dtype) for n in (BATCH, classes)
        )
        ours, theirs = compare(mu, prototypes)
        floor = max(2 * BATCH * classes * D / flops, prototypes.nbytes / speed)
        found.append(Timed(classes, ours, theirs / ours, floor / ours))
        print(
            f"K = {classes:>9,}: {'Triton' if gpu else 'ours'} {ours * 1e3:.3f} ms, peer "
            f"{theirs * 1e3:.3f} ms, ratio {theirs / ours:.2f}, {floor / ours:.0%} of the roofline"
        )
    return found


def compare(mu: torch.Tensor, prototypes: torch.Tensor) -> tuple[float, float]:
    thresholds = torch.full((len(prototypes),), 0.2, device=mu.device)
    kappa = torch.full((BATCH,), 400.0, device=mu.device)
    wide = {"out_dtype": torch.float32} if mu.is_cuda else {}

    def ours() -> tuple[torch.Tensor, torch.Tensor]:
        found = score(
            mu, kappa, prototypes, thresholds, PRIOR, kernel="triton" if mu.is_cuda else "torch"
        )
        return found.unknown, found.cosines

    def theirs() -> tuple[torch.Tensor, torch.Tensor]:
        logits = torch.mm(mu, prototypes.T, **wide).sub_(thresholds).mul_(PRIOR.sharpness)
        return (-logits.logsumexp(1)).sigmoid(), logits.topk(TOP).values / PRIOR.sharpness + 0.2

    torch.testing.assert_close(ours(), theirs(), atol=1e-4, rtol=1e-3)
    seconds = interleaved({"ours": ours, "theirs": theirs}, 7, calls=50 if mu.is_cuda else 1)
    return seconds["ours"], seconds["theirs"]


if __name__ == "__main__":
    main()
