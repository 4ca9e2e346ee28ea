"""The records' first format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

MOMENT = sa.DateTime(timezone=True)
VERDICTS = sa.text("verdict_seconds IS NOT NULL")


def _table(name: str, key: str, optional: str = "", /, **kinds: Any) -> sa.Table:
    columns = (sa.Column(n, kind, nullable=n in optional.split()) for n, kind in kinds.items())
    return op.create_table(name, *columns, sa.PrimaryKeyConstraint(*key.split()))


def upgrade() -> None:
    text, number, seconds = sa.Text(), sa.Integer(), sa.Float()
    progress = _table(
        "progress", "id", "topic_prefix log_position", id=number, topic_prefix=text,
        log_position=text,
    )  # fmt: skip
    op.bulk_insert(progress, [{"id": 1}])
    _table(
        "revisions", "decision_id revision decided_at", "key", decision_id=text,
        revision=sa.BigInteger(), decided_at=MOMENT, decision=text, key=sa.LargeBinary(),
    )  # fmt: skip
    _table("events", "decision_id position", decision_id=text, position=text, at=MOMENT, entry=text)
    _table("contents", "decision_id", decision_id=text, at=MOMENT, content=text)
    _table("content_terms", "decision_id term", decision_id=text, term=text)
    _table(
        "decisions", "decision_id", "author verdict_seconds", decision_id=text, at=MOMENT, id=text,
        author=text, action=text, status=text, classes=text, escalated=sa.Boolean(),
        verdict_seconds=seconds,
    )  # fmt: skip
    _table(
        "facets", "decision_id label moderator", "author", decision_id=text, label=text,
        moderator=text, action=text, at=MOMENT, author=text,
    )  # fmt: skip
    _table(
        "appeals", "decision_id number", "verdict_seconds", decision_id=text, number=number,
        at=MOMENT, outcome=text, verdict_seconds=seconds,
    )  # fmt: skip
    for table, name, columns in [
        ("events", "at", "at"),
        ("contents", "at", "at"),
        ("content_terms", "term", "term"),
        ("decisions", "id", "id"),
        ("decisions", "at", "at decision_id"),
        ("decisions", "action", "action at decision_id"),
        ("decisions", "author", "author at decision_id"),
        ("facets", "author", "author label moderator at action"),
        ("facets", "at", "label moderator at decision_id"),
        ("facets", "action", "label moderator action at decision_id"),
        ("appeals", "at", "at"),
    ]:
        op.create_index(f"ix_{table}_{name}", table, columns.split())
    op.create_index(
        "ix_decisions_verdicts",
        "decisions",
        ["at", "verdict_seconds"],
        postgresql_where=VERDICTS,
        sqlite_where=VERDICTS,
    )
