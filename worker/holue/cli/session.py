"""What every command starts with: settings, logging, Redis, and the flags that they share."""

import logging
import signal
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from pydantic_settings import SettingsError
from redis import Redis
from rich.console import Console

from holue.embedded import connect
from holue.settings import Device, Settings
from holue.text.files import Format
from holue_gallery.errors import HolueError
from holue_gallery.store import Store

Name = Annotated[str, typer.Argument(metavar="NAME", help="The gallery.")]
Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="JSON Lines, CSV, TSV or one text a line, optionally gzipped; - is standard input.",
    ),
]
FormatFlag = Annotated[
    Format | None, typer.Option("--format", help="The format, if the file's name does not give it.")
]
BackboneFlag = Annotated[str | None, typer.Option(help="A Hugging Face encoder: name or folder.")]
DeviceFlag = Annotated[Device | None, typer.Option(help="Where the model runs.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Session(NamedTuple):
    settings: Settings
    redis: Redis
    store: Store


def console() -> Console:
    """One that prints users' text as it is, and folds nothing when it is not a terminal."""
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, emoji=False, highlight=False, width=width)


def given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, [], {})}


def load_settings(**flags: Any) -> Settings:
    try:
        return Settings(**given(**flags))
    except tomllib.TOMLDecodeError as error:
        raise HolueError(f"holue.toml: {error}") from error
    except SettingsError as error:
        raise HolueError(str(error)) from error


@contextmanager
def session(settings: Settings | None = None) -> Iterator[Session]:
    settings = settings or load_settings()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("holue").setLevel(settings.log_level.upper())
    # As an exit, so that the embedded Redis is stopped on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with connect(settings.redis_url, settings.home) as redis:
        yield Session(settings, redis, Store(redis))
