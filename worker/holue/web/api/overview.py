"""Traffic, the queue and the budget."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from holue.messages import Time
from holue.pipeline.worker.buckets import SCALES, Bucket
from holue.pipeline.worker.traffic import language_advice, with_revisions
from holue.records.reports import count_by_step
from holue.review.error_rates import Measured, measure
from holue.review.storage.lessons import LearningStatus
from holue.web.api.bodies import Body
from holue.web.guard import Admin, Moderator
from holue.web.site import Components, Site, on_own_threads
from holue_gallery.errors import HolueError
from holue_gallery.policy import SEVERITY
from holue_gallery.report import MARGIN_BINS

router = APIRouter(prefix="/v1", tags=["overview"])

Period = Literal["hour", "day", "week"]
PERIODS: dict[Period, tuple[str, int]] = {
    "hour": ("minute", 60),
    "day": ("hour", 24),
    "week": ("hour", 168),
}
CLASSES = 6


class Budget(Body):
    per_hour: int | None = Field(ge=1, le=10**9, description="Items an hour; null for no limit.")


class BudgetInUse(Budget):
    cutoff: float = Field(description="Under this p_error, nothing is escalated just now.")
    escalated_in_last_hour: int
    spent: bool = Field(description="No further uncertain item is escalated just now.")


class Drift(BaseModel):
    """Shares of traffic by score less threshold, in steps of 0.05 from −0.5."""

    gallery: str
    items: int
    expected: list[float]
    seen: list[float]
    distance: float = Field(description="The share of traffic that has moved.")


class Overview(BaseModel):
    """Each list has a value for each step, oldest first."""

    since: Time = Field(description="The start of the first step.")
    step_seconds: int
    revised: bool = Field(
        description="Verdicts, expiries and replays count; that needs the records."
    )
    actions: dict[str, list[int]]
    classes: dict[str, list[int]] = Field(description="The most frequent, as GALLERY/CLASS.")
    escalated: list[int]
    escalation_rate: list[float | None]
    queue_depth: list[int | None]
    queue_age_seconds: list[int | None]
    waiting: int
    oldest_seconds: int
    budget: BudgetInUse
    drift: list[Drift]
    measured: list[Measured]
    lessons: dict[str, LearningStatus]
    language_advice: str | None = Field(description="Set if much of the traffic went unread.")


@router.get("/budget")
def read_budget(site: Site, _: Moderator) -> BudgetInUse:
    cutoff, room = site.budget.allowance()
    return BudgetInUse(
        per_hour=site.budget.per_hour,
        cutoff=cutoff,
        escalated_in_last_hour=site.budget.spent_in_last_hour(),
        spent=room <= 0,
    )


@router.put("/budget")
def set_budget(site: Site, user: Admin, budget: Budget) -> BudgetInUse:
    site.budget.set(budget.per_hour)
    limit = f"{budget.per_hour:,} items an hour" if budget.per_hour else "no limit"
    site.queue.log.write(f"set the review budget to {limit}", user.name, id="")
    return read_budget(site, user)


@on_own_threads("reports of records", router.get("/overview"))
def overview(site: Site, user: Moderator, period: Period = "hour") -> Overview:
    scale, steps = PERIODS[period]
    seconds, totals = SCALES[scale][0], Counter[str]()
    since = datetime.fromtimestamp(
        ((now := site.queue.clock()) // seconds - steps + 1) * seconds, UTC
    )
    buckets, revised = site.traffic.read(scale, steps, now), False
    advice = language_advice(buckets, period)
    with suppress(HolueError):  # there is no database, or it is away
        buckets = with_revisions(buckets, count_by_step(site.database, since, seconds, steps))
        revised = True
    for bucket in buckets:
        totals.update(bucket)

    def series(name: str) -> list[int]:
        return [bucket.get(name, 0) for bucket in buckets]

    actions = {action: series(f"action:{action}") for action in SEVERITY}
    volumes = map(sum, zip(*actions.values(), strict=True))
    frequent = [name for name, _ in totals.most_common() if name.startswith("class:")][:CLASSES]
    depth = site.queue.depth()
    return Overview(
        since=since,
        step_seconds=seconds,
        revised=revised,
        escalated=series("pending"),
        actions=actions,
        classes={name.removeprefix("class:"): series(name) for name in frequent},
        escalation_rate=[
            p / n if n else None for p, n in zip(series("pending"), volumes, strict=True)
        ],
        queue_depth=[bucket.get("depth") for bucket in buckets],
        queue_age_seconds=[bucket.get("age") for bucket in buckets],
        waiting=depth.items,
        oldest_seconds=depth.oldest_seconds,
        budget=read_budget(site, user),
        drift=[found for name in site.store.names() if (found := _drift(site, name, totals))],
        measured=measure(site.queue, site.policies, site.store, site.settings.topic_prefix),
        lessons=site.queue.lessons.by_gallery(),
        language_advice=advice,
    )


def _drift(site: Components, name: str, totals: Bucket) -> Drift | None:
    counts = [totals.get(f"margin:{name}/{number}", 0) for number in range(MARGIN_BINS)]
    gallery, items = site.store.open(name), sum(counts)
    report = gallery.report(gallery.manifest()) if items else None
    if not report:
        return None
    seen = [count / items for count in counts]
    distance = sum(abs(a - b) for a, b in zip(seen, report.margins, strict=True)) / 2
    return Drift(gallery=name, items=items, expected=report.margins, seen=seen, distance=distance)
