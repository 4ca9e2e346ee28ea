"""What one stream's traffic and spot checks say of a gallery's unknown share, kept in Redis."""

import json
from typing import Any, Literal, NamedTuple

from redis import Redis

from holue_gallery.policy import PRESUMED_SHARE, Policy

# In spot checks. Scores that do not suit a platform mislead however many there are, so people's
# answers must be able to outweigh them.
TRAFFIC_WORTH = 100
HIGHEST = 0.999  # or a platform with no abuse so far would believe no match
LIFE_SECONDS = 3 * 86400  # of a figure that nobody renews

Source = Literal["set", "estimated", "presumed"]


class ShareInUse(NamedTuple):
    value: float
    source: Source


class ObservedShare:
    """Workers note the traffic's estimate, and the review service notes the spot checks."""

    def __init__(self, redis: Redis, prefix: str, uuid: str) -> None:
        self._redis: Any = redis
        self._traffic = f"holue:traffic:{prefix}:share:{uuid}"
        self._checks = f"holue:traffic:{prefix}:checks:{uuid}"

    def note_traffic(self, share: float) -> None:
        self._redis.set(self._traffic, share, ex=LIFE_SECONDS)

    def note_checks(self, unknown: int, total: int) -> None:
        if total:
            self._redis.set(self._checks, json.dumps([unknown, total]), ex=LIFE_SECONDS)
        else:
            self._redis.delete(self._checks)

    def estimate(self) -> float | None:
        """The share that both give together, or None if neither has said anything."""
        traffic, checks = self._redis.mget(self._traffic, self._checks)
        if not traffic and not checks:
            return None
        unknown, total = json.loads(checks) if checks else (0, 0)
        from_traffic = float(traffic) if traffic else PRESUMED_SHARE
        together = (TRAFFIC_WORTH * from_traffic + unknown) / (TRAFFIC_WORTH + total)
        return min(round(together, 4), HIGHEST)


def share_in_use(policy: Policy, observed: ObservedShare | None) -> ShareInUse:
    """The share that `p_error` is for. An admin's setting comes before any estimate."""
    if policy.share_setting != "auto":
        return ShareInUse(policy.unknown_share, "set")
    estimate = observed.estimate() if observed and policy.can_estimate_share else None
    if estimate is None:
        return ShareInUse(policy.unknown_share, "presumed")
    return ShareInUse(estimate, "estimated")
