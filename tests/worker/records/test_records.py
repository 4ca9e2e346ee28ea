import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, text

from holue.admin.erasing import Eraser
from holue.messages import ShadowMatch
from holue.records import tables
from holue.records.database import Database, database_url
from holue.records.reports import report
from holue.records.search import Search, read_record, search
from holue.settings import Settings
from holue_gallery.errors import Conflict, HolueError
from reviews import record, two_galleries, words

DAY = 86400
SECRET = "Meet me at the quokka fountain, and bring the money"


def allowed(id_, **fields):
    return record(id_, label=None, reasons=[], **fields)


def blocked(id_, **fields):
    return record(id_, reasons=[], **fields).model_copy(update={"action": "block"})


def everything_until(archive):
    now = datetime.fromtimestamp(archive.now, UTC)
    return report(archive.database, now - timedelta(30), now + timedelta(1))


def test_the_migrations_make_the_tables_that_the_code_uses(archive):
    with archive.database.writing() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        connection.execute(text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(Conflict, match="a later holue's"):
        Database(archive.settings).claim()


def test_a_database_serves_one_topic_prefix(archive):
    archive.database.claim()
    with pytest.raises(Conflict, match="topic prefix holue"):
        search(Database(Settings(topic_prefix="other")), Search())


def test_the_database_is_a_file_only_beside_the_embedded_redis(tmp_path):
    embedded = Settings(home=tmp_path, topic_prefix="../a")
    assert database_url(embedded).database == f"{tmp_path}/records/..%2Fa.sqlite"
    assert database_url(Settings(redis_url="redis://127.0.0.1")) is None
    assert database_url(Settings(database_url="postgres://a@b/c")).drivername.endswith("psycopg")
    for wrong in "mysql://a:hush@b/c", "hush", "sqlite://":
        with pytest.raises(HolueError, match="database_url is postgresql") as refused:
            database_url(Settings(database_url=wrong))
        assert "hush" not in str(refused.value)


def test_all_but_plain_allows_are_kept_and_found_by_each_field(archive, abuse):
    shadowed = allowed("shadowed", at=archive.now - 40)
    shadowed.matches[0].shadow = ShadowMatch(
        label="parcel", action="block", score=1, threshold=0, p_error=0
    )
    archive.sent(
        allowed("plain"),
        shadowed,
        blocked("blocked", at=archive.now - 30, author="x"),
        record("cleared", at=archive.now - 20, author="x", p_error=0.9),
        record("waiting", at=archive.now - 10, label="harassment", action="flag"),
    )
    archive.settle("ana", None)
    archive.catch_up()
    since = datetime.fromtimestamp(archive.now - 25, UTC)
    for wanted, ids in [
        ({}, "waiting cleared blocked shadowed"),
        ({"id": "blocked"}, "blocked"),
        ({"id": shadowed.decision_id}, "shadowed"),
        ({"author": "x"}, "cleared blocked"),
        ({"author": "x", "label": "crypto_scam"}, "blocked"),
        ({"label": "abuse/parcel"}, "shadowed"),
        ({"label": "other/parcel"}, ""),
        ({"action": "allow"}, "cleared shadowed"),
        ({"label": "harassment", "action": "block"}, ""),
        ({"moderator": "Ana", "action": "allow"}, "cleared"),
        ({"since": since}, "waiting cleared"),
        ({"until": since.isoformat(), "id": ""}, "blocked shadowed"),
    ]:
        assert archive.find(**wanted) == ids.split(), wanted


def test_a_plain_allow_is_kept_if_its_item_has_a_record(archive):
    """As when an item is delivered again, and the gallery has changed meanwhile."""
    archive.sent(blocked(1, at=archive.now - 10))
    archive.sent(allowed(1, at=archive.now), allowed(2))
    assert archive.find() == archive.find(action="allow") == ["1"]


def test_pages_leave_out_and_repeat_nothing_among_equal_times(archive):
    archive.sent(*(blocked(n, at=archive.now - n // 4) for n in range(11)))
    for filters in {}, {"label": "crypto_scam"}:
        seen, before = [], ""
        while before is not None:
            found = search(archive.database, Search(limit=3, before=before, **filters))
            seen, before = seen + [each.decision.id for each in found.records], found.next
        assert sorted(seen, key=int) == [*map(str, range(11))] and seen == archive.find()


@pytest.mark.parametrize("odd", ["a\0b", "'; DROP TABLE decisions; --", "%", words(0) + "😀" * 980])
def test_any_id_or_author_is_stored_and_found_as_it_is(archive, odd):
    archive.sent(
        record(odd, f"{odd} text", author=odd, context={odd: odd}), record("ab", author="ab")
    )
    assert archive.find(id=odd) == archive.find(author=odd) == [odd]
    (found,) = search(archive.database, Search(id=odd)).records
    assert (found.texts, found.decision.context) == ([f"{odd} text"], {odd: odd})


def test_the_order_of_arrival_and_repeats_change_nothing(archive, abuse):
    first = [record(n, at=archive.now - 60 + n) for n in range(3)]
    archive.receive(*first)
    for label in None, "harassment":
        archive.settle("ana", label)
        archive.now += 1
        archive.undo("ana")
    archive.settle("ben", "crypto_scam")
    archive.appeal("platform", first[0].decision_id, None, None)
    archive.settle("cyd", None)
    archive.now += 2 * DAY
    archive.expire()
    decisions = [each.decision() for each in first]
    archive.queue.outbox.relay(lambda some: decisions.extend(each for _, each, _ in some))
    replayed = allowed(2, at=archive.now + 5, origin="0:2").decision()
    decisions.append(replayed.model_copy(update={"revision": 1}))
    results = []
    for seed in range(4):
        steps = [archive.recorder.follow_log, *(lambda d=d: archive.read(d) for d in decisions * 2)]
        for step in random.Random(seed).sample(steps, len(steps)):
            step()
        results.append(archive.everything())
        assert archive.find(action="allow") == ["2", "0"] and archive.find(moderator="ana") == ["0"]
        with archive.database.writing() as connection:
            for table in tables.metadata.tables.values():
                if table is not tables.progress:
                    connection.execute(delete(table))
            connection.execute(tables.progress.update().values(log_position=None))
    assert all(each == results[0] for each in results)


def test_a_report_counts_appeals_and_times(archive, abuse):
    abuse.admin.standard("other")
    items = [record(n, at=archive.now - 100 * (4 - n)) for n in range(4)]
    archive.sent(*items, two_galleries("both").model_copy(update={"status": "final"}))
    for _ in items:
        archive.settle("ana", "crypto_scam")
    for each in items:
        archive.now += 1
        archive.appeal("platform", each.decision_id, None, None)
    archive.appeal("platform", items[3].decision_id, None, "and another thing")
    archive.now += 10
    archive.settle("ben", None)
    archive.settle("ben", None)
    archive.undo("ben")
    archive.settle("ben", "crypto_scam")
    archive.catch_up()
    found = everything_until(archive)
    assert +Counter(found.appeals) == {"waiting": 2, "upheld": 1, "reversed": 1}
    assert (found.actions, found.automatic, found.human) == (
        {"allow": 1, "flag": 0, "block": 4}, 1, 4,
    )  # fmt: skip
    assert [tuple(dict(each).values()) for each in found.classes] == [
        ("abuse/crypto_scam", "block", 1, 3),
        ("other/crypto_scam", "block", 1, 0),
        (None, "allow", 0, 1),
    ]
    assert dict(found.time_to_verdict) == {"verdicts": 4, "median": 200, "p95": 400}
    assert dict(found.time_to_appeal_verdict) == {"verdicts": 2, "median": 12, "p95": 13}


def test_a_text_expires_and_later_its_record(archive, abuse):
    archive.sent(item := record(1, SECRET, context={"room": "quokka"}))
    archive.settle("ana", None)
    archive.catch_up()
    for days, has_text, ids in (2.9, True, ["1"]), (0.2, False, ["1"]), (730, False, []):
        archive.now += days * DAY
        archive.read(item.decision().model_copy(update={"context": "quokka"})) if ids else None
        archive.recorder.tidy()
        assert ("quokka" in repr(archive.everything()), archive.find()) == (has_text, ids)
    assert not any(archive.everything().values())


@pytest.mark.parametrize("how", [[["1"], []], [[], [SECRET]], [[], [], ["x"]]])
def test_erasing_reaches_the_records_and_nothing_brings_the_text_back(archive, how, tmp_path):
    items = record(1, SECRET, author="x"), record(2, context={"parent": SECRET, "room": "help"})
    archive.sent(*items)
    archive.redis.flushall()  # so that only the records know it
    eraser = Eraser(archive.settings, archive.redis, None)
    assert eraser.erase(*how[:2], "admin", *how[2:]).copies["records"] == 2
    archive.sent(*items)
    assert "quokka" not in repr(archive.everything()) and sorted(archive.find()) == ["1", "2"]
    reply = read_record(archive.database, items[1].decision_id)
    assert (reply.texts, reply.decision.context["room"]) == ([words(2)], "help")
    assert not any(b"quokka" in path.read_bytes() for path in tmp_path.glob("records.sqlite*"))


def test_the_revision_that_follows_an_erasure_brings_no_context_back(archive):
    archive.sent(record(1, SECRET, context={"email": "quokka@mail.example"}))
    Eraser(archive.settings, archive.redis, None).erase([], [SECRET], "admin")
    archive.catch_up()
    assert len(archive.everything()["revisions"]) == 2
    assert "quokka" not in repr(archive.everything())


def test_a_verdict_that_is_taken_back_is_nobodys_and_is_not_counted(archive, abuse):
    archive.sent(item := record(1))
    archive.settle("ana", None)
    archive.undo("ana")
    archive.catch_up()
    assert everything_until(archive).time_to_verdict.verdicts == 0
    archive.settle("ana", "crypto_scam")
    archive.appeal("platform", item.decision_id, None, None)
    archive.settle("ben", None)
    archive.undo("ben")
    archive.catch_up()
    history = read_record(archive.database, item.decision_id).history
    assert history.decided_by == "ana" and history.latest.revision in history.undos


def test_undo_does_not_take_a_correction_back(archive, abuse):
    archive.sent(item := record(1))
    archive.settle("admin", None)
    archive.catch_up()
    delivery = read_record(archive.database, item.decision_id).delivery
    archive.correct("admin", delivery, {"abuse": "crypto_scam"})
    with pytest.raises(Conflict, match="no verdict to undo"):
        archive.undo("admin")


def test_an_admin_corrects_what_is_held_decided_or_forgotten(archive, abuse):
    archive.sent(held := record("held"), old := blocked("old", context={"room": "help"}))
    assert archive.next("ana").id == "held"
    archive.now += 4 * DAY
    archive.recorder.tidy()
    for item, label, action in [
        (held, None, "allow"), (old, "harassment", "flag"), (old, "crypto_scam", "block"),
    ]:  # fmt: skip
        delivery = read_record(archive.database, item.decision_id).delivery
        with pytest.raises(HolueError, match="no class 'typo'"):
            archive.correct("admin", delivery, {"abuse": "typo"})
        assert archive.correct("admin", delivery, {"abuse": label}).action == action
        with pytest.raises(Conflict, match="changed meanwhile"):
            archive.correct("admin", delivery, {"abuse": label})
        archive.catch_up()
        assert archive.find(moderator="admin", action=action) == [item.id]
    assert archive.queue.depth().items == 0 and not any(everything_until(archive).appeals.values())
