"""The commands that read a gallery."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from holue.cli import audit_file, tables
from holue.cli.flags import JsonFlag, Name
from holue.cli.session import open_migrated, session
from holue.pipeline.worker.budget import ReviewBudget
from holue.pipeline.worker.traffic import Traffic, language_advice
from holue_gallery import describing
from holue_gallery.errors import HolueError
from holue_gallery.storage.history import History
from holue_gallery.storage.shares import ObservedShare

app = typer.Typer()


@app.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the galleries."""
    with session() as (_, _, store):
        rows = [describing.summary(store.open(name)) for name in store.names()]
    if as_json:
        print(json.dumps(rows))
    elif rows:
        tables.print_rows(rows)
    else:
        print("There is no gallery yet; `holue gallery create NAME` makes one.")


@app.command()
def show(
    name: Name,
    as_json: JsonFlag = False,
    per_day: Annotated[
        int | None, typer.Option(min=1, help="Forecast a day of this many items.")
    ] = None,
) -> None:
    """Show a gallery's classes, how well it expects to do, and what to add."""
    with session() as (settings, redis, store):
        gallery = open_migrated(store, name, settings)
        observed = ObservedShare(redis, settings.topic_prefix, gallery.uuid)
        described = describing.describe(gallery, observed, per_day)
        per_hour = ReviewBudget(redis, settings.topic_prefix).per_hour
        last_day = Traffic(redis, settings.topic_prefix).read("hour", 24)
    if advice := language_advice(last_day, "day"):
        described["advice"].insert(0, advice)
    if per_hour and (day := described.get("per_day")):
        day["over_budget"] = max(day["reviews"] - 24 * per_hour, 0)
        day["reviews"] -= day["over_budget"]
    if as_json:
        print(json.dumps(described))
    else:
        tables.print_gallery(described)


@app.command()
def history(name: Name, as_json: JsonFlag = False) -> None:
    """List the recent versions, and the edits that `undo` can take back."""
    with session() as (_, _, store):
        rows = History(store.open(name)).rows()
    if as_json:
        print(json.dumps(rows))
    else:
        tables.print_history(rows)


@app.command()
def audit(
    name: Name,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A new .csv, .tsv or .jsonl file. Default: JSON Lines."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=500, help="How many texts.")] = 100,
) -> None:
    """List the texts most likely mislabelled. Fill in `label`, then give the file to `correct`."""
    with session() as (settings, _, store):
        gallery = open_migrated(store, name, settings)
        suspects = describing.suspects(gallery)[:limit]
        if output is None:
            audit_file.write(gallery, suspects, sys.stdout, "")
            return
        if output.exists():
            raise HolueError(f"{output} exists, and may hold labels; choose another name")
        separator = {".csv": ",", ".tsv": "\t"}.get(output.suffix.lower(), "")
        # Excel needs the byte order mark to read UTF-8.
        with output.open("w", encoding="utf-8-sig" if separator else "utf-8", newline="") as file:
            audit_file.write(gallery, suspects, file, separator)
    print(
        f"Wrote {len(suspects)} texts. Replace each {audit_file.UNDECIDED} with a class or "
        f"{audit_file.NO_CLASS}, then run `holue gallery correct {name} {output}`."
    )
