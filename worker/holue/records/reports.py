"""Counts a period's measures and appeals, and its records as they stand."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from pydantic import BaseModel, Field
from sqlalchemy import BigInteger, ColumnElement, Connection, Table, cast, extract, func, select

from holue.messages import Time
from holue.records import tables
from holue.records.database import Database
from holue.records.history import AppealOutcome
from holue.records.measures import Actor, MeasureChange
from holue_gallery.policy import SEVERITY, Action

OF_REVIEW = "escalated", "pending", "expired", "superseded"


class Line(BaseModel):
    label: str | None = Field(description="GALLERY/CLASS, or null for no class.")
    action: Action
    automatic: int
    human: int


class Measures(BaseModel):
    change: MeasureChange
    action: Action = Field(description="That was taken, or that was reversed.")
    actor: Actor
    moderator: str | None
    on_appeal: bool
    count: int

    @property
    def by(self) -> str:
        return f"person:{self.moderator}" if self.moderator else self.actor


class Times(BaseModel):
    """In seconds."""

    verdicts: int
    median: float | None
    p95: float | None


class PeriodReport(BaseModel):
    since: Time
    until: Time
    measures: dict[MeasureChange, int] = Field(
        description="Each counts at the time when it was made."
    )
    measures_by: list[Measures]
    uncounted: int = Field(
        description="Records from before an upgrade, whose measures are to come."
    )
    actions: dict[Action, int]
    automatic: int
    human: int = Field(description="Those on which a person's verdict stands.")
    escalated: int
    pending: int
    expired: int
    superseded: int = Field(description="Those whose post was edited while they waited.")
    classes: list[Line] = Field(description="A decision with two classes counts under each.")
    appeals: dict[AppealOutcome, int] = Field(description="Those made in the period.")
    time_to_verdict: Times
    time_to_appeal_verdict: Times

    def rows(self) -> Iterator[list[str | float | None]]:
        """As a table with one figure in each row."""
        yield ["since", "until", "measure", "class", "action", "decided_by", "value"]
        period = [*self.model_dump(include={"since", "until"}).values()]
        for change, count in self.measures.items():
            yield [*period, f"measures_{change}", None, None, None, count]
        for each in self.measures_by:
            name = f"measures_{each.change}_{'on' if each.on_appeal else 'without'}_appeal"
            yield [*period, name, None, each.action, each.by, each.count]
        for action, count in self.actions.items():
            yield [*period, "recorded_decisions", None, action, None, count]
        for by in "automatic", "human":
            yield [*period, "decisions_by_means", None, None, by, getattr(self, by)]
            for line in self.classes:
                yield [
                    *period,
                    "decisions_by_class",
                    line.label,
                    line.action,
                    by,
                    getattr(line, by),
                ]
        figures = self.model_dump(include={*OF_REVIEW, "uncounted"})
        figures["appeals"] = sum(self.appeals.values())
        figures |= {f"appeals_{outcome}": count for outcome, count in self.appeals.items()}
        for kind, times in (
            ("verdict", self.time_to_verdict),
            ("appeal", self.time_to_appeal_verdict),
        ):
            figures |= {f"{kind}_seconds_median": times.median, f"{kind}_seconds_p95": times.p95}
        for measure, value in figures.items():
            yield [*period, measure, None, None, None, value]


def report(database: Database, since: datetime, until: datetime) -> PeriodReport:
    def within(table: Table) -> ColumnElement[bool]:
        return (table.c.at >= since) & (table.c.at < until)

    of, appeals = tables.decisions.c, tables.appeals
    columns = of.classes, of.action, of.status, of.escalated
    counting = select(*columns, func.count()).where(within(tables.decisions)).group_by(*columns)
    outcomes = select(appeals.c.outcome, func.count()).where(within(appeals))
    outdated = select(func.count()).where(of.format.is_(None), of.at < until)
    with database.reading() as connection:
        rows = connection.execute(counting).all()
        appealed = dict(connection.execute(outcomes.group_by(appeals.c.outcome)).all())
        times = [_times(connection, table, within(table)) for table in (tables.decisions, appeals)]
        measures = _measures(connection, within(tables.measures))
        uncounted = connection.scalar(outdated)
    totals, lines = Counter[str](), defaultdict[tuple[str, Action], Counter[str]](Counter)
    for classes, action, status, escalated, count in rows:
        by = "human" if status == "reviewed" else "automatic"
        totals.update({action: count, status: count, by: count, "escalated": count * escalated})
        for label in json.loads(classes) or [""]:
            lines[label, action][by] += count
    order = sorted(lines, key=lambda line: (not line[0], line[0], -SEVERITY[line[1]]))
    return PeriodReport(
        since=since,
        until=until,
        measures={
            change: sum(each.count for each in measures if each.change == change)
            for change in get_args(MeasureChange)
        },
        measures_by=measures,
        uncounted=uncounted,
        actions={action: totals[action] for action in SEVERITY},
        **{name: totals[name] for name in ("automatic", "human", *OF_REVIEW)},
        classes=[
            Line(label=label or None, action=action, automatic=by["automatic"], human=by["human"])
            for (label, action), by in zip(order, map(lines.__getitem__, order), strict=True)
        ],
        appeals={outcome: appealed.get(outcome, 0) for outcome in get_args(AppealOutcome)},
        time_to_verdict=times[0],
        time_to_appeal_verdict=times[1],
    )


def count_by_step(
    database: Database, since: datetime, seconds: int, steps: int
) -> list[Counter[str]]:
    """Under the names that `Traffic` counts by. `since` is the start of a step."""
    of, first = tables.decisions.c, int(since.timestamp())
    epoch = cast(func.floor(extract("epoch", of.at)), BigInteger)
    columns = ((epoch - first) // seconds).label("step"), of.classes, of.action, of.escalated
    query = select(*columns, func.count()).where(of.at >= since).group_by("step", *columns[1:])
    counts = [Counter[str]() for _ in range(steps)]
    with database.reading() as connection:
        for step, classes, action, escalated, count in connection.execute(query):
            names = [f"action:{action}", *(f"class:{label}" for label in json.loads(classes))]
            counts[min(step, steps - 1)].update(
                dict.fromkeys(names + ["pending"] * escalated, count)
            )
    return counts


def _measures(connection: Connection, within: ColumnElement[bool]) -> list[Measures]:
    of = tables.measures.c
    columns = of.change, of.action, of.actor, of.moderator, of.on_appeal
    query = select(*columns, func.count().label("count")).where(within).group_by(*columns)
    found = [Measures(**row) for row in connection.execute(query).mappings()]
    changes = get_args(MeasureChange)
    return sorted(found, key=lambda x: (changes.index(x.change), x.action, x.by, x.on_appeal))


def _times(connection: Connection, table: Table, within: ColumnElement[bool]) -> Times:
    seconds = table.c.verdict_seconds
    conditions = within, seconds.is_not(None)
    count = connection.scalar(select(func.count()).where(*conditions)) or 0

    def quantile(share: float) -> float | None:
        query = select(seconds).where(*conditions).order_by(seconds)
        found = connection.scalar(query.offset(max(math.ceil(share * count) - 1, 0)).limit(1))
        return found and round(found, 3)

    return Times(verdicts=count, median=quantile(0.5), p95=quantile(0.95))
