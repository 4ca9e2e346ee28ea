"""The fused Triton kernel: gallery scoring with no batch × K matrix, unless it is given a bias.

`scan` gives each program a block of probes and a share of the gallery. Over the tempered logits z
it keeps the maximum m, Σ exp(z−m), Σ exp(z−m)·(z−m) and the best few classes. `merge` joins the
shares in a fixed order, so results do not depend on scheduling, and finishes the formulas.
K and the batch size are run-time arguments: enrolling a class compiles nothing.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from holue_kernels import vmf
from holue_kernels.types import TOP, Prior, Scores

MERGE_ROWS = 16
SLOTS = triton.next_power_of_2(TOP)
MAX_SHARES = 128
PROGRAMS = 528  # four for each of an H100's multiprocessors

# Finite, so that padding never makes inf − inf.
NOTHING = tl.constexpr(-1e30)
NO_CLASS = tl.constexpr(2**31 - 1)


@triton.jit
def _keep_best(
    kept: tl.tensor,  # margins so far: BLOCK_B × SLOTS
    kept_class: tl.tensor,
    new: tl.tensor,  # BLOCK_B × any
    new_class: tl.tensor,
    TOP: tl.constexpr,
    SLOTS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The TOP largest of both sets, in order; of equals, the lowest class."""
    slot = tl.arange(0, SLOTS)[None, :]
    best = tl.full(kept.shape, NOTHING, tl.float32)
    best_class = tl.full(kept.shape, NO_CLASS, tl.int32)
    for rank in tl.static_range(TOP):
        value = tl.maximum(tl.max(kept, 1), tl.max(new, 1))[:, None]
        winner = tl.minimum(
            tl.min(tl.where(kept == value, kept_class, NO_CLASS), 1),
            tl.min(tl.where(new == value, new_class, NO_CLASS), 1),
        )[:, None]
        best = tl.where(slot == rank, value, best)
        best_class = tl.where(slot == rank, winner, best_class)
        kept = tl.where(kept_class == winner, NOTHING, kept)
        new = tl.where(new_class == winner, NOTHING, new)
    return best, best_class


@triton.jit
def _admit(
    kept: tl.tensor,  # BLOCK_B × SLOTS, in no order
    kept_class: tl.tensor,
    new: tl.tensor,  # BLOCK_B × BLOCK_K, of later classes
    new_class: tl.tensor,
    largest: tl.tensor,  # of each row of `new`
) -> tuple[tl.tensor, tl.tensor]:
    """Each turn swaps a row's best new margin for its worst kept one. A tile needs few."""
    worst = tl.min(kept, 1)
    while tl.max((largest > worst).to(tl.int32), 0) > 0:
        comes = tl.min(tl.where(new == largest[:, None], new_class, NO_CLASS), 1)[:, None]
        goes = tl.max(tl.where(kept == worst[:, None], kept_class, -1), 1)[:, None]
        swap = (kept_class == goes) & (largest > worst)[:, None]
        kept = tl.where(swap, largest[:, None], kept)
        kept_class = tl.where(swap, comes, kept_class)
        new = tl.where(new_class == comes, NOTHING, new)
        largest, worst = tl.max(new, 1), tl.min(kept, 1)
    return kept, kept_class


