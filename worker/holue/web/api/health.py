"""Probes and metrics."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from holue.web.guard import Anyone
from holue.web.service import Site

router = APIRouter(tags=["health"], default_response_class=PlainTextResponse)


@router.get("/healthz")
async def live() -> str:
    return "ok\n"


@router.get("/readyz")
def ready(site: Site) -> str:
    """Needs Redis. Without the broker, verdicts are still taken, and wait in the outbox."""
    if not site.queue.redis.ping():
        raise HTTPException(503, "Redis cannot be reached")
    return "ok\n"


@router.get("/metrics")
def metrics(site: Site, _: Anyone) -> PlainTextResponse:
    registry, depth = CollectorRegistry(), site.queue.depth()
    for name, meaning, value in [
        ("review_queue_items", "Items waiting for review", depth.items),
        ("review_queue_age_seconds", "Of the oldest", depth.oldest_seconds),
        (
            "review_outbox",
            "Verdicts not yet published",
            site.queue.redis.xlen(site.queue.key("outbox")),
        ),
        ("transport_up", "1 while the broker or stream can be used", site.chores.connected),
    ]:
        Gauge(name, meaning, namespace="holue", registry=registry).set(value)
    return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
