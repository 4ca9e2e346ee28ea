"""Real error rates, from spot checks alone: verdicts on escalated items say nothing of them."""

from contextlib import suppress
from statistics import fmean
from typing import Any

from pydantic import BaseModel, Field
from scipy.stats import binomtest

from holue.review.policies import Policies
from holue.review.storage.queue import Queue
from holue_gallery.errors import Missing
from holue_gallery.policy import Policy
from holue_gallery.storage.shares import ObservedShare, Source, share_in_use
from holue_gallery.storage.store import Store

CHECKS_SECONDS = 7 * 86400  # for which a spot check counts toward the unknown share


class Measured(BaseModel):
    gallery: str
    verdicts: int
    predicted_error: float
    measured_error: float
    interval: tuple[float, float]  # 95%, of the measured error
    unknown_share: float = Field(description="The share in use.")
    unknown_share_source: Source
    suggested_unknown_share: float | None = Field(description="The estimate, in use or not.")


def measure(queue: Queue, policies: Policies, store: Store, prefix: str) -> list[Measured]:
    found = []
    for name, rows in sorted(queue.samples.verdicts().items()):
        with suppress(Missing):
            observed = ObservedShare(store.redis, prefix, store.open(name).uuid)
            found.append(_measured(name, policies(name), observed, rows))
    return found


def note_spot_checks(queue: Queue, policies: Policies, store: Store, prefix: str) -> None:
    """Tell each gallery's estimate how many of its recent spot checks were in no class."""
    recent = queue.samples.verdicts(since=queue.clock() - CHECKS_SECONDS)
    for name in store.names():
        with suppress(Missing):
            rows = recent.get(name, [])
            acting = set(policies(name).live) if rows else set()
            unknown = sum(truth not in acting for *_, truth in rows)
            observed = ObservedShare(store.redis, prefix, store.open(name).uuid)
            observed.note_checks(unknown, len(rows))


def _measured(gallery: str, policy: Policy, observed: ObservedShare, rows: list[Any]) -> Measured:
    known = [None, *policy.classes] if policy.review_on == "action" else []
    means = {label: policy.action(label) for label in known}
    wrong = sum(means.get(given, given) != means.get(truth, truth) for _, given, truth in rows)
    share = share_in_use(policy, observed)
    return Measured(
        gallery=gallery,
        verdicts=len(rows),
        predicted_error=fmean(p_error for p_error, *_ in rows),
        measured_error=wrong / len(rows),
        interval=binomtest(wrong, len(rows)).proportion_ci(method="wilson"),
        unknown_share=share.value,
        unknown_share_source=share.source,
        suggested_unknown_share=observed.estimate() if policy.can_estimate_share else None,
    )
