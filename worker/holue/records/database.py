"""The way to the database. It connects, and migrates, when it is first used."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import quote

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, select, update

from holue.extras import require_extra
from holue.records.tables import progress
from holue.settings import Settings
from holue.transport.contract import Interrupted
from holue_gallery.errors import Conflict, HolueError

logging.getLogger("alembic").setLevel(logging.WARNING)

NO_DATABASE = (
    "this installation keeps no records, since it has no database. Give the review service the "
    "setting database_url, and it can search, explain and report on decisions"
)
DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "sqlite": "sqlite"}
# So that a server that has gone silent is an outage, and not a wait. The address can override them.
POSTGRES = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
WRITER_SECONDS, CHECKPOINT_SECONDS = 30, 1  # for which each waits its turn on SQLite
MIGRATION_LOCK = int.from_bytes(b"holue")
_MIGRATING = Lock()  # Alembic keeps its context in a module


class DatabaseAway(Interrupted):
    """Its message may name the server, so callers of the service get `PLAINLY`."""

    PLAINLY = (
        "the database of records cannot be used just now. Deciding and reviewing go on, and the "
        "records will catch up"
    )


def database_url(settings: Settings) -> URL | None:
    """With the embedded Redis, a file beside it."""
    if settings.database_url is None:
        file = settings.home.expanduser().absolute() / "records" / quote(settings.topic_prefix, "")
        return None if settings.redis_url else URL.create("sqlite", database=f"{file}.sqlite")
    try:
        url = make_url(settings.database_url)
        url = url.set(drivername=DRIVERS[url.get_backend_name()])
    except (exc.ArgumentError, ValueError, KeyError):
        url = None
    if url is None or (url.drivername == "sqlite" and url.database in (None, "", ":memory:")):
        raise HolueError(
            "database_url is postgresql://USER:PASSWORD@HOST/DATABASE, or sqlite:///FILE"
        )
    return url


class Database:
    """Without an address, each use of it raises `Conflict`, which says what is lacking."""

    def __init__(self, settings: Settings) -> None:
        self._prefix, self._ready = settings.topic_prefix, False
        self.url = database_url(settings)
        self._engine = self.url and _engine(self.url)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connected() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, and one at a time among all copies of the service."""
        with self._connected() as connection:
            connection.execute(update(progress).values(id=progress.c.id))
            yield connection
            connection.commit()

    def claim(self) -> None:
        """A database serves one topic prefix, as a review queue does."""
        with self.writing() as connection:
            self._check_owner(connection)
            connection.execute(update(progress).values(topic_prefix=self._prefix))

    def ping(self) -> None:
        """It changes nothing, and makes no file."""
        if self._engine and self._engine.dialect.name != "sqlite":
            with _explained():
                self._engine.connect().close()

    def drop_old_pages(self) -> bool:
        """Empties SQLite's write-ahead log of what was deleted. False if a reader prevents it."""
        with self._connected() as connection:
            if connection.dialect.name != "sqlite":
                return True
            run = connection.exec_driver_sql
            run(f"PRAGMA busy_timeout = {CHECKPOINT_SECONDS * 1000}")  # it holds up every writer
            try:
                is_busy = run("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                run(f"PRAGMA busy_timeout = {WRITER_SECONDS * 1000}")
            return not is_busy

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        if not self._engine:
            raise Conflict(NO_DATABASE)
        with _explained():
            if not self._ready:
                self._prepare(self._engine)
            with self._engine.connect() as connection:
                yield connection

    def _prepare(self, engine: Engine) -> None:
        if sqlite := engine.dialect.name == "sqlite":
            Path(engine.url.database or "").parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with engine.begin() as connection, _MIGRATING:
            lock = f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if sqlite else lock)
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "holue.records:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise Conflict(
                    "the database is another program's, or a later holue's; "
                    "give holue a database of its own, or upgrade it"
                ) from error
            self._check_owner(connection)
        self._ready = True

    def _check_owner(self, connection: Connection) -> None:
        owner = connection.scalar(select(progress.c.topic_prefix))
        if owner not in (None, self._prefix):
            raise Conflict(f"the database has the records of the topic prefix {owner}; use another")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (exc.IntegrityError, exc.DataError):
        raise
    except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise DatabaseAway(f"the database of records cannot be used: {cause}") from None


def _engine(url: URL) -> Engine:
    options: Any = {"hide_parameters": True, "pool_pre_ping": True, "pool_timeout": 5}
    if url.drivername != "sqlite":
        require_extra("postgres", "a database_url of PostgreSQL")
        # Unprepared, so that each search is planned for its own values.
        url = url.update_query_dict({**POSTGRES, **url.query})
        return create_engine(url, connect_args={"prepare_threshold": None}, **options)
    engine = create_engine(url, connect_args={"timeout": WRITER_SECONDS}, **options)

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: Any) -> None:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON")

    return engine
