"""The tables. A change here needs a migration; docs/architecture.md describes them."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

from holue_gallery.contents import text_id

LONGEST_KEY = 300  # characters: PostgreSQL indexes no value of more than a few kilobytes


class Key(TypeDecorator[str]):
    """A user's string that is only ever looked up. One that SQL cannot index is shortened."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, _: Any) -> str | None:
        if value is None or (len(value) <= LONGEST_KEY and "\0" not in value):
            return value
        return value.replace("\0", "")[:LONGEST_KEY] + text_id(value)


class Moment(TypeDecorator[datetime]):
    """In UTC, since SQLite keeps no time zone."""

    impl, cache_ok = DateTime(timezone=True), True

    def process_bind_param(self, value: datetime | None, _: Any) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, _: Any) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def folded(author: str) -> str:
    """The same for an author's name in another letter case, or with spaces around it."""
    return author.strip().casefold()


FORMAT = 2
metadata = MetaData()

# Its one row is also the lock under which writers take turns.
progress = Table(
    "progress",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("topic_prefix", Text),
    Column("log_position", Text),
)

# What happened, as it came from the decisions topic and from the log.
revisions = Table(
    "revisions",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    Column("decided_at", Moment, primary_key=True),
    Column("decision", Text, nullable=False),  # JSON, without its context
    Column("key", LargeBinary),
)
events = Table(
    "events",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("position", Text, primary_key=True),
    Column("at", Moment, nullable=False, index=True),
    Column("entry", Text, nullable=False),  # JSON
)

# What users wrote. It expires sooner, and can be erased.
contents = Table(
    "contents",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("at", Moment, nullable=False, index=True),
    Column("content", Text, nullable=False),  # JSON
)
content_terms = Table(
    "content_terms",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("term", Key, primary_key=True, index=True),
)

# Worked out from the first two, for searching and counting.
decisions = Table(
    "decisions",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("at", Moment, nullable=False),
    Column("id", Key, nullable=False, index=True),
    Column("author", Key),
    Column("action", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("classes", Text, nullable=False),  # a JSON list of GALLERY/CLASS
    Column("escalated", Boolean, nullable=False),
    Column("verdict_seconds", Float),
    Column("folded_author", Key),
    Column("format", Integer),  # null while its rows are as an earlier release worked them out
    Index("ix_decisions_folded_author", "folded_author", "author"),
    Index(
        "ix_decisions_outdated",
        "at",
        postgresql_where=text("format IS NULL"),
        sqlite_where=text("format IS NULL"),
    ),
    Index("ix_decisions_at", "at", "decision_id"),
    Index("ix_decisions_action", "action", "at", "decision_id"),
    Index("ix_decisions_author", "author", "at", "decision_id"),
    Index(
        "ix_decisions_verdicts",
        "at",
        "verdict_seconds",
        postgresql_where=text("verdict_seconds IS NOT NULL"),
        sqlite_where=text("verdict_seconds IS NOT NULL"),
    ),
)
# A row for each way to find a record by a class, a moderator or both; "" stands for any. So every
# such search reads one run of one index, however rare its combination is.
facets = Table(
    "facets",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("label", Key, primary_key=True),
    Column("moderator", Key, primary_key=True),
    Column("action", Text, nullable=False),
    Column("at", Moment, nullable=False),
    Column("author", Key),
    Index("ix_facets_author", "author", "label", "moderator", "at", "action"),
    Index("ix_facets_at", "label", "moderator", "at", "decision_id"),
    Index("ix_facets_action", "label", "moderator", "action", "at", "decision_id"),
)
appeals = Table(
    "appeals",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("at", Moment, nullable=False, index=True),
    Column("outcome", Text, nullable=False),
    Column("verdict_seconds", Float),
)
measures = Table(
    "measures",
    metadata,
    Column("decision_id", Key, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("at", Moment, nullable=False, index=True),
    Column("change", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("moderator", Text),
    Column("on_appeal", Boolean, nullable=False),
)
