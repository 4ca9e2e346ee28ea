"""The pages for past decisions, and the report."""

from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from holue.messages import Decision
from holue.records.search import Parameters, Search, read_record, search
from holue.records.statements import statement
from holue.review.cases import explain
from holue.web.api import records as api
from holue.web.explaining import ground_of
from holue.web.guard import Admin, Moderator
from holue.web.pages.edits import Form
from holue.web.pages.review import classes_for
from holue.web.rendering import render
from holue.web.showing import Shown, as_shown
from holue.web.site import Site, as_fit_job, on_own_threads
from holue_gallery.errors import Missing

router = APIRouter()
EARLIER = 10  # of an author's decisions
Day = Annotated[date, Field(ge=date(1970, 1, 1), le=date(9000, 1, 1))]


class Days(Parameters):
    since: Day | None = None
    through: Day | None = None


@on_own_threads("searches of records", router.get("/decisions"))
def decisions(
    request: Request, site: Site, _: Moderator, wanted: Annotated[Search, Query()]
) -> Response:
    if not site.database.url:
        return render(request, "no_records", title="Decisions")
    found, asked = search(site.database, wanted), dict(request.query_params)
    return render(
        request, "decisions", found=found, wanted=wanted, asked=asked, lag=site.recorder.waiting
    )


@on_own_threads("searches of records", router.get("/decisions/{decision_id}"))
def decision(request: Request, site: Site, _: Moderator, decision_id: str) -> Response:
    return _page(request, site, decision_id)


@on_own_threads("explanations", router.get("/decisions/{decision_id}/why"))
def why(request: Request, site: Site, user: Moderator, decision_id: str) -> Response:
    """A part of the page that follows it, since it needs the model."""
    return render(request, "why", explanations=api.explain_decision(site, user, decision_id))


@on_own_threads("searches of records", router.get("/review/{decision_id}/earlier"))
def earlier(request: Request, site: Site, _: Moderator, decision_id: str) -> Response:
    """A part of the review page that follows it, so that reviewing never waits for the database."""
    item = next(iter(site.queue.items([decision_id])), None)
    if not (author := item and item.decision and item.decision.author):
        raise Missing("this item is not in the queue, or has no author")
    found = search(site.database, Search(author=author, limit=EARLIER + 1)).records
    others = [each for each in found if each.decision.decision_id != decision_id][:EARLIER]
    return render(request, "earlier", records=others, author=author)


@on_own_threads("searches of records", router.post("/decisions/{decision_id}"))
def correct(request: Request, site: Site, user: Admin, decision_id: str, form: Form) -> Response:
    """Each of `picks` is GALLERY/CLASS, or GALLERY/ for no class."""
    picks = (str(each).partition("/") for each in form.getlist("picks"))
    right = api.Correction(labels={gallery: label or None for gallery, _, label in picks})
    with as_shown(site, form, _shown(read_record(site.database, decision_id).decision)):
        verdict = api.correct_decision(site, user, decision_id, right)
    return _page(request, site, decision_id, verdict)


@as_fit_job(router.post("/decisions/{decision_id}/erase"))
def erase(request: Request, site: Site, user: Admin, decision_id: str) -> Response:
    found = site.eraser.erase([read_record(site.database, decision_id).decision.id], [], user.name)
    return render(request, "erased", found=found, decision_id=decision_id)


@on_own_threads("reports of records", router.get("/report"))
def report(request: Request, site: Site, _: Admin, days: Annotated[Days, Query()]) -> Response:
    if not site.database.url:
        return render(request, "no_records", title="Report")
    today = datetime.fromtimestamp(site.queue.clock(), UTC).date()
    through = days.through or today
    since, month = days.since or through.replace(day=1), today.replace(day=1)
    start, end = (datetime.combine(x, time(), UTC) for x in (since, through + timedelta(1)))
    shortcuts = {
        "This month": (month, today),
        "Last month": ((month - timedelta(1)).replace(day=1), month - timedelta(1)),
        "This year": (month.replace(month=1), today),
    }
    values = {
        "since": since,
        "through": through,
        "shortcuts": shortcuts,
        "lag": site.recorder.waiting,
    }
    return render(request, "report", report=api.report_on(site, start, end), **values)


def _shown(decision: Decision) -> Shown:
    return Shown("this decision", (decision.revision, decision.decided_at.timestamp()))


def _page(request: Request, site: Site, id_: str, verdict: Decision | None = None) -> Response:
    """A `verdict` that was just given is shown, though it has yet to reach the records."""
    record = read_record(site.database, id_)
    if verdict:
        record.history.revisions[verdict.rank] = verdict
    shown, own = api.described(record), record.history.automatic
    if verdict:
        shown.revisions[-1].by = request.state.account.name
    escalation = next((x.decision for x in shown.revisions if x.decision.status == "pending"), None)
    return render(
        request,
        "decision",
        record=shown,
        automatic=own,
        shown=_shown(shown.decision),
        corrected=verdict,
        doubts=explain(escalation, "review") if escalation else [],
        classes=classes_for(site, shown.decision),
        statement=statement(shown.decision, partial(ground_of, site), site.settings.statement),
    )
