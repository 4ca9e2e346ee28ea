"""Recent samples of traffic: for previews and, those that are reviewed, for real error rates."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

from holue.review.arrivals import Delivery, arrivals
from holue.review.erased import were_erased
from holue.review.policies import Policies
from holue.review.queue import Content, Queue
from holue_gallery.errors import Missing

KEPT = 2000
MEASURED = 2000  # verdicts, the latest
ENOUGH = 30  # of them, to suggest an unknown share


class Measured(BaseModel):
    gallery: str
    verdicts: int
    predicted_error: float
    measured_error: float
    interval: tuple[float, float]  # 95%, of the measured error
    unknown_share: float
    suggested_unknown_share: float | None


def keep_samples(queue: Queue, deliveries: Sequence[Delivery]) -> None:
    """Every so often the next one is queued for review, whatever holue made of it."""
    redis, now = queue.redis, queue.clock()
    erased = were_erased(redis, [each.record for each in deliveries])
    lives = [
        round(each.record.decided_at.timestamp() + queue.retention - now) for each in deliveries
    ]
    fresh = [
        (d, life)
        for d, life, gone in zip(deliveries, lives, erased, strict=True)
        if life > 0 and not gone
    ]
    pipeline = redis.pipeline()
    for (record, *_), life in fresh:
        content = Content(id=record.id, texts=record.all_texts, truncated=record.truncated)
        pipeline.set(queue.key("sample", record.decision_id), content.model_dump_json(), ex=life)
        pipeline.zadd(queue.key("samples"), {record.decision_id: record.decided_at.timestamp()})
    *_, dropped = pipeline.zrange(queue.key("samples"), 0, -KEPT - 1).execute()
    if dropped:
        pipeline.unlink(*(queue.key("sample", each.decode()) for each in dropped))
        pipeline.zrem(queue.key("samples"), *dropped).execute()

    settings = queue.settings
    if fresh and settings.audits_per_hour and queue.depth().items < settings.queue_cap:
        pause = max(round(3_600_000 / settings.audits_per_hour), 1)
        if redis.set(queue.key("audit-pause"), 1, nx=True, px=pause):
            queue.enqueue(arrivals(queue, "audit", [fresh[-1][0]]))


def recent_samples(queue: Queue, most: int) -> list[Content]:
    ids = queue.redis.zrevrange(queue.key("samples"), 0, most - 1)
    found = queue.redis.mget([queue.key("sample", each.decode()) for each in ids]) if ids else []
    return [Content.model_validate_json(each) for each in found if each]


def measure(queue: Queue, policies: Policies) -> list[Measured]:
    """From verdicts on samples alone: those on escalated items say nothing of error rates."""
    stored = queue.redis.hgetall(queue.key("measured"))
    verdicts = sorted(((json.loads(v), k) for k, v in stored.items()), key=lambda x: -x[0]["at"])
    if old := [key for _, key in verdicts[MEASURED:]]:
        queue.redis.hdel(queue.key("measured"), *old)
    by_gallery = defaultdict(list)
    for verdict, _ in verdicts[:MEASURED]:
        for gallery, facts in verdict["galleries"].items():
            by_gallery[gallery].append(facts)
    found = []
    for gallery, rows in sorted(by_gallery.items()):
        try:
            policy = policies(gallery)
        except Missing:
            continue
        meanings: dict[str | None, str] = {}
        if policy.review_on == "action":
            meanings = {label: policy.action(label) for label in [None, *policy.classes]}
        wrong = sum(
            meanings.get(given, given) != meanings.get(truth, truth) for _, given, truth in rows
        )
        unknown = (sum(truth is None for *_, truth in rows) + 0.5) / (len(rows) + 1)
        found.append(
            Measured(
                gallery=gallery,
                verdicts=len(rows),
                predicted_error=fmean(p_error for p_error, *_ in rows),
                measured_error=wrong / len(rows),
                interval=_wilson(wrong, len(rows)),
                unknown_share=policy.unknown_share,
                suggested_unknown_share=min(round(unknown, 3), 0.999)
                if len(rows) >= ENOUGH
                else None,
            )
        )
    return found


def _wilson(count: int, total: int, z: float = 1.96) -> tuple[float, float]:
    half = z * math.sqrt(count * (total - count) / total + z**2 / 4)
    low, high = ((count + z**2 / 2 + sign * half) / (total + z**2) for sign in (-1, 1))
    return max(low, 0), min(high, 1)
