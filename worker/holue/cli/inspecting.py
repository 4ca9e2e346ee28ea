"""The commands that read a gallery."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter

from holue.cli import audit_file, tables
from holue.cli.session import JsonFlag, Name, session
from holue_gallery.errors import HolueError
from holue_gallery.report import Suspect, advice
from holue_gallery.store import Gallery

app = typer.Typer()


def describe(gallery: Gallery, per_day: int | None = None) -> dict[str, Any]:
    """What `show --json` prints. Figures from a fit are null until there is a class."""
    manifest = gallery.manifest()
    contents, report = gallery.contents(manifest), gallery.report(manifest)
    fitted = report.model_dump() if report else {}
    rates, classes = fitted.pop("rates", None), fitted.pop("classes", {})
    described = {
        "name": gallery.name,
        "uuid": gallery.uuid,
        **manifest.model_dump(mode="json", include={"version", "at", "backbone", "fingerprint"}),
        **contents.policy.model_dump(exclude={"classes"}),
        "dimension": None,
        "sharpness": None,
        **fitted,
        "background": sum(not (e.label or e.training) for e in contents.entries.values()),
        "training": sum(entry.training for entry in contents.entries.values()),
        "corrections": sum(entry.corrected for entry in contents.entries.values()),
        "classes": [
            {"name": name, **rules.model_dump(), **classes[name]}
            for name, rules in sorted(contents.policy.classes.items())
        ],
        "advice": advice(contents.policy, report),
    }
    if per_day and rates and contents.policy.live:
        described["per_day"] = {"items": per_day} | {
            k: round(v * per_day) for k, v in rates.items()
        }
    return described


@app.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the galleries."""
    with session() as (_, _, store):
        found = [describe(store.open(name)) for name in store.names()]
    rows = [
        {key: each[key] for key in ("name", "kind", "version", "background")}
        | {"classes": len(each["classes"]), "examples": sum(c["examples"] for c in each["classes"])}
        for each in found
    ]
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
    with session() as (_, _, store):
        described = describe(store.open(name), per_day)
    if as_json:
        print(json.dumps(described))
    else:
        tables.print_gallery(described)


@app.command()
def history(name: Name, as_json: JsonFlag = False) -> None:
    """List the versions that `rollback` can return to."""
    with session() as (_, _, store):
        manifests = store.open(name).history()
    rows = [
        {"version": each.version, "at": f"{each.at:%Y-%m-%dT%H:%M:%SZ}", "note": each.note}
        for each in manifests
    ]
    if as_json:
        print(json.dumps(rows))
    else:
        tables.print_rows(rows)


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
    with session() as (_, _, store):
        gallery = store.open(name)
        manifest = gallery.manifest()
        if "audit" not in manifest.parts:
            raise HolueError(f"{name} has no class that acts, so there is nothing to audit")
        suspects = TypeAdapter(list[Suspect]).validate_json(gallery.part(manifest, "audit"))[:limit]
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
