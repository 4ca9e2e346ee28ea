"""The commands that take a whole gallery out of an installation, or bring one in."""

import shutil
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer

from holue.cli.flags import Name
from holue.cli.inputs import open_input
from holue.cli.session import open_migrated, session
from holue_gallery.errors import HolueError
from holue_gallery.storage.archive import export_gallery, import_gallery
from holue_gallery.storage.manifest import Outdated

app = typer.Typer()


@app.command()
def export(name: Name, file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Write a gallery to one file, with its texts, vectors and history."""
    if file.exists():
        raise HolueError(f"{file} exists; choose another name")
    with session() as (_, _, store):
        gallery = store.open(name)
        try:
            with file.open("xb") as out:
                export_gallery(gallery, out)
        except BaseException:
            file.unlink(missing_ok=True)
            raise
    print(f"Exported {name} to {file}.")


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="From `export`; - is standard input.")],
    name: Annotated[str | None, typer.Option(help="In place of the name that it had.")] = None,
) -> None:
    """Make a new gallery from an exported file."""
    with open_input(file) as stream, TemporaryFile() as copy, session() as (settings, redis, store):
        shutil.copyfileobj(stream, copy)  # a zip is read from its end, which a pipe does not allow
        gallery = import_gallery(redis, copy, name)
        manifest = gallery.manifest()
        print(
            f"Imported {gallery.name} at version {manifest.version}, made with {manifest.backbone}."
        )
        latest = open_migrated(store, gallery.name, settings).manifest()
    if latest.is_outdated:
        print(f"It cannot be served yet: {Outdated(gallery.name, latest)}.")
    elif manifest.is_outdated:
        print(f"Migrated it to this release, as version {latest.version}.")


@app.command()
def delete(
    name: Name, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Delete a gallery with its texts and history, for good."""
    with session() as (_, _, store):
        gallery = store.open(name)
        if yes or typer.confirm(f"Delete {name} and its history?", abort=True):
            gallery.delete()
    print(f"Deleted {name}. A worker whose settings name it, or that has nothing else, keeps it.")
