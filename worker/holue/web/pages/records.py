"""The pages for past decisions, and the report."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from holue.messages import Decision
from holue.records.search import Parameters, Search, authors_like, read_record, search
from holue.records.statements import statement
from holue.review.cases import explain
from holue.review.questions import in_question
from holue.review.revising import demanded_by_rules
from holue.web.api import records as api
from holue.web.citing import cite
from holue.web.guard import Admin, Moderator
from holue.web.pages.edits import Form
from holue.web.pages.review import classes_for
from holue.web.rendering import render
from holue.web.showing import Shown, as_shown
from holue.web.site import Site, on_own_threads
from holue_gallery.contents import loose_spelling
from holue_gallery.errors import Missing

router = APIRouter()
EARLIER = 10  # of an author's decisions
Day = Annotated[date, Field(ge=date(1970, 1, 1), le=date(9000, 1, 1))]


class Days(Parameters):
    since: Day | None = None
    through: Day | None = None
    format: Literal["page", "csv"] = "page"


@on_own_threads("searches of records", router.get("/decisions"))
def decisions(
    request: Request, site: Site, _: Moderator, wanted: Annotated[Search, Query()]
) -> Response:
    if not site.database.url:
        return render(request, "no_records", title="Decisions")
    authors = authors_like(site.database, wanted.author) if wanted.author else []
    author = authors[0] if authors else wanted.author
    label = wanted.label and _class_like(site, wanted.label)
    wanted = wanted.model_copy(update={"author": author, "label": label})
    return render(
        request,
        "decisions",
        found=search(site.database, wanted),
        wanted=wanted,
        namesakes=authors[1:],
        asked=dict(request.query_params),
        lag=site.recorder.lag,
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
    item = site.queue.item(decision_id)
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
    decision = read_record(site.database, decision_id).decision
    with as_shown(site, form, _shown(site, decision)):
        if "uphold" in form:
            right.action = site.reviews.action_of(decision, right.labels, upholding=True)
        verdict = api.correct_decision(site, user, decision_id, right)
    return _page(request, site, decision_id, verdict)


@on_own_threads("reports of records", router.get("/report"))
def report(request: Request, site: Site, _: Admin, days: Annotated[Days, Query()]) -> Response:
    if not site.database.url:
        return render(request, "no_records", title="Report")
    today = datetime.fromtimestamp(site.queue.clock(), UTC).date()
    through = days.through or today
    since, month = days.since or through.replace(day=1), today.replace(day=1)
    start, end = (datetime.combine(x, time(), UTC) for x in (since, through + timedelta(1)))
    found = api.report_on(site, start, end)
    if days.format == "csv":
        return api.as_csv(found)
    shortcuts = {
        "This month": (month, today),
        "Last month": ((month - timedelta(1)).replace(day=1), month - timedelta(1)),
        "This year": (month.replace(month=1), today),
    }
    values = {
        "since": since,
        "through": through,
        "shortcuts": shortcuts,
        "lag": site.recorder.lag,
    }
    return render(request, "report", report=found, **values)


def _class_like(site: Site, typed: str) -> str:
    """As a gallery spells it, with or without the gallery's name."""
    typed, names = typed.strip(), list[str]()
    for gallery in site.store.names():
        with suppress(Missing):
            for label in site.policies(gallery).classes:
                names += [label, f"{gallery}/{label}"]
    if typed in names:
        return typed
    wanted = loose_spelling(typed)
    return next((name for name in names if loose_spelling(name) == wanted), typed)


def _shown(site: Site, decision: Decision) -> Shown:
    """With the action that the page names for each class."""
    rank = decision.revision, decision.decided_at.timestamp()
    return Shown("this decision, or one of its classes,", (rank, classes_for(site, decision)))


def _is_recorded(site: Site, decision_id: str | None) -> bool:
    return bool(decision_id and search(site.database, Search(id=decision_id)).records)


def _appeal_note(site: Site, decision_id: str) -> str | None:
    """A user wrote it, so it is kept with the queue's copy of their text, and goes with that."""
    item = site.queue.item(decision_id)
    return item.content.note if item and item.content else None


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
        shown=_shown(site, shown.decision),
        questions=in_question(shown.decision, whole=True),
        demanded=demanded_by_rules(shown.decision),
        outcome=record.history.outcome,
        newer_is_recorded=_is_recorded(site, shown.decision.superseded_by),
        note=_appeal_note(site, id_),
        corrected=verdict,
        doubts=explain(escalation, "review") if escalation else [],
        classes=classes_for(site, shown.decision),
        statement=statement(record.history, partial(cite, site), site.settings.statement),
    )
