"""Answers a request that failed: with a page in plain words, or with JSON for a program."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from redis import RedisError
from starlette.exceptions import HTTPException

from holue.records.database import DatabaseAway
from holue.redis.client import cause
from holue.transport.contract import Interrupted
from holue.web.dialects import Refusal, refusal
from holue.web.rendering import render
from holue.web.sender import TooLarge
from holue_gallery.errors import Conflict, HolueError, Missing, invalid

log = logging.getLogger(__name__)

API = "/v1", "/$discovery/"
STATUSES = {Missing: 404, Conflict: 409, TooLarge: 413, Interrupted: 503}
FOR_PEOPLE = {
    "Not Found": "there is no such page",
    "Method Not Allowed": "this page was the answer to a form, and cannot be opened by itself",
    "Redis cannot be reached": "holue's storage, Redis, cannot be reached; try again in a moment",
}
FIELDS = {
    "fpir": "the share of false alarms",
    "review_above": "the chance of error from which review begins",
    "per_hour": "the number of items an hour",
    "label": "the class",
    "when": "the condition, “when”,",
    "rules": "the list of rules",
    "at_least": "“at_least”",
    "at_most": "“at_most”",
    "ids": "the choice of texts",
    "before": "the address of this page",
    "since": "the start",
    "until": "the end",
}
# By the start of pydantic's type of error.
DEMANDS = {
    "missing": "must be given",
    "greater_than_equal": "must be at least {ge}",
    "greater_than": "must be more than {gt}",
    "less_than_equal": "must be at most {le}",
    "less_than": "must be less than {lt}",
    "string_too_long": "can have at most {max_length:,} characters",
    "string_too_short": "must be given",
    "too_short": "must not be empty",
    "too_long": "can have at most {max_length:,} entries",
    "int_": "must be a whole number",
    "float_": "must be a number",
    "finite": "must be a number",
    "date": "must be a date, such as 2026-03-31",
    "literal": "must be {expected}",
    "string_pattern": "has characters that it cannot have, or too many",
    "extra": "is not known here",
}
NOT_TYPED = {
    "csrf",
    "ticket",
    "seen",
    "example_ids",
    "dry_run",
    "password",
    "carried",
    "ids",
    "suggested",
    "others",
    "actions",
    "class_actions",
}


def wants_a_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.url.path.startswith(API)


def refuse(request: Request, error: Exception) -> Response:
    status = next((n for kind, n in STATUSES.items() if isinstance(error, kind)), 422)
    detail, page = str(error), wants_a_page(request)
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError | ValidationError):
        errors = error.errors()
        detail = "; ".join(map(in_words, errors[:5])) if page else invalid(errors)
    elif page and isinstance(error.__cause__, ValidationError):
        detail = "; ".join(map(in_words, error.__cause__.errors()[:5]))
    elif isinstance(error, RedisError):
        status, detail = 503, cause(error)
        log.warning("%s (%s)", detail, type(error).__name__)
    elif isinstance(error, DatabaseAway):
        detail = error.PLAINLY
    elif not isinstance(error, HolueError):
        status, detail = 500, "holue itself failed on this request; the service's log says where"
    detail = detail.encode(errors="replace").decode()
    if page:
        form = getattr(request.state, "form", {})
        typed = {k: v for k, v in form.items() if v and isinstance(v, str) and k not in NOT_TYPED}
        detail = FOR_PEOPLE.get(detail, detail)
        answer: Response = render(request, "problem", status, detail=detail, typed=typed)
    else:
        fields = error.fields if isinstance(error, Refusal) else {}
        answer = refusal(request.scope["path"], status, detail, **fields)
    answer.headers.update(getattr(error, "headers", None) or {})
    return answer


def in_words(error: Mapping[str, Any]) -> str:
    if error["type"] == "value_error":  # one of ours
        return error["msg"].removeprefix("Value error, ")
    name = next((x for x in reversed(error["loc"]) if isinstance(x, str)), "form")
    demand = next((x for kind, x in DEMANDS.items() if error["type"].startswith(kind)), None)
    demand = demand.format(**error.get("ctx", {})) if demand else "is not in the right form"
    rule = (
        f"in rule {error['loc'][1] + 1}, "
        if error["loc"][:1] == ("rules",) and error["loc"][2:]
        else ""
    )
    return f"{rule}{FIELDS.get(name, 'the ' + name.replace('_', ' '))} {demand}"
