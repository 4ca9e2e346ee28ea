"""A report counts each measure when it was made, and says who made it."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, NullPool, create_engine

from holue.messages import AppliedRule
from holue.records.reports import report
from holue.records.search import authors_like, read_record
from recordings import Archive
from reviews import record
from servers import ROOT

DAY = 86400


def blocked(id_, **fields):
    return record(id_, reasons=[], **fields).model_copy(update={"action": "block"})


def of_day(archive, days_ago=0):
    end = datetime.fromtimestamp(archive.now + 60, UTC) - timedelta(days_ago)
    return report(archive.database, end - timedelta(1), end)


def lines(found):
    return [(x.change, x.action, x.by, x.on_appeal, x.count) for x in found.measures_by]


def test_every_reversal_counts_on_its_day_and_leaves_the_measure_that_was_taken(archive, abuse):
    items = [blocked(n, at=archive.now) for n in range(10)]
    rule = AppliedRule(name="banned site", version=1, at_least="block")
    archive.sent(*items, blocked("ruled", at=archive.now, label=None, rules=[rule]))
    archive.now += DAY + 120
    for item, label in zip(items, [None] * 6 + ["harassment"] * 2, strict=False):
        delivery = read_record(archive.database, item.decision_id).delivery
        archive.correct("admin", delivery, {"abuse": label})
    for item, label in zip(items[8:], [None, "harassment"], strict=True):
        delivery = read_record(archive.database, item.decision_id).delivery
        archive.appeal("platform", item.decision_id, delivery._replace(record=item), None)
        archive.settle("ana", label)
    archive.catch_up()

    assert lines(of_day(archive, 1)) == [
        ("taken", "block", "model", False, 10),
        ("taken", "block", "rule", False, 1),
    ]
    today = of_day(archive)
    assert today.measures == {"taken": 0, "reversed": 7, "partly_reversed": 3}
    assert lines(today) == [
        ("reversed", "block", "person:admin", False, 6),
        ("reversed", "block", "person:ana", True, 1),
        ("partly_reversed", "block", "person:admin", False, 2),
        ("partly_reversed", "block", "person:ana", True, 1),
    ]
    assert (today.appeals["reversed"], today.appeals["partly_reversed"]) == (1, 1)
    rows = [row[2:] for row in today.rows()]
    assert ["measures_reversed_without_appeal", None, "block", "person:admin", 6] in rows


def test_an_undone_verdict_and_a_replay_that_never_stood_are_no_measures(archive, abuse):
    archive.sent(record(1, at=archive.now - 10))
    archive.settle("ana", None)
    archive.undo("ana")
    archive.settle("ana", "crypto_scam")
    archive.read(record(1, at=archive.now + 10, label=None, reasons=[]).decision())
    archive.catch_up()
    assert lines(of_day(archive)) == [
        ("taken", "block", "person:ana", False, 1),
        ("taken", "flag", "model", False, 1),
    ]


def test_a_newer_version_of_a_post_reverses_nothing_and_ends_its_wait(archive):
    items = blocked("blocked", at=archive.now), record("waiting", at=archive.now)
    archive.sent(*items)
    changes = {"revision": 5, "status": "final", "action": "allow", "superseded_by": "f00d"}
    archive.read(*(x.decision().model_copy(update=changes | {"matches": []}) for x in items))
    replayed = blocked("waiting", at=archive.now + 5)
    archive.read(replayed.decision())
    found = of_day(archive)
    assert found.measures == {"taken": 2, "reversed": 0, "partly_reversed": 0}
    assert found.actions == {"allow": 0, "flag": 1, "block": 1}
    assert (found.pending, found.superseded, found.human) == (0, 1, 0)
    assert [archive.find(action=each) for each in ("allow", "flag", "block")] == [[]] * 3
    assert len(archive.find(label="crypto_scam")) == 2


def test_an_allowed_post_whose_newer_version_is_blocked_does_not_count_as_blocked(archive):
    sampled = record(1, at=archive.now, label=None, reasons=[]).decision()
    ending = {"revision": 5, "action": "block", "superseded_by": "f00d"}
    archive.read(sampled.model_copy(update=ending))
    found = of_day(archive)
    assert (found.actions["block"], found.measures["taken"]) == (0, 0)
    assert read_record(archive.database, sampled.decision_id).history.automatic.action == "allow"


def restore(format_):
    """The sample is SQLite's, so its rows are copied into the tables that the format has."""
    with closing(sqlite3.connect("sample.sqlite")) as sample:
        sample.executescript((ROOT / f"tests/formats/records-{format_}.sql").read_text())
    url = os.environ["HOLUE_DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
    source = create_engine("sqlite:///sample.sqlite", poolclass=NullPool)
    with source.connect() as old, create_engine(url, poolclass=NullPool).begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", "holue.records:migrations")
        command.upgrade(config, format_)
        (metadata := MetaData()).reflect(old, only=lambda name, _: name != "alembic_version")
        for table in metadata.sorted_tables:
            new.execute(table.delete())
            if rows := old.execute(table.select()).mappings().all():
                new.execute(table.insert(), rows)


@pytest.mark.parametrize(("format_", "outdated"), [("1", 2), ("2", 0)])
def test_records_of_each_format_have_their_measures_and_authors(
    redis, on_each_database, format_, outdated
):
    restore(format_)
    period = datetime(2027, 1, 1, tzinfo=UTC), datetime(2027, 1, 2, tzinfo=UTC)
    archive = Archive(redis)
    with closing(archive.database) as database:
        assert report(database, *period).uncounted == outdated
        archive.recorder.update_outdated()
        found = report(database, *period)
        assert (found.uncounted, found.measures["taken"]) == (0, 2)
        assert authors_like(database, "User-1 ") == ["user-1"]
