"""Erasing users' texts, and how far each erasure has come."""

from fastapi import APIRouter, Response
from pydantic import Field

from holue.admin.erasing.consequences import Consequences
from holue.admin.erasing.job import ErasureStatus
from holue.web.api.bodies import Body
from holue.web.guard import Admin
from holue.web.site import Site, as_fit_job

router = APIRouter(prefix="/v1", tags=["erasing"])
UNFINISHED = {"description": "It is stored, and the service completes it by itself."}


class ToErase(Body):
    ids: list[str] = Field([], max_length=1000)
    texts: list[str] = Field([], max_length=1000)
    authors: list[str] = Field([], max_length=1000)


@as_fit_job(router.post("/erase", responses={202: UNFINISHED}))
def erase(site: Site, user: Admin, what: ToErase, response: Response) -> dict[str, int]:
    """Erase texts from every store, for good. Gives the copies that were erased in each place.

    The header Location leads to its status, and Holue-Remains says where the text may still be.
    """
    status = site.eraser.erase(what.ids, what.texts, user.name, what.authors)
    response.status_code = 200 if status.done else 202
    response.headers["Location"] = f"/v1/erasures/{status.id}"
    waiting = [f"It waits for the {place}." for place in status.waiting]
    response.headers["Holue-Remains"] = " ".join([*waiting, *status.remains])
    return status.copies


@as_fit_job(router.post("/erase/preview"))
def preview_erasure(site: Site, _: Admin, what: ToErase) -> Consequences:
    """What the erasure would take. It changes nothing."""
    return site.eraser.consequences(what.ids, what.texts, what.authors)


@router.get("/erasures")
def list_erasures(site: Site, _: Admin) -> list[ErasureStatus]:
    """All that are unfinished, and then the latest 100 that are done."""
    return site.eraser.latest()


@router.get("/erasures/{erasure_id}")
def show_erasure(site: Site, _: Admin, erasure_id: str) -> ErasureStatus:
    return site.eraser.status(erasure_id)
