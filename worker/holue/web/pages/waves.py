"""The admin's page for waves."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from fastapi import APIRouter, Request, Response

from holue.waves.listing import Handling, Wave
from holue.web.api import waves as api
from holue.web.guard import Admin
from holue.web.pages.charts import Chart, chart
from holue.web.pages.edits import Form, fields_of, submit
from holue.web.rendering import render, see
from holue.web.showing import Shown, as_shown
from holue.web.site import Components, Site, as_fit_job, on_own_threads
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
        shown=_shown,
        observed=site.waves.observed(),
    )


@as_fit_job(router.post("/{wave}/examples"))
def enroll(request: Request, site: Site, user: Admin, wave: str, form: Form) -> Response:
    if not str(form.get("label", "")).strip():
        raise HolueError("give the class a name")
    how = api.AsClass(**fields_of(form, api.AsClass) | {"example_ids": form.getlist("example_ids")})
    edit = partial(api.enroll, site, user, wave, how)
    return submit(request, site, how.gallery, how, edit, _as_it_is(site, wave))


@as_fit_job(router.post("/{wave}/background"))
def background(request: Request, site: Site, user: Admin, wave: str, form: Form) -> Response:
    chosen = {"example_ids": form.getlist("example_ids")}
    how = api.IntoGallery(**fields_of(form, api.IntoGallery) | chosen)
    edit = partial(api.add_as_harmless, site, user, wave, how)
    return submit(request, site, how.gallery, how, edit, _as_it_is(site, wave))


@router.post("/{wave}/dismiss")
def dismiss(site: Site, user: Admin, wave: str, form: Form) -> Response:
    with as_shown(site, form, _as_it_is(site, wave)):
        api.dismiss(site, user, wave)
    return see("/waves")


@router.post("/{wave}/reopen")
def reopen(site: Site, user: Admin, wave: str, form: Form) -> Response:
    with as_shown(site, form, _as_it_is(site, wave)):
        api.reopen(site, user, wave)
    return see("/waves")


def _shown(handling: Handling) -> Shown:
    """A wave that only grows is still the one that was shown."""
    return Shown("this wave", (handling.state, handling.enrolled_as))


def _as_it_is(site: Components, wave: str) -> Shown:
    return _shown(site.waves.get(wave).handling)


def _growth(wave: Wave) -> Chart:
    step = max(wave.last_at - wave.first_at, timedelta(seconds=1)) / len(wave.growth)
    times = [f"{wave.first_at + n * step:%d %b %H:%M:%S}" for n in range(len(wave.growth))]
    return chart({"posts": wave.growth}, times)
