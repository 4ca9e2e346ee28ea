"""Names what a gallery's models say: a match for each row that they scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from holue.messages import TOSS_UP, ShadowMatch
from holue.pipeline.matches import ACTIONS, Floats, Matches, Objects
from holue.pipeline.reasons import Reason
from holue.pipeline.scoring import RowScores
from holue_gallery.policy import PROFANITY, Policy
from holue_gallery.storage.snapshot import Snapshot


def match_rows(snapshot: Snapshot, scores: Sequence[RowScores], count: int) -> Matches:
    """`scores` are the live model's and then the shadow's, as far as the gallery has them."""
    matches = Matches.blank(snapshot, count)
    if snapshot.live:
        matches = _matches(scores[0], snapshot.live.labels, matches)
        matches = _with_overlapping(matches, scores[0].swearing.astype(float), snapshot.policy)
        broken = np.flatnonzero(~scores[0].finite)
        if len(broken):
            matches = matches.put(broken, Matches.blank(snapshot, 1, Reason.NON_FINITE))
    if snapshot.shadow:
        shadows = _shadows(scores[-1], snapshot.shadow.labels, snapshot.policy)
        matches = replace(matches, shadow=shadows)
    return matches


def _matches(scores: RowScores, labels: list[str], blank: Matches) -> Matches:
    count, width = scores.classes.shape
    numbers = scores.classes.astype(int).ravel().tolist()
    names = np.fromiter(map(labels.__getitem__, numbers), object).reshape(count, width)
    candidates, figures = blank.candidates.copy(), blank.figures.copy()
    candidates[:, :width] = names
    figures[:, :width] = scores.figures
    _merge_twins(candidates[:, :width], figures)
    return replace(
        blank,
        label=np.where(scores.outcome > 0, names[:, 0], blank.label),
        severity=scores.severity.astype(int),
        p_error=scores.p_error.astype(float),
        reasons=scores.reasons.astype(int),
        kappa=scores.kappa.astype(float),
        kl1=scores.kl1.astype(float),
        kl2=scores.kl2.astype(float),
        candidates=candidates,
        figures=figures,
    )


def _merge_twins(candidates: Objects, figures: Floats) -> None:
    """After a quick fit, a class may have two prototypes. The better one stands for both."""
    firsts = (candidates[:, :, None] == candidates[:, None, :]).argmax(2)
    rows, ranks = np.nonzero(firsts != np.arange(candidates.shape[1]))
    if len(rows):
        probabilities, better = figures[:, :, -1], firsts[rows, ranks]
        both = probabilities[rows, better] + probabilities[rows, ranks]
        probabilities[rows, better] = both.clip(max=1)
        candidates[rows, ranks] = None


def _with_overlapping(matches: Matches, swearing: Floats, policy: Policy) -> Matches:
    """Names the starter's other classes that each row is in."""
    if not policy.starter:
        return matches
    has_starter = swearing >= 0
    profanity = np.where(has_starter & policy.allows_swearing, swearing, np.nan)
    swears = profanity >= TOSS_UP
    others = matches.figures[:, 1:]
    another = (others[:, :, 0] >= others[:, :, 1]) & matches.candidates[:, 1:].astype(bool)
    overlaps = has_starter & matches.labelled & another.any(1)

    also = matches.also.copy()
    for row in np.flatnonzero(overlaps | swears).tolist():
        names = [*filter(policy.overlaps, matches.reached(row))] if overlaps[row] else []
        if swears[row]:
            names.append(PROFANITY)
        also[row] = names or None
    return replace(matches, also=also, profanity=profanity)


def _shadows(scores: RowScores, labels: list[str], policy: Policy) -> Objects:
    """For each row that a shadow class would have matched, if it acted."""
    shadows = np.empty(len(scores.outcome), object)
    for row in np.flatnonzero(scores.outcome).tolist():
        label = labels[int(scores.outcome[row]) - 1]
        if policy.classes[label].shadow:
            score, threshold, *_ = scores.figures[row, 0].tolist()
            shadows[row] = ShadowMatch(
                label=label,
                action=ACTIONS[int(scores.severity[row])],
                score=score,
                threshold=threshold,
                p_error=scores.p_error.item(row),
            )
    return shadows
