"""Signing in and out."""

import re
import secrets

from fastapi import APIRouter, Depends, Request, Response

from holue.web.accounts import SESSION_SECONDS, TooManyAttempts
from holue.web.guard import COOKIE, Anyone, check_csrf
from holue.web.rendering import Field, render, see
from holue.web.site import Site, on_own_threads

router = APIRouter()
FORM_COOKIE = "holue_sign_in"  # repeated in the form, so that no other site can sign a visitor in
ENDED = "Your sign-in had ended, so what you sent was not carried out."
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/")
def home(user: Anyone) -> Response:
    return see("/try" if user.role == "scorer" else "/review")


@router.get("/sign-in")
def sign_in_page(request: Request, site: Site, unsent: bool = False) -> Response:
    return _form(request, site, ENDED if unsent else None, 200)


async def _same_site(request: Request) -> None:
    await check_csrf(request, request.cookies.get(FORM_COOKIE, ""))


@on_own_threads("sign-ins", router.post("/sign-in", dependencies=[Depends(_same_site)]))
def sign_in(request: Request, site: Site, name: Field = "", password: Field = "") -> Response:
    address = request.client.host if request.client else ""
    try:
        secret = site.accounts.sign_in(name, password, address)
    except TooManyAttempts as error:
        return _form(request, site, str(error), 429, name)
    if secret is None:
        return _form(request, site, "The name or the password is wrong.", 401, name)
    page = request.query_params.get("next", "")
    return _with_cookie(request, see(page if _OWN_PAGE.fullmatch(page) else "/"), COOKIE, secret)


@router.post("/sign-out")
def sign_out(request: Request, site: Site, user: Anyone) -> Response:
    site.queue.release(user.name)
    site.accounts.sign_out(request.cookies.get(COOKIE, ""))
    response = see("/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _form(
    request: Request, site: Site, problem: str | None, status: int, name: str = ""
) -> Response:
    token = request.cookies.get(FORM_COOKIE, "")
    token = token if token.isascii() and token.isalnum() else secrets.token_hex(16)
    nobody = not any(each.kind == "user" for each in site.accounts.all())
    values = {"problem": problem, "nobody": nobody, "name": name}
    values["next"] = request.query_params.get("next", "")
    page = render(request, "sign_in", status, csrf=token, **values)
    return _with_cookie(request, page, FORM_COOKIE, token)


def _with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    secure = request.url.scheme == "https"
    response.set_cookie(name, value, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response
