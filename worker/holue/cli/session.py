"""What every command starts with: settings, logging, Redis, and the flags that they share."""

import signal
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_settings import SettingsError
from redis import Redis
from rich.console import Console

from holue.connection import connect
from holue.settings import Device, Settings
from holue.telemetry.logs import set_up_logs
from holue.text.files import Format
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import Store

if TYPE_CHECKING:
    from holue.admin.embedder import TextEmbedder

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
Brokers = Annotated[
    str | None, typer.Option(help="Kafka's HOST:PORT[,...]. Without it, Redis Streams.")
]
Galleries = Annotated[
    list[str] | None, typer.Option("--gallery", help="Can be repeated. Default: every gallery.")
]
Port = Annotated[int | None, typer.Option(help="The console's (default: 8080).")]
Group = Annotated[str | None, typer.Option(help="The consumer group (default: holue).")]
TopicPrefix = Annotated[
    str | None, typer.Option(help="Of the five topics' names (default: holue).")
]
KafkaOptions = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="A kafka-python option; can be repeated."),
]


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


def load_embedder(settings: Settings) -> "TextEmbedder":
    from holue.admin.embedder import TextEmbedder

    return TextEmbedder(settings)


def settings_from(context: typer.Context, **overrides: Any) -> Settings:
    """With each of the command's flags that has a setting's name."""
    flags = {name: context.params.get(name) for name in Settings.model_fields}
    lists = {
        "galleries": list(flags["galleries"] or []),
        "kafka": dict(map(_option, flags["kafka"] or [])),
    }
    return load_settings(**flags | lists | overrides)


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
