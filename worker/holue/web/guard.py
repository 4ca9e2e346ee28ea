"""What every request passes first: who it is from, and how large it may be."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.responses import RedirectResponse, Response
from redis import RedisError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from holue.web.accounts import Accounts, Login, Role
from holue.web.dialects import token_of
from holue.web.problems import refuse, wants_a_page

COOKIE = "holue_session"
OPEN = {"/sign-in", "/healthz", "/readyz", "/$discovery/rest"}
# Bytes in a body: before sign-in, and for each role. Admins upload files.
LIMITS: dict[Role | None, int] = {
    None: 4096,
    "scorer": 2 << 20,
    "moderator": 2 << 20,
    "admin": 16 << 20,
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """A route is closed unless it is listed here, and no body is read before sign-in is checked."""

    def __init__(self, app: ASGIApp, accounts: Accounts) -> None:
        self._app, self._accounts = app, accounts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request, received = Request(scope), 0

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
                if scope["path"].startswith("/static/"):
                    MutableHeaders(scope=message)["Cache-Control"] = "max-age=300"
            await send(message)

        async def receive_bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        refused = await self._admit(request)
        limit = LIMITS[request.state.account and request.state.account.role]
        too_large = f"the request is larger than {limit:,} bytes"
        if wants_a_page(request) and limit >> 20:
            too_large = (
                f"that is more than the {limit >> 20} MB that a form takes; send it in parts"
            )
        if not refused and int(request.headers.get("content-length", 0)) > limit:
            refused = refuse(request, HTTPException(413, too_large))
        await (refused or self._app)(scope, receive_bounded, send_guarded)

    async def _admit(self, request: Request) -> Response | None:
        path = request.scope["path"]
        request.state.account = request.state.csrf = None
        if path in OPEN or path.startswith("/static/"):
            return None
        try:
            found = await run_in_threadpool(self._identify, request)
        except RedisError as error:
            return refuse(request, error)
        if found:
            request.state.account, request.state.csrf = found
            return None
        if wants_a_page(request):
            return RedirectResponse(_sign_in_address(request), 303)
        detail = "send a token, from `holue token add`, as Authorization: Bearer TOKEN"
        return refuse(request, HTTPException(401, detail, {"WWW-Authenticate": "Bearer"}))

    def _identify(self, request: Request) -> tuple[Login, str | None] | None:
        if (token := token_of(request)) is not None:
            account = self._accounts.by_token(token)
            return (account, None) if account else None
        return self._accounts.by_session(request.cookies.get(COOKIE, ""))


def _sign_in_address(request: Request) -> str:
    """It leads back to the page that was asked for, or that the form was on."""
    is_form = request.method == "POST"
    page = urlsplit(request.headers.get("referer", "/") if is_form else str(request.url))
    back = f"{page.path}?{page.query}".removesuffix("?")
    wanted = {
        "next": back * (back != "/"),
        "unsent": "1" * (is_form and request.url.path != "/sign-out"),
    }
    return f"/sign-in?{urlencode({k: v for k, v in wanted.items() if v})}".removesuffix("?")


async def read_form(request: Request) -> FormData:
    """Read once, with room for a long paste. If it is refused, the page can show what was typed."""
    request.state.form = await request.form(max_part_size=max(LIMITS.values()))
    return request.state.form


async def check_csrf(request: Request, expected: str) -> None:
    given = request.headers.get("x-csrf-token") or (await read_form(request)).get("csrf")
    same = isinstance(given, str) and hmac.compare_digest(given.encode(), expected.encode())
    if not (expected and same):
        raise HTTPException(403, "the form is out of date; send it again")


def _with_role(*roles: Role) -> Callable[[Request], Awaitable[Login]]:
    async def account(request: Request) -> Login:
        found: Login = request.state.account
        if found.role not in ("admin", *roles):
            raise HTTPException(403, f"this is not open to a {found.role}")
        # A browser sends a cookie by itself, and a token never.
        if request.state.csrf and request.method not in ("GET", "HEAD"):
            await check_csrf(request, request.state.csrf)
        return found

    return account


Admin = Annotated[Login, Depends(_with_role())]
Moderator = Annotated[Login, Depends(_with_role("moderator"))]
Platform = Annotated[Login, Depends(_with_role("scorer"))]
Anyone = Annotated[Login, Depends(_with_role("moderator", "scorer"))]
