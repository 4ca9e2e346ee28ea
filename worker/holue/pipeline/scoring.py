"""Runs the galleries' models over a batch on its device, and reads all their numbers back once."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from holue.encoder.views import pooled_texts, seen_as
from holue.pipeline.reasons import Reason
from holue.pipeline.table import Rows, Table
from holue.text.parts import SENTENCE_SHARE
from holue.text.posts import Posts
from holue_gallery.model.matcher import Allowances, Matched
from holue_gallery.model.model import Model, Outcomes
from holue_gallery.probes import Probes
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.tensors import upload
from holue_kernels import Kernel

KernelFor = Callable[[Snapshot], Kernel]
Column = NDArray[np.float32]

# The model has a column for each of these.
MODEL_REASONS = {
    "uncertain": Reason.UNCERTAIN,
    "always_review": Reason.ALWAYS_REVIEW,
    "buried": Reason.BURIED,
    "pooled": Reason.POOLED,
    "self_harm": Reason.SELF_HARM,
    "thin": Reason.THIN,
    "below_block_threshold": Reason.BELOW_BLOCK_THRESHOLD,
}
_BITS = np.array([*MODEL_REASONS.values()], np.float32)
_SINGLES = 9  # the columns of `RowScores` that have one number a row


class RowScores(NamedTuple):
    """What one model says of each row."""

    outcome: Column  # 0 for unknown, or else the class from 1
    severity: Column
    p_error: Column
    kappa: Column
    kl1: Column
    kl2: Column
    probe: Column  # the one that decided, or -1 if it covers all of the row's text
    swearing: Column  # the chance of it, or -1 without the starter
    log_odds: Column  # of any class, at the share that the fit presumed
    reasons: Column
    classes: Column  # rows × candidates
    figures: Column  # rows × candidates × 4: score, threshold, log-likelihood and probability
    finite: NDArray[np.bool_]


def score_parts(
    table: Table, snapshots: Sequence[Snapshot], alone: Mapping[str, Rows], kernel_for: KernelFor
) -> dict[str, list[RowScores]]:
    """By gallery: the scores of its live model, then its shadow's, as far as it has them.

    An author gallery scores only the wholes of the posts that are `alone` in it, which means
    without their accounts. Its other rows are zeros.
    """
    found = {}
    for each in snapshots:
        if each.policy.kind == "topic":
            found[each.gallery] = _score_topics(table, each, kernel_for(each))
        elif len(alone[each.gallery]):
            found[each.gallery] = _score_authors(table, alone[each.gallery], each, kernel_for(each))
    return dict(zip(found, _read_back([*found.values()]), strict=True))


def score_accounts(
    probes: Probes, size: Tensor, posts: Tensor, ever: Tensor, snapshot: Snapshot, kernel: Kernel
) -> list[RowScores]:
    """For tracked accounts: each a pool of so many `posts`, out of those that it has `ever` had."""
    found = []
    for _, model, actions in snapshot.models:
        seen, outcomes = model.follow(probes, actions, size, posts, ever, kernel)
        found.append(_side_by_side(model, seen, outcomes, torch.full_like(seen.probe, -1)))
    return _read_back([found])[0]


def _score_authors(table: Table, posts: Rows, snapshot: Snapshot, kernel: Kernel) -> list[Tensor]:
    policy, rows = snapshot.policy, table.wholes[posts]
    typed = table.posts.typed if policy.style else []
    probes, size = pooled_texts(policy.view, table.encoded, typed, rows)
    places, found = upload(rows, size.device), []
    for _, model, actions in snapshot.models:
        seen, outcomes = model.decide(probes, actions, size, kernel)
        block = _side_by_side(model, seen, outcomes, torch.full_like(seen.probe, -1))
        of_parts = block.new_zeros(len(table.owners), block.shape[1])
        found.append(of_parts.index_copy_(0, places, block))
    return found


def _score_topics(table: Table, snapshot: Snapshot, kernel: Kernel) -> list[Tensor]:
    policy, encoded = snapshot.policy, table.encoded
    if any(each.model.matcher.stacker for each in snapshot.models):
        probes = encoded.with_ngrams
    else:
        probes = seen_as(policy.view, encoded, table.posts.typed if policy.style else [])

    allowances = None
    if table.is_divided and policy.reads_parts:
        allowances = _allowances(table.posts, probes.vectors.device)
    several_windows = probes.total((~probes.is_span).long()) > 1
    found = []
    for _, model, actions in snapshot.models:
        seen, outcomes = model.decide(probes, actions, None, kernel, allowances)
        is_partial = several_windows | probes.is_span[seen.probe]
        found.append(_side_by_side(model, seen, outcomes, torch.where(is_partial, seen.probe, -1)))
    return found


def _allowances(posts: Posts, device: torch.device) -> Allowances:
    usual = posts.share.astype(np.float32)
    with_links = np.where(posts.adds_links, usual.clip(min=SENTENCE_SHARE), usual)
    return Allowances(upload(usual, device), upload(with_links, device))


def _side_by_side(model: Model, seen: Matched, outcomes: Outcomes, probe: Tensor) -> Tensor:
    """One tensor with the columns of `RowScores`, in their order."""
    scores = seen.scores
    singles = [
        outcomes.outcome,
        outcomes.severity,
        outcomes.p_error,
        seen.kappa,
        scores.kl1,
        scores.kl2,
        probe,
        seen.features.get("swearing", torch.full_like(seen.kappa, -1)),
        model.fuser.log_odds(seen.features),
    ]
    reasons = [getattr(outcomes, name) for name in MODEL_REASONS]
    of_candidates = [
        scores.classes,
        scores.cosines,
        seen.thresholds,
        scores.log_likelihoods,
        outcomes.probabilities,
    ]
    blocks = torch.stack(singles, 1), torch.stack(reasons, 1), *of_candidates
    return torch.cat(blocks, 1)


def _read_back(found: Sequence[Sequence[Tensor]]) -> list[list[RowScores]]:
    """This is the only wait for the device."""
    tensors = [tensor for of_gallery in found for tensor in of_gallery]
    if not tensors:
        return [[] for _ in found]
    widths = [tensor.shape[1] for tensor in tensors]
    blocks = iter(torch.cat(tensors, 1).cpu().split(widths, 1))
    return [[_named(next(blocks).numpy()) for _ in of_gallery] for of_gallery in found]


def _named(block: Column) -> RowScores:
    finite = np.isfinite(block).all(1, keepdims=True)
    block = np.where(finite, block, 0)
    candidates_from = _SINGLES + len(MODEL_REASONS)
    reasons = block[:, _SINGLES:candidates_from] @ _BITS
    of_candidates = block[:, candidates_from:].reshape(len(block), 5, -1)
    classes, figures = of_candidates[:, 0], of_candidates[:, 1:].swapaxes(1, 2)
    return RowScores._make([*block.T[:_SINGLES], reasons, classes, figures, finite.ravel()])
