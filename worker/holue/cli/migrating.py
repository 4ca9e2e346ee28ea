"""The command that brings stored data to this release."""

from typing import Annotated

import typer

from holue.cli.flags import shared_flags
from holue.cli.session import load_embedder, session
from holue.settings import Settings
from holue_gallery.errors import HolueError
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.manifest import Outdated

app = typer.Typer()
RETIRE = "Then drop what only the earlier release's workers use. Stop them first."


@app.command()
@shared_flags(settings="galleries device backbone")
def migrate(
    settings: Settings, retire: Annotated[bool, typer.Option("--retire", help=RETIRE)] = False
) -> None:
    """Fit again the galleries that an earlier release stored. Workers do it when they start."""
    from holue.admin import migrating

    with session(settings) as (_, _, store):
        galleries = [store.open(name) for name in settings.galleries or store.names()]
        done = migrating.migrate(store, load_embedder(settings), settings.galleries)
        problems = []
        for gallery in galleries:
            name = gallery.name
            if problem := done.failures.get(name) or _problem(gallery):
                problems.append(f"{name} was not migrated: {problem}")
                continue
            if name in done.versions:
                print(f"Migrated {name}: version {done.versions[name]}.")
            else:
                print(f"{name} needs no migration.")
            if retire and migrating.retire_earlier(gallery):
                print(f"Workers of the earlier release can no longer load {name}.")
    if not galleries:
        print("There is no gallery to migrate.")
    if problems:
        raise HolueError("\n".join(problems))


def _problem(gallery: Gallery) -> str | None:
    latest = gallery.manifest()
    return str(Outdated(gallery.name, latest)) if latest.is_outdated else None
