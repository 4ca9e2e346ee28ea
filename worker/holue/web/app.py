"""Puts the routes, the guard and the handling of errors together."""

import logging
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from holue.connection.client import cause
from holue.transport.contract import Interrupted
from holue.web.api import galleries, health, openai, overview, perspective, review, scoring, waves
from holue.web.dialects import Refusal, refusal
from holue.web.guard import API, OPEN, Guard
from holue.web.pages import access
from holue.web.pages import galleries as gallery_pages
from holue.web.pages import overview as overview_page
from holue.web.pages import review as review_pages
from holue.web.pages import waves as wave_pages
from holue.web.pages.rendering import render
from holue.web.sender import TooLarge
from holue.web.site import Components
from holue_gallery.errors import Conflict, HolueError, Missing, invalid

log = logging.getLogger(__name__)

STATUSES = {Missing: 404, Conflict: 409, TooLarge: 413, Interrupted: 503}


def create_app(components: Components) -> FastAPI:
    app = _routes()
    app.state.components = components
    app.mount("/static", StaticFiles(packages=[("holue.web", "static")]))
    app.add_middleware(Guard, accounts=components.accounts)
    for kind in HolueError, HTTPException, RequestValidationError, ValidationError, RedisError:
        app.add_exception_handler(kind, _refuse)
    # A caller who has gone is no fault to log, and nobody reads this answer.
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    app.openapi_schema = openapi()
    return app


def openapi() -> dict[str, Any]:
    described = _routes().openapi()
    described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path in OPEN & described["paths"].keys():
        described["paths"][path]["get"]["security"] = []
    return described | {"security": [{"token": []}]}


def _routes() -> FastAPI:
    app = FastAPI(
        title="holue",
        version=version("holue"),
        docs_url=None,  # both load their scripts from elsewhere
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    for api in scoring, openai, perspective, review, galleries, waves, overview, health:
        app.include_router(api.router)
    for pages in access, review_pages, gallery_pages, wave_pages, overview_page:
        app.include_router(pages.router, include_in_schema=False)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    status, detail = (
        next((n for kind, n in STATUSES.items() if isinstance(error, kind)), 422),
        str(error),
    )
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError | ValidationError):
        detail = invalid(error.errors())
    elif isinstance(error, RedisError):
        status, detail = 503, cause(error)
        log.warning("%s (%s)", detail, type(error).__name__)
    detail = detail.encode(errors="replace").decode()
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith(API):
        answer: Response = render(request, "problem", status, detail=detail)
    else:
        fields = error.fields if isinstance(error, Refusal) else {}
        answer = refusal(request.scope["path"], status, detail, **fields)
    answer.headers.update(getattr(error, "headers", None) or {})
    return answer
