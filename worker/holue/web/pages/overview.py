"""The overview page."""

from datetime import timedelta

from fastapi import APIRouter, Request, Response

from holue.web.api import overview as api
from holue.web.guard import Admin, Moderator
from holue.web.pages.charts import chart
from holue.web.pages.edits import Form, shown_gallery
from holue.web.rendering import duration, render, see
from holue.web.showing import Shown, as_shown
from holue.web.site import Site, on_own_threads
from holue_gallery.report import MARGIN_BINS, MARGIN_STEP

router = APIRouter()
MARGINS = [f"{(number - MARGIN_BINS // 2) * MARGIN_STEP:+.2f}" for number in range(MARGIN_BINS)]


@on_own_threads("reports of records", router.get("/overview"))
def overview(
    request: Request, site: Site, user: Moderator, period: api.Period = "hour", saved: bool = False
) -> Response:
    found, share = api.overview(site, user, period), "{:.1%}".format
    steps = range(len(found.escalated))
    starts = (found.since + timedelta(seconds=n * found.step_seconds) for n in steps)
    times = [at.strftime("%H:%M" if period == "hour" else "%d %b %H:%M") for at in starts]
    volume = sum(map(sum, found.actions.values()))
    overall = f"{sum(found.escalated):,} of {volume:,}"
    charts = {
        "Decisions by action": chart(found.actions, times),
        "Matches by class": chart(found.classes, times),
        "Escalation rate": chart({"escalated": found.escalation_rate}, times, share, [overall]),
        "Queue depth": chart(
            {"waiting": found.queue_depth}, times, totals=[f"{found.waiting:,} now"]
        ),
        "Age of the oldest item": chart(
            {"age": found.queue_age_seconds},
            times,
            duration,
            [f"{duration(found.oldest_seconds)} now"],
        ),
    }
    drift = [
        (
            x,
            chart(
                {"calibration set": x.expected, "live": x.seen},
                MARGINS,
                share,
                ["", f"{x.items:,} items"],
                stacked=False,
            ),
        )
        for x in found.drift
    ]
    values = {"period": period, "charts": charts, "drift": drift, "lag": site.recorder.lag}
    return render(
        request,
        "overview",
        overview=found,
        saved=saved,
        shown_budget=_shown_budget(found.budget.per_hour),
        shown_galleries={
            x.gallery: shown_gallery(site.store.open(x.gallery)) for x in found.measured
        },
        **values,
    )


@router.post("/overview/budget")
def set_budget(site: Site, user: Admin, form: Form) -> Response:
    budget = api.Budget.model_validate({"per_hour": form.get("per_hour") or None})
    with as_shown(site, form, _shown_budget(site.budget.per_hour)):
        api.set_budget(site, user, budget)
    return see("/overview?saved=1")


def _shown_budget(per_hour: int | None) -> Shown:
    return Shown("the review budget", per_hour)
