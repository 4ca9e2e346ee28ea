"""The admin's page for waves."""

from contextlib import suppress
from datetime import timedelta

from fastapi import APIRouter, Request, Response

from holue.waves.listing import Wave
from holue.web.api import waves as api
from holue.web.guard import Admin
from holue.web.pages.charts import Chart, chart
from holue.web.pages.edits import Form, fields_of, show_outcome
from holue.web.rendering import render, see
from holue.web.site import Site, as_fit_job, on_own_threads
from holue_gallery.errors import HolueError, Missing

router = APIRouter(prefix="/waves")


@on_own_threads("reports", router.get(""))
def waves(request: Request, site: Site, user: Admin) -> Response:
    found, galleries = api.list_waves(site, user), []
    for name in site.store.names():
        with suppress(Missing):
            galleries += [name] * (site.policies(name).kind == "topic")
    return render(
        request,
        "waves",
        open=[(each, _growth(each)) for each in found if each.state == "open"],
        closed=[each for each in found if each.state != "open"],
        dismissals=api.list_dismissals(site, user),
        galleries=galleries,
        observed=site.waves.observed(),
    )


@as_fit_job(router.post("/{wave}/examples"))
def enroll(request: Request, site: Site, user: Admin, wave: str, form: Form) -> Response:
    if not str(form.get("label", "")).strip():
        raise HolueError("give the class a name")
    how = api.AsClass(**fields_of(form, api.AsClass) | {"example_ids": form.getlist("example_ids")})
    return show_outcome(request, how.gallery, api.enroll(site, user, wave, how), form)


@as_fit_job(router.post("/{wave}/background"))
def background(request: Request, site: Site, user: Admin, wave: str, form: Form) -> Response:
    chosen = {"example_ids": form.getlist("example_ids")}
    how = api.IntoGallery(**fields_of(form, api.IntoGallery) | chosen)
    return show_outcome(request, how.gallery, api.add_as_harmless(site, user, wave, how), form)


@router.post("/{wave}/dismiss")
def dismiss(site: Site, user: Admin, wave: str) -> Response:
    api.dismiss(site, user, wave)
    return see("/waves")


@router.post("/{wave}/reopen")
def reopen(site: Site, user: Admin, wave: str) -> Response:
    api.reopen(site, user, wave)
    return see("/waves")


def _growth(wave: Wave) -> Chart:
    step = max(wave.last_at - wave.first_at, timedelta(seconds=1)) / len(wave.growth)
    times = [f"{wave.first_at + n * step:%d %b %H:%M:%S}" for n in range(len(wave.growth))]
    return chart({"posts": wave.growth}, times)
