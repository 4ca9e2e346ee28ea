"""Probes."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse
from redis import RedisError

from holue.redis.client import cause
from holue.web.site import Components, Site

router = APIRouter(tags=["health"], default_response_class=PlainTextResponse)


@router.get("/healthz")
async def live() -> str:
    return "ok\n"


@router.get("/readyz")
def ready(site: Site) -> str:
    """Needs a Redis that takes writes. Without the broker, verdicts wait in the outbox."""
    if problem := unready(site):
        raise HTTPException(503, problem)
    return "ok\n"


def unready(site: Components) -> str | None:
    try:
        site.redis.set("holue:probe", "", ex=60)
    except RedisError as error:
        return cause(error)
    return None
