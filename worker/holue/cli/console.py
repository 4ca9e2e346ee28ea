"""The commands of the review service: running it, who may use it, and its budget."""

import gc
import json
import logging
import sys
from threading import Event
from typing import Annotated, Literal

import typer

from holue.cli import tables
from holue.cli.flags import STREAM, shared_flags
from holue.cli.session import session, stop_on_signals
from holue.extras import require_extra
from holue.pipeline.worker.budget import ReviewBudget
from holue.settings import Settings
from holue.web.accounts import Accounts, Role
from holue_gallery.errors import HolueError

app = typer.Typer()
users = typer.Typer(help="People who can sign in to the console.", no_args_is_help=True)
tokens = typer.Typer(help="Programs that can call the API.", no_args_is_help=True)
app.add_typer(users, name="user")
app.add_typer(tokens, name="token")
log = logging.getLogger("holue")

FromStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]


@app.command()
@shared_flags(
    settings=f"{STREAM} items_topic port host metrics_port galleries track_authors device backbone"
)
def serve(
    settings: Settings,
    openapi: Annotated[
        bool, typer.Option("--openapi", help="Print the API's description, and exit.")
    ] = False,
) -> None:
    """Run the review queue, the API and the console."""
    require_extra("console", "`holue serve`")
    from holue.pipeline.warming import warm_up
    from holue.web import app as web
    from holue.web.serving import migrate_galleries, serving
    from holue.web.site import Components

    if openapi:
        print(json.dumps(web.openapi(), indent=1))
        return
    with session(settings) as (_, redis, _):
        stop_on_signals(stop := Event())
        components = Components(settings, redis)
        migrate_galleries(components, stop)
        if stop.is_set():
            return
        warm_up(components.scorer)
        with serving(components) as address:
            gc.freeze()  # or every full collection would walk all of torch's objects
            log.info("the console is at %s", address)
            if not components.accounts.all():
                log.warning("nobody can sign in yet; run `holue user add NAME --role admin`")
            stop.wait()


@app.command()
@shared_flags(settings="topic_prefix")
def budget(
    settings: Settings,
    per_hour: Annotated[
        int | None, typer.Argument(min=1, help="Items an hour that moderators can take.")
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Escalate every uncertain item.")] = False,
) -> None:
    """Show or set the review budget."""
    with session(settings) as (_, redis, _):
        shared = ReviewBudget(redis, settings.topic_prefix)
        if per_hour or off:
            shared.set(None if off else per_hour)
        if (now := shared.per_hour) is None:
            print("There is no review budget: every uncertain item is escalated.")
        else:
            print(f"{now:,} items an hour; the cut-off is p_error {shared.allowance().cutoff:.2f}.")


@users.command("add")
def add_user(
    name: str,
    role: Annotated[Role, typer.Option()] = "moderator",
    from_stdin: FromStdin = False,
) -> None:
    """Make a user, and ask for their password."""
    password = _password(from_stdin)
    with session() as (_, redis, _):
        Accounts(redis).add_user(name, role, password)
    print(f"Added {name}, as {role}.")


@users.command("password")
def set_password(name: str, from_stdin: FromStdin = False) -> None:
    """Change a user's password, and end their sessions."""
    with session() as (_, redis, _):
        accounts = Accounts(redis)
        accounts.set_password(accounts.require(name, "user").name, _password(from_stdin))
    print(f"Changed the password of {name}.")


@tokens.command("add")
def add_token(name: str, role: Annotated[Role, typer.Option()] = "scorer") -> None:
    """Make a token, and print it: this once only."""
    with session() as (_, redis, _):
        print(Accounts(redis).add_token(name, role))


def _shared_commands(group: typer.Typer, kind: Literal["user", "token"]) -> None:
    @group.command("list", help=f"List the {kind}s.")
    def list_() -> None:
        with session() as (_, redis, _):
            rows = [
                {"name": a.name, "role": a.role} for a in Accounts(redis).all() if a.kind == kind
            ]
        if rows:
            tables.print_rows(rows)
        else:
            print(f"There is no {kind} yet; `holue {kind} add NAME` makes one.")

    @group.command(help=f"Remove a {kind}, with effect at once.")
    def remove(name: str) -> None:
        with session() as (_, redis, _):
            Accounts(redis).remove(name, kind)
        print(f"Removed {name}.")


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    if not sys.stdin.isatty():
        raise HolueError("there is no terminal to ask on; use --password-stdin")
    return typer.prompt("Password", hide_input=True, confirmation_prompt=True)


_shared_commands(users, "user")
_shared_commands(tokens, "token")
