"""What each post of a batch says of a gallery's unknown share. `shares.py` adds that up."""

from collections.abc import Mapping, Sequence

import numpy as np

from holue.pipeline.deciding import Decisions
from holue.pipeline.reasons import Reason, has
from holue.pipeline.scoring import Column, RowScores
from holue.pipeline.shares import Likelihoods
from holue.pipeline.table import Table
from holue_gallery.model.fuser import log_odds_of_known
from holue_gallery.policy import Policy
from holue_gallery.storage.snapshot import Snapshot


def likelihoods_of(
    table: Table,
    snapshots: Sequence[Snapshot],
    scores: Mapping[str, Sequence[RowScores]],
    decisions: Decisions,
) -> Likelihoods:
    """A post is no part of a gallery's traffic unless the gallery was asked, and could read it."""
    found = {}
    for snapshot, matches, asked in zip(snapshots, decisions.matches, decisions.asked, strict=True):
        if snapshot.live and snapshot.policy.can_estimate_share:
            ratios = _log_ratios(table, scores[snapshot.gallery][0], snapshot.policy)
            unread = has(matches.reasons, Reason.UNSUPPORTED_LANGUAGE)
            empty = has(decisions.reasons, Reason.EMPTY)
            found[snapshot.uuid] = ratios[asked & ~unread & ~empty & np.isfinite(ratios)]
    return found


def _log_ratios(table: Table, scores: RowScores, policy: Policy) -> Column:
    """The logarithm of each post's likelihood ratio, by the most suspect part that is read."""
    presumed = np.float32(log_odds_of_known(policy.unknown_share))
    of_parts = np.where(scores.finite, scores.log_odds - presumed, np.nan)
    if policy.reads_parts:
        return np.maximum.reduceat(of_parts, table.wholes)
    return of_parts[table.wholes]
