"""The pages that erase an author, an item or a text: the form, what will go, and the status."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response

from holue.web.guard import Admin
from holue.web.rendering import Field, render, see
from holue.web.site import Site, as_fit_job

router = APIRouter()
What = Annotated[Literal["author", "id", "text"], Form()]


@router.get("/erase")
def form(request: Request, site: Site, _: Admin, author: str = "", id: str = "") -> Response:
    return render(request, "erase", author=author, id=id, erasures=site.eraser.latest())


@as_fit_job(router.post("/erase/preview"))
def preview(request: Request, site: Site, _: Admin, what: What, value: Field) -> Response:
    consequences = site.eraser.consequences(**_named(what, value))
    return render(request, "erase_preview", what=what, value=value, consequences=consequences)


@as_fit_job(router.post("/erase"))
def erase(site: Site, user: Admin, what: What, value: Field) -> Response:
    erasure = site.eraser.erase(by=user.name, **_named(what, value))
    return see(f"/erase/{erasure.id}")


@router.get("/erase/{erasure_id}")
def status(request: Request, site: Site, _: Admin, erasure_id: str) -> Response:
    return render(request, "erased", erasure=site.eraser.status(erasure_id))


def _named(what: str, value: str) -> dict[str, Any]:
    """A browser changes line breaks, and a pasted name may bring spaces along."""
    names = [*{value, value.strip()} - {""}]
    return {
        "ids": names if what == "id" else [],
        "texts": [value.replace("\r\n", "\n")] if what == "text" else [],
        "authors": names if what == "author" else [],
    }
