"""Real error rates, from spot checks alone: verdicts on escalated items say nothing of them."""

from collections import defaultdict
from contextlib import suppress
from statistics import fmean
from typing import Any

from pydantic import BaseModel
from scipy.stats import binomtest

from holue.review.policies import Policies
from holue.review.storage.queue import Queue
from holue_gallery.errors import Missing
from holue_gallery.policy import Policy

ENOUGH = 30  # verdicts, to suggest an unknown share


class Measured(BaseModel):
    gallery: str
    verdicts: int
    predicted_error: float
    measured_error: float
    interval: tuple[float, float]  # 95%, of the measured error
    unknown_share: float
    suggested_unknown_share: float | None


def measure(queue: Queue, policies: Policies) -> list[Measured]:
    by_gallery, found = defaultdict(list), []
    for verdict in queue.samples.verdicts():
        for gallery, facts in verdict.items():
            by_gallery[gallery].append(facts)
    for gallery, rows in sorted(by_gallery.items()):
        with suppress(Missing):
            found.append(_measured(gallery, policies(gallery), rows))
    return found


def _measured(gallery: str, policy: Policy, rows: list[Any]) -> Measured:
    known = [None, *policy.classes] if policy.review_on == "action" else []
    means = {label: policy.action(label) for label in known}
    wrong = sum(means.get(given, given) != means.get(truth, truth) for _, given, truth in rows)
    unknown = (sum(truth is None for *_, truth in rows) + 0.5) / (len(rows) + 1)
    return Measured(
        gallery=gallery,
        verdicts=len(rows),
        predicted_error=fmean(p_error for p_error, *_ in rows),
        measured_error=wrong / len(rows),
        interval=binomtest(wrong, len(rows)).proportion_ci(method="wilson"),
        unknown_share=policy.unknown_share,
        suggested_unknown_share=min(round(unknown, 3), 0.999) if len(rows) >= ENOUGH else None,
    )