@triton.jit(do_not_specialize=["batch", "classes", "share_size"])
def scan(
    mu_ptr: tl.tensor,  # batch × D
    prototypes_ptr: tl.tensor,  # classes × D
    thresholds_ptr: tl.tensor,
    bias_ptr: tl.tensor | None,  # batch × classes
    sums_ptr: tl.tensor,  # out: shares × batch × 3
    margins_ptr: tl.tensor,  # out: shares × batch × SLOTS
    ranked_ptr: tl.tensor,  # out: shares × batch × SLOTS
    batch: int,
    classes: int,
    share_size: int,
    sharpness: float,
    D: tl.constexpr,
    TOP: tl.constexpr,
    SLOTS: tl.constexpr,
    BLOCK_B: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    live = rows < batch
    first = tl.program_id(1) * share_size
    end = tl.minimum(first + share_size, classes)

    peak = tl.full((BLOCK_B,), NOTHING, tl.float32)
    mass = tl.zeros((BLOCK_B,), tl.float32)
    moment = tl.zeros((BLOCK_B,), tl.float32)
    # Spare slots, and those of rows past the batch, hold what nothing displaces.
    slot = tl.arange(0, SLOTS)[None, :]
    best = tl.where((slot < TOP) & live[:, None], NOTHING, -NOTHING).to(tl.float32)
    best_class = tl.full((BLOCK_B, SLOTS), NO_CLASS, tl.int32) - slot

    for start in range(first, end, BLOCK_K):
        columns = start + tl.arange(0, BLOCK_K)
        real = columns < end
        cosines = tl.zeros((BLOCK_B, BLOCK_K), tl.float32)
        for offset in range(0, D, BLOCK_D):
            dims = offset + tl.arange(0, BLOCK_D)
            mu = tl.load(
                mu_ptr + rows.to(tl.int64)[:, None] * D + dims[None, :],
                mask=live[:, None] & (dims < D)[None, :],
                other=0.0,
            )
            prototypes = tl.load(
                prototypes_ptr + columns.to(tl.int64)[None, :] * D + dims[:, None],
                mask=real[None, :] & (dims < D)[:, None],
                other=0.0,
            )
            # Plain TF32 errs by 1e-4 in a cosine, which the sharpness multiplies.
            cosines = tl.dot(mu, prototypes, cosines, input_precision="tf32x3")
        if bias_ptr is not None:  # settled when the kernel is compiled
            cells = rows.to(tl.int64)[:, None] * classes + columns[None, :]
            cosines += tl.load(bias_ptr + cells, mask=live[:, None] & real[None, :], other=0.0)
        thresholds = tl.load(thresholds_ptr + columns, mask=real, other=0.0)
        margins = tl.where(real[None, :], cosines - thresholds[None, :], NOTHING)

        # Margins are subtracted before the sharpness scales them, to keep their last bits.
        largest = tl.max(margins, 1)
        top = tl.maximum(peak, largest)
        drop = sharpness * (peak - top)
        logits = sharpness * (margins - top[:, None])
        weights = tl.exp(logits)
        moment = tl.exp(drop) * (moment + drop * mass) + tl.sum(weights * logits, 1)
        mass = tl.exp(drop) * mass + tl.sum(weights, 1)
        peak = top
        best, best_class = _admit(best, best_class, margins, columns[None, :], largest)

    cell = tl.program_id(1) * batch + rows
    tl.store(sums_ptr + cell * 3, peak, mask=live)
    tl.store(sums_ptr + cell * 3 + 1, mass, mask=live)
    tl.store(sums_ptr + cell * 3 + 2, moment, mask=live)
    slots = cell[:, None] * SLOTS + slot
    tl.store(margins_ptr + slots, tl.where(slot < TOP, best, NOTHING), mask=live[:, None])
    tl.store(ranked_ptr + slots, best_class, mask=live[:, None])


@triton.jit
def _log_peak_ratio(kappa: tl.tensor, constant: tl.tensor, D: tl.constexpr) -> tl.tensor:
    """log C_d(κ) + κ + log S, as in `vmf.log_peak`; fp64, since it cancels to 0 for small κ."""
    order: tl.constexpr = D / 2 - 1
    kappa = kappa.to(tl.float64)
    root = tl.sqrt(order * order + kappa * kappa)
    t2 = order * order / (root * root)
    series = (3 - 5 * t2) / (24 * root) + (81 - 462 * t2 + 385 * t2 * t2) / (1152 * root * root)
    rise = order * tl.log((order + root) / (2 * order)) + 0.5 * tl.log(root / order)
    return (rise + order - order * order / (root + kappa) - tl.log(1 + series) + constant).to(
        tl.float32
    )


@triton.jit(do_not_specialize=["batch", "classes", "shares"])
def merge(
    sums_ptr: tl.tensor,
    margins_ptr: tl.tensor,
    ranked_ptr: tl.tensor,
    kappa_ptr: tl.tensor,
    shift_ptr: tl.tensor,
    thresholds_ptr: tl.tensor,
    classes_ptr: tl.tensor,  # out: batch × TOP
    top_ptr: tl.tensor,  # out: 3 × batch × TOP (cosines, log-likelihoods, posteriors)
    totals_ptr: tl.tensor,  # out: 3 × batch (P_0, KL1, KL2)
    batch: int,
    classes: int,
    shares: int,
    sharpness: float,
    log_class_prior: float,
    log_unknown_prior: float,
    gallery_kappa: float,
    gallery_peak: float,
    peak_constant: float,
    D: tl.constexpr,
    TOP: tl.constexpr,
    SLOTS: tl.constexpr,
    BLOCK_B: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    live = rows < batch
    slot = tl.arange(0, SLOTS)[None, :]

    peak = tl.full((BLOCK_B,), NOTHING, tl.float32)
    mass = tl.zeros((BLOCK_B,), tl.float32)
    moment = tl.zeros((BLOCK_B,), tl.float32)
    best = tl.full((BLOCK_B, SLOTS), NOTHING, tl.float32)
    best_class = tl.full((BLOCK_B, SLOTS), NO_CLASS, tl.int32)
    for share in range(shares):
        cell = share * batch + rows
        its_peak = tl.load(sums_ptr + cell * 3, mask=live, other=0.0)
        its_mass = tl.load(sums_ptr + cell * 3 + 1, mask=live, other=1.0)
        its_moment = tl.load(sums_ptr + cell * 3 + 2, mask=live, other=0.0)
        top = tl.maximum(peak, its_peak)
        drop = sharpness * (peak - top)
        its_drop = sharpness * (its_peak - top)
        moment = tl.exp(drop) * (moment + drop * mass)
        moment += tl.exp(its_drop) * (its_moment + its_drop * its_mass)
        mass = tl.exp(drop) * mass + tl.exp(its_drop) * its_mass
        peak = top
        slots = cell[:, None] * SLOTS + slot
        margins = tl.load(margins_ptr + slots, mask=live[:, None], other=NOTHING)
        ranked = tl.load(ranked_ptr + slots, mask=live[:, None], other=NO_CLASS)
        best, best_class = _keep_best(best, best_class, margins, ranked, TOP, SLOTS)

    # The best class has the logit `lead` and unknown has 0; both are taken from the larger.
    lead = sharpness * (peak - tl.load(shift_ptr + rows, mask=live, other=0.0))
    log_best, log_unknown = tl.minimum(lead, 0.0), tl.minimum(-lead, 0.0)
    log_total = tl.log(tl.exp(log_best) * mass + tl.exp(log_unknown))
    log_best -= log_total
    log_unknown -= log_total
    unknown = tl.exp(log_unknown)
    ratio = _log_peak_ratio(tl.load(kappa_ptr + rows, mask=live, other=1.0), peak_constant, D)
    kl1 = tl.exp(log_best) * (moment + mass * (log_best - log_class_prior))
    kl2 = unknown * (log_unknown - log_unknown_prior + ratio)
    tl.store(totals_ptr + rows, unknown, mask=live)
    tl.store(totals_ptr + batch + rows, kl1, mask=live)
    tl.store(totals_ptr + 2 * batch + rows, kl2, mask=live)

    # A probe of NaNs ranks no class; its index must still be one that can be read.
    best_class = tl.minimum(best_class, classes - 1)
    wanted = live[:, None] & (slot < TOP)
    cosines = best + tl.load(thresholds_ptr + best_class, mask=wanted, other=0.0)
    cosines = tl.where(best > NOTHING, cosines, float("nan"))
    posteriors = tl.exp(log_best[:, None] + sharpness * (best - peak[:, None]))
    out = rows[:, None] * TOP + slot
    tl.store(classes_ptr + out, best_class, mask=wanted)
    tl.store(top_ptr + out, cosines, mask=wanted)
    tl.store(top_ptr + batch * TOP + out, gallery_peak + gallery_kappa * (cosines - 1), mask=wanted)
    tl.store(top_ptr + 2 * batch * TOP + out, posteriors, mask=wanted)


def tile_for(input_bytes: int, capability: int, biased: bool = False) -> dict[str, int]:
    """The largest that spills no registers. Hopper's warpgroup products need 64 rows."""
    rows, columns = (32, 64) if capability < 9 else (64, 256 // input_bytes)
    if biased:  # a tile of the bias needs registers too
        columns = 16
    return {"BLOCK_B": rows, "BLOCK_K": columns, "BLOCK_D": 128 // input_bytes}


def _constants(gallery_kappa: float, d: int) -> tuple[float, float]:
    """log C_d(κ_g) + κ_g, and the terms of `_log_peak_ratio` that do not depend on κ."""
    order = d / 2 - 1
    peak = vmf.log_peak_at(gallery_kappa, d)
    constant = order * math.log(2 * order) + 0.5 * math.log(order) - order
    return peak, constant - (d - 1) / 2 * math.log(2 * math.pi) + vmf.log_area(d)


def score(
    mu: Tensor,
    kappa: Tensor,
    shift: Tensor,
    prototypes: Tensor,
    thresholds: Tensor,
    prior: Prior,
    bias: Tensor | None = None,
) -> Scores:
    (batch, d), count = mu.shape, len(prototypes)
    capability = torch.cuda.get_device_capability(mu.device)[0] if mu.is_cuda else 9
    tile = tile_for(prototypes.element_size(), capability, bias is not None)
    blocks = triton.cdiv(batch, tile["BLOCK_B"])
    tiles = triton.cdiv(count, tile["BLOCK_K"])
    # At least two tiles a share: a share costs `merge` about as much as a tile costs `scan`.
    wanted = max(1, min(MAX_SHARES, PROGRAMS // max(blocks, 1), tiles // 2))
    share_size = triton.cdiv(tiles, wanted) * tile["BLOCK_K"]
    shares = triton.cdiv(count, share_size)

    def empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=mu.device)

    partial = (
        empty(shares, batch, 3),
        empty(shares, batch, SLOTS),
        empty(shares, batch, SLOTS, dtype=torch.int32),
    )
    classes = empty(batch, TOP, dtype=torch.long)
    top, totals = empty(3, batch, TOP), empty(3, batch)
    kappa, shift, thresholds = (x.float().contiguous() for x in (kappa, shift, thresholds))
    if bias is not None:
        bias = bias.float().contiguous()
    sizes = {"TOP": TOP, "SLOTS": SLOTS}
    sharpness, beta, gallery_kappa = map(float, prior)
    if batch:
        scan[blocks, shares](
            mu.contiguous(), prototypes.contiguous(), thresholds, bias,
            *partial, batch, count, share_size, sharpness, D=d, **sizes, **tile,
        )  # fmt: skip
        merge[(triton.cdiv(batch, MERGE_ROWS),)](
            *partial, kappa, shift, thresholds, classes, top, totals,
            batch, count, shares, sharpness, math.log((1 - beta) / count), math.log(beta),
            gallery_kappa, *_constants(gallery_kappa, d), D=d, **sizes, BLOCK_B=MERGE_ROWS,
        )  # fmt: skip
    return Scores(classes[:, :count], *top[:, :, :count], *totals)
