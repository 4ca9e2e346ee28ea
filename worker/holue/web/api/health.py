"""Probes."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from holue.web.site import Site

router = APIRouter(tags=["health"], default_response_class=PlainTextResponse)


@router.get("/healthz")
async def live() -> str:
    return "ok\n"


@router.get("/readyz")
def ready(site: Site) -> str:
    """Needs Redis. Without the broker, verdicts are still taken, and wait in the outbox."""
    site.redis.ping()
    return "ok\n"
