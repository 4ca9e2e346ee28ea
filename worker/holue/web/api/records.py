"""Finding past decisions, explaining and correcting them, and reporting on a period."""

import csv
import io
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from holue.files.tables import inert
from holue.messages import Decision, Time
from holue.records import reports, statements
from holue.records.history import RecordedAppeal
from holue.records.search import KeptRecord, Parameters, Search, When, read_record, search
from holue.web.api.bodies import Body
from holue.web.citing import cite
from holue.web.explaining import Explanation, explain
from holue.web.guard import Admin, Anyone, Moderator
from holue.web.site import Site, on_own_threads
from holue_gallery.errors import HolueError
from holue_gallery.policy import Action

router = APIRouter(prefix="/v1", tags=["records"])


class Page(BaseModel):
    items: list[Decision] = Field(description="The latest revision of each record, newest first.")
    next: str | None = Field(description="Give it as `before`, for the records after these.")


class Revision(BaseModel):
    decision: Decision = Field(description="Without its context.")
    by: str | None = Field(description="Who gave this verdict, or took one back.")
    undo: bool = Field(description="It takes a verdict back.")
    renewal: bool = Field(description="It repeats the last, as the post was sent again unchanged.")


class Recorded(BaseModel):
    decision: Decision
    at: Time = Field(description="Of its first revision. Searches and reports go by this.")
    texts: list[str] = Field(description="None once they have expired or been erased.")
    revisions: list[Revision] = Field(description="The one that stands is the last.")
    appeals: list[RecordedAppeal]


class Correction(Body):
    labels: dict[str, str | None] = Field(
        description="By gallery: the right class, or null for none."
    )
    action: Action | None = Field(
        None, description="What it must lead to. The action that rules demand upholds them."
    )


class Period(Parameters):
    since: When | None = Field(None, description="By default, the start of this month.")
    until: When | None = Field(None, description="The first moment left out; by default, now.")
    format: Literal["json", "csv"] = "json"


@on_own_threads("searches of records", router.get("/decisions"))
def find_decisions(site: Site, _: Moderator, wanted: Annotated[Search, Query()]) -> Page:
    found = search(site.database, wanted)
    return Page(items=[each.decision for each in found.records], next=found.next)


@on_own_threads("searches of records", router.get("/decisions/{decision_id}"))
def show_decision(site: Site, _: Moderator, decision_id: str) -> Recorded:
    """With its text and its history."""
    return described(read_record(site.database, decision_id))


@on_own_threads("explanations", router.get("/decisions/{decision_id}/explanation"))
def explain_decision(site: Site, _: Moderator, decision_id: str) -> list[Explanation]:
    """Of the last revision that holue made by itself, for each gallery."""
    record = read_record(site.database, decision_id)
    return [explain(site, record.texts, match) for match in record.history.automatic.matches]


@on_own_threads("searches of records", router.get("/decisions/{decision_id}/statement"))
def state_reasons(site: Site, _: Anyone, decision_id: str) -> statements.Statement:
    """A statement of reasons for the latest revision, fit to show the item's author."""
    history = read_record(site.database, decision_id).history
    return statements.statement(history, partial(cite, site), site.settings.statement)


@on_own_threads("searches of records", router.post("/decisions/{decision_id}/correction"))
def correct_decision(site: Site, user: Admin, decision_id: str, right: Correction) -> Decision:
    """Give a verdict at once, whoever decided or holds the item."""
    delivery = read_record(site.database, decision_id).delivery
    return site.reviews.correct(user.name, delivery, right.labels, right.action)


@on_own_threads("reports of records", router.get("/report", response_model=reports.PeriodReport))
def report(
    site: Site, _: Admin, period: Annotated[Period, Query()]
) -> reports.PeriodReport | Response:
    """Counts the records of a period."""
    found = report_on(site, period.since, period.until)
    return found if period.format == "json" else as_csv(found)


def as_csv(found: reports.PeriodReport) -> Response:
    table = io.StringIO()
    csv.writer(table).writerows(map(inert, row) for row in found.rows())
    name = f"holue-report-{found.since:%Y-%m-%d}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    # Excel needs the byte order mark to read UTF-8.
    return Response(table.getvalue().encode("utf-8-sig"), media_type="text/csv", headers=headers)


def report_on(site: Site, since: datetime | None, until: datetime | None) -> reports.PeriodReport:
    now = datetime.fromtimestamp(site.queue.clock(), UTC)
    since, until = since or datetime(now.year, now.month, 1, tzinfo=UTC), until or now
    if until <= since:
        raise HolueError("the period must end after it starts")
    return reports.report(site.database, since, until)


def described(record: KeptRecord) -> Recorded:
    history, by, undos = record.history, record.history.moderators, record.history.undos

    def revision(each: Decision) -> Revision:
        number = each.revision if history.is_first(each) else -1
        is_renewal = history.is_renewal(each)
        return Revision(decision=each, by=by.get(number), undo=number in undos, renewal=is_renewal)

    return Recorded(
        decision=record.decision,
        at=history.at,
        texts=record.texts,
        revisions=[revision(each) for _, each in sorted(history.revisions.items())],
        appeals=history.appeals,
    )
