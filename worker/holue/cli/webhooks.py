"""The commands for webhooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from holue.cli import tables
from holue.cli.flags import shared_flags
from holue.cli.session import session
from holue.settings import Settings

if TYPE_CHECKING:
    from holue.consumers.webhooks.endpoints import Endpoints

app = typer.Typer(help="Addresses that `holue serve` sends decisions to.", no_args_is_help=True)
Url = Annotated[str, typer.Argument(metavar="URL", help="Where to POST them.")]
Overlap = Annotated[int, typer.Option(min=0, max=720, help="For how long the old one signs too.")]


@contextmanager
def _endpoints(settings: Settings) -> Iterator["Endpoints"]:
    from holue.consumers.webhooks.endpoints import Endpoints

    with session(settings) as (_, redis, _):
        yield Endpoints(redis, settings)


@app.command()
@shared_flags(settings="topic_prefix")
def add(name: str, url: Url, settings: Settings) -> None:
    """Send it flags, blocks and what takes them back from now on, and print its signing secret."""
    with _endpoints(settings) as endpoints:
        print(endpoints.add(name, url).secret)


@app.command()
@shared_flags(settings="topic_prefix")
def move(name: str, url: Url, settings: Settings) -> None:
    """Change a webhook's address. What is undelivered goes to the new one."""
    with _endpoints(settings) as endpoints:
        endpoints.move(name, url)
    print(f"Moved {name}.")


@app.command()
@shared_flags(settings="topic_prefix")
def rotate(name: str, settings: Settings, overlap_hours: Overlap = 24) -> None:
    """Print a new secret. The old one signs too for a while, so that no event is refused."""
    with _endpoints(settings) as endpoints:
        print(endpoints.rotate(name, overlap_hours * 3600))


@app.command()
@shared_flags(settings="topic_prefix")
def enable(name: str, settings: Settings) -> None:
    """Send to a webhook again after it has answered 410, beginning with what is undelivered."""
    with _endpoints(settings) as endpoints:
        endpoints.enable(name)
    print(f"Enabled {name}.")


@app.command("list")
@shared_flags(settings="topic_prefix")
def list_(settings: Settings) -> None:
    """List the webhooks."""
    with _endpoints(settings) as endpoints:
        rows = [
            {
                "name": each.name,
                "url": each.url,
                "state": "disabled" if each.disabled else "enabled",
            }
            for each in endpoints.all()
        ]
    if rows:
        tables.print_rows(rows)
    else:
        print("There is no webhook yet; `holue webhook add NAME URL` makes one.")


@app.command()
@shared_flags(settings="topic_prefix group")
def remove(name: str, settings: Settings) -> None:
    """Remove a webhook. What is undelivered is never sent."""
    with _endpoints(settings) as endpoints:
        endpoints.remove(name)
    print(f"Removed {name}.")
