"""The records' second format: measures, and authors in any letter case.

The service works these out for the records that it has, a few at a time.
"""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

OUTDATED = sa.text("format IS NULL")


def upgrade() -> None:
    op.add_column("decisions", sa.Column("folded_author", sa.Text()))
    op.add_column("decisions", sa.Column("format", sa.Integer()))
    op.create_index("ix_decisions_folded_author", "decisions", ["folded_author", "author"])
    op.create_index(
        "ix_decisions_outdated",
        "decisions",
        ["at"],
        postgresql_where=OUTDATED,
        sqlite_where=OUTDATED,
    )
    op.create_table(
        "measures",
        sa.Column("decision_id", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("change", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("moderator", sa.Text()),
        sa.Column("on_appeal", sa.Boolean(), nullable=False),
    )
