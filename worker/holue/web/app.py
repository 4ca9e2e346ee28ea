"""Puts the routes, the guard and the handling of errors together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from holue.web.api import (
    erasing,
    galleries,
    health,
    openai,
    overview,
    perspective,
    records,
    review,
    rules,
    scoring,
    waves,
)
from holue.web.guard import OPEN, Guard
from holue.web.pages import access, people, texts, trying
from holue.web.pages import erasing as erasing_pages
from holue.web.pages import galleries as gallery_pages
from holue.web.pages import overview as overview_pages
from holue.web.pages import records as record_pages
from holue.web.pages import review as review_pages
from holue.web.pages import rules as rule_pages
from holue.web.pages import waves as wave_pages
from holue.web.problems import refuse
from holue.web.site import Components
from holue_gallery.errors import HolueError

APIS = (
    scoring, openai, perspective, review, records, galleries, rules, waves, erasing, overview,
    health,
)  # fmt: skip
PAGES = (
    access, review_pages, trying, record_pages, gallery_pages, texts, rule_pages, wave_pages,
    overview_pages, erasing_pages, people,
)  # fmt: skip


def create_app(components: Components) -> FastAPI:
    app = _routes()
    app.state.components = components
    app.mount("/static", StaticFiles(packages=[("holue.web", "static")]))
    app.add_middleware(Guard, accounts=components.accounts)
    for kind in HolueError, HTTPException, RequestValidationError, ValidationError, RedisError:
        app.add_exception_handler(kind, refuse)
    app.add_exception_handler(Exception, refuse)  # which is logged too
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
    for module in APIS:
        app.include_router(module.router)
    for module in PAGES:
        app.include_router(module.router, include_in_schema=False)
    return app
