"""Alembic runs this on the connection that `Database` gives it, within its transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
