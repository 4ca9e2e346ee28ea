"""The admin's page for the texts that a gallery holds, and how far their edits have come."""

import time
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from holue.web.api import galleries as api
from holue.web.guard import Admin
from holue.web.pages.edits import Form, fields_of, shown_gallery, submit
from holue.web.pages.galleries import SHOWN_CLASSES
from holue.web.rendering import render
from holue.web.site import Site, as_fit_job, on_own_threads
from holue_gallery.errors import HolueError

router = APIRouter()
PAGE = 50


@on_own_threads("reports", router.get("/galleries/{name}/texts"))
def texts(
    request: Request,
    site: Site,
    user: Admin,
    name: str,
    place: str = "",
    find: Annotated[str, Query(max_length=1000)] = "",
    id: str | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """`place` is `=` and a class, or `=` alone for the texts in none."""
    shown = shown_gallery(site.store.open(name))
    found = api.list_texts(site, user, name, place[1:] if place else None, find, id, offset, PAGE)
    classes = sorted({*sorted(site.policies(name).classes)[:SHOWN_CLASSES], place[1:]} - {""})
    asked = {"place": place, "find": find, "offset": offset, "page": PAGE, "one": id}
    return render(request, "texts", name=name, found=found, classes=classes, shown=shown, **asked)


@as_fit_job(router.post("/galleries/{name}/texts"))
def place(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    if not (ids := form.getlist("ids")):
        raise HolueError("tick at least one text")
    fields, to = fields_of(form, api.Placing) | {"ids": ids}, form.get("to")
    if to != "class":
        fields |= {"label": None, "remove": to == "nowhere"}
    elif not str(fields.get("label", "")).strip():
        raise HolueError("name the class to move them to")
    how = api.Placing(**fields)
    return submit(request, site, name, how, partial(api.place_texts, site, user, name, how))


@router.get("/progress")
async def progress(request: Request, site: Site, user: Admin) -> Response:
    """A part of a page that is waiting for an edit."""
    jobs = [(x, time.monotonic() - x.since) for x in [*site.fits.unfinished] if x.by == user.name]
    return render(request, "progress", jobs=jobs)
