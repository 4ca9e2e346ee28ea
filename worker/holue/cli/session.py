"""What every command starts with: settings, logging and Redis."""

import signal
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING, Any

from pydantic_settings import SettingsError
from redis import Redis
from rich.console import Console

from holue.redis import connect
from holue.settings import Settings
from holue.telemetry.logs import set_up_logs
from holue_gallery.errors import HolueError
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.store import Store

if TYPE_CHECKING:
    from holue.admin.embedder import TextEmbedder


def console() -> Console:
    """One that prints users' text as it is, and folds nothing when it is not a terminal."""
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, emoji=False, highlight=False, width=width)


def load_settings(**flags: Any) -> Settings:
    if "kafka" in flags:
        flags["kafka"] = dict(map(_option, flags["kafka"]))
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except tomllib.TOMLDecodeError as error:
        raise HolueError(f"holue.toml: {error}") from error
    except SettingsError as error:
        raise HolueError(str(error)) from error


def load_embedder(settings: Settings) -> "TextEmbedder":
    from holue.admin.embedder import TextEmbedder

    return TextEmbedder(settings)


def open_migrated(store: Store, name: str, settings: Settings) -> Gallery:
    """A gallery, for a command that shows what its fit found."""
    gallery = store.open(name)
    if gallery.manifest().is_outdated:
        from holue.admin.migrating import migrate

        migrate(store, load_embedder(settings), [name])
    return gallery


def _option(flag: str) -> tuple[str, str]:
    key, equals, value = flag.partition("=")
    if not equals:
        raise HolueError(f"--kafka takes KEY=VALUE, not {key!r}")
    return key, value


def stop_on_signals(stop: Event) -> None:
    """The first lets the work in hand finish; the same signal again ends the process at once."""

    def handle(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)


@contextmanager
def session(settings: Settings | None = None) -> Iterator[tuple[Settings, Redis, Store]]:
    settings = settings or load_settings()
    set_up_logs(settings.log_level, settings.log_format == "json")
    # As an exit, so that the embedded Redis is stopped on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with connect(settings.redis_url, settings.home) as redis:
        yield settings, redis, Store(redis)
