"""The commands that erase users' texts, and say how far that has come."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holue.cli import tables
from holue.cli.flags import STREAM, JsonFlag, shared_flags
from holue.cli.inputs import read_inputs
from holue.cli.session import load_embedder, session
from holue.settings import Settings
from holue_gallery.errors import HolueError

if TYPE_CHECKING:
    from holue.admin.erasing.job import ErasureStatus

app = typer.Typer()
UNFINISHED = 3  # the exit code


@app.command()
@shared_flags(settings=f"{STREAM} items_topic backbone")
def erase(
    settings: Settings,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="Texts to erase.")
    ] = None,
    ids: Annotated[list[str] | None, typer.Option("--id", help="An item's id.")] = None,
    texts: Annotated[list[str] | None, typer.Option("--text", help="An item's whole text.")] = None,
    authors: Annotated[
        list[str] | None, typer.Option("--author", help="An account, for all of its posts.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with unfinished erasures, as a service does.")
    ] = False,
) -> None:
    """Erase texts from every store, for good. The exit code is 3 if that is not yet done."""
    from holue.admin.erasing import Eraser

    if resume and (files or ids or texts or authors or dry_run):
        raise HolueError("--resume begins no erasure, so give it alone")
    every = [*(texts or []), *(each.text for each in read_inputs(files or [], None))]
    with session(settings) as (_, redis, _):
        eraser = Eraser(settings, redis, partial(load_embedder, settings))
        if resume:
            statuses = eraser.resume(_print_progress)
        elif dry_run:
            consequences = eraser.consequences(ids or [], every, authors or [])
            print(*consequences.sentences(), "Nothing was changed.", sep="\n")
            return
        else:
            by = "command line"
            statuses = [eraser.erase(ids or [], every, by, authors or [], _print_progress)]
    for status in statuses:
        _print_status(status)
    if not statuses:
        print("No erasure is unfinished.")
    _exit_by(statuses)


@app.command()
@shared_flags(settings="")
def erasures(
    settings: Settings,
    id_: Annotated[str | None, typer.Argument(metavar="[ID]", help="One erasure.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how far erasures have come. The exit code is 3 if one is not yet done."""
    from holue.admin.erasing.stored import StoredErasures

    with session(settings) as (_, redis, _):
        jobs = [StoredErasures(redis).get(id_)] if id_ else StoredErasures(redis).latest()
    statuses = [job.status() for job in jobs]
    if as_json:
        described = [each.model_dump(mode="json") for each in statuses]
        print(json.dumps(described[0] if id_ else described, indent=1))
    elif id_:
        _print_status(statuses[0])
    elif statuses:
        tables.print_rows([*map(_row, statuses)])
    else:
        print("Nothing has been erased lately.")
    _exit_by(statuses)


def _row(status: "ErasureStatus") -> dict[str, object]:
    return {
        "id": status.id,
        "at (UTC)": f"{status.at:%Y-%m-%d %H:%M:%S}",
        "by": status.by,
        "what": status.about[:60],
        "copies": sum(status.copies.values()),
        "state": "done" if status.done else f"waits for: {', '.join(status.waiting)}",
    }


def _print_status(status: "ErasureStatus") -> None:
    copies = ", ".join(f"{count} in {place}" for place, count in status.copies.items())
    if not status.done:
        print(f"The erasure {status.id} is not yet done. Erased so far: {copies or 'nothing'}.")
        for place, why in status.waiting.items():
            print(f"It waits for the {place}: {why}.")
        print(f"The review service completes it by itself; see `holue erasures {status.id}`.")
    elif copies:
        print(f"Erased: {copies}.")
    else:
        print("No store holds a copy. Are the id, text or author, and the topic prefix, right?")
    print(*status.remains, sep="\n")


def _print_progress(status: "ErasureStatus") -> None:
    for place, why in status.waiting.items():
        print(f"{place}: {why}", file=sys.stderr)


def _exit_by(statuses: list["ErasureStatus"]) -> None:
    if not all(each.done for each in statuses):
        raise typer.Exit(UNFINISHED)
