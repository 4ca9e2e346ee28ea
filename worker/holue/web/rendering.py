"""Templates, and the filters that they use. Everything is escaped."""

import json
import re
import secrets
from typing import Annotated, Any

from fastapi import Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from holue_gallery.errors import HolueError
from holue_gallery.report import figure

Field = Annotated[str, Form()]


def _without_commands(advice: str) -> str:
    """Messages name commands, flags and settings, in clauses that mean nothing on a page."""
    advice = advice.replace("with `holue gallery audit`", "in the audit")
    advice = re.sub(r": `holue [^`]*`", "", advice)
    return re.sub(r"; [^;`]*`(holue |--|text_field)[^;]*|`", "", advice)


def _sentence(message: str) -> str:
    plain = _without_commands(message)
    begins_with_a_name = re.match(r"holue|\S*[._]\w", plain)  # such as a file's
    first = plain[:1] if begins_with_a_name else plain[:1].upper()
    return first + plain[1:] + "." * (not plain.endswith("."))


def _percent(value: float | None, digits: int = 0) -> str:
    return figure(value, f".{digits}%")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "n/a"
    for unit, size in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


_templates = Environment(
    loader=PackageLoader("holue.web"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters |= {
    "percent": _percent,
    "number": lambda value: f"{value:,.0f}",
    "duration": duration,
    "without_commands": _without_commands,
    "sentence": _sentence,
    "time": lambda at: f"{at:%Y-%m-%d %H:%M:%S}",
    "plain": lambda value: (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    ),
}
_templates.globals["new_ticket"] = secrets.token_hex
_templates.globals["seen"] = _templates.get_template("seen.html").module.seen  # type: ignore[attr-defined]


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    state = {"account": request.state.account, "csrf": request.state.csrf, "path": request.url.path}
    state["has_records"] = request.app.state.components.database.url is not None
    return HTMLResponse(_templates.get_template(f"{template}.html").render(state | values), status)


def see(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


def lines_of(pasted: str, most: int) -> list[str]:
    if len(lines := [line for line in pasted.split("\n") if line.strip()]) > most:
        raise HolueError(f"try at most {most} posts at a time")
    return [line.removesuffix("\r") for line in lines]
