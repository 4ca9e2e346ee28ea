"""The commands that keep a gallery as text files, as for git."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from holue.admin.edits import GalleryEdits
from holue.admin.folders import SETTINGS, as_files, read_folder, write_folder
from holue.cli import tables
from holue.cli.flags import Given, Name, shared_flags
from holue.cli.session import load_embedder, load_settings, session
from holue_gallery.contents import Contents
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy
from holue_gallery.storage.store import Store, check_name

app = typer.Typer()
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="As `pull` writes it.")]


class FolderChange(NamedTuple):
    live: Contents  # empty if there is no such gallery yet
    target: Contents
    result: Contents
    erased: int

    @property
    def differs(self) -> bool:
        return (self.live.policy, self.live.entries) != (self.result.policy, self.result.entries)

    def notes(self) -> Iterator[str]:
        had, keeps = (sum(e.learned for e in x.entries.values()) for x in (self.live, self.result))
        if keeps:
            yield f"Texts learned from verdicts that are kept: {keeps:,}."
        if had > keeps:
            yield f"Learned texts that the folder places, or whose class it lacks: {had - keeps:,}."
        if self.erased:
            yield f"{self.erased:,} texts of the folder have been erased here, and are left out."


@app.command()
def pull(
    name: Name, folder: Annotated[Path, typer.Argument(help="New, or pulled before.")]
) -> None:
    """Write a gallery's settings and texts to a folder, leaving out what verdicts taught it."""
    with session() as (_, _, store):
        gallery = store.open(name)
        contents = gallery.contents(manifest := gallery.manifest())
        write_folder(folder, as_files(contents, gallery.texts([*contents.entries])))
    print(f"Wrote {name}, version {manifest.version}, to {folder}.")


@app.command()
def diff(name: Name, folder: Folder) -> None:
    """Show what `apply` would change: + for what the folder adds, and - for what it removes."""
    with session() as (_, _, store):
        found, texts = _compare(store, name, folder), dict[str, str]()
        if name not in store.names():
            print(f"There is no gallery {name}, so `apply` would create it.\n")
        if found.live.entries:
            texts = store.open(name).texts([*found.live.entries])
    texts |= found.result.new_texts
    old, new = as_files(found.live, texts), as_files(found.result, texts)
    _print_changes(SETTINGS, *(_settings(each.policy) for each in (found.live, found.result)))
    for path in sorted((old.keys() | new.keys()) - {SETTINGS}):
        _print_changes(path, *(each.get(path, "").split("\n")[:-1] for each in (old, new)))
    if not found.differs:
        print(f"{name} is as {folder} has it.")
    print(*(f"{line}\n" for line in found.notes()), sep="", end="")


@app.command()
@shared_flags(how="backbone force dry_run")
def apply(name: Name, folder: Folder, how: Given) -> None:
    """Bring a gallery to what the folder has, in one version. It keeps what verdicts taught it."""
    with session(load_settings(backbone=how.pop("backbone", None))) as (settings, _, store):
        found, is_new = _compare(store, name, folder), name not in store.names()
        edits = GalleryEdits(store, partial(load_embedder, settings), name, **how)
        if is_new and edits.dry_run:
            return print(f"Dry run: {name} would be created. The folder is sound.")
        if is_new:
            store.create(name, found.live.policy)
        try:
            if found.differs:
                tables.print_edit(edits.gallery, edits.apply(found.target), edits.dry_run)
            else:
                print(
                    f"{name} is as {folder} has it"
                    + ", so nothing was changed" * (not is_new)
                    + "."
                )
        except BaseException:
            if is_new:
                edits.gallery.delete()
            raise
    print(*(f"{line}\n" for line in found.notes()), sep="", end="")
    return None


def _compare(store: Store, name: str, folder: Path) -> FolderChange:
    target = read_folder(folder)
    live = Contents(target.policy.model_copy(update={"classes": {}}))
    if check_name(name) in store.names():
        gallery = store.open(name)
        live = gallery.contents(gallery.manifest())
    if live.policy.kind != target.policy.kind:
        raise HolueError(f"{name} is of the kind {live.policy.kind}, and the folder is not")
    result = live.become(target)
    erased = store.erased([*result.entries])
    return FolderChange(live, target, result.without(erased), len(erased))


def _settings(policy: Policy) -> list[str]:
    def lines(prefix: str, settings: Mapping[str, object]) -> list[str]:
        return [f"{prefix}{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in settings.items()]

    own = (lines(f"{name}: ", each.model_dump()) for name, each in sorted(policy.classes.items()))
    general = lines("", policy.model_dump(by_alias=True, exclude={"classes"}))
    return general + [x for some in own for x in some]


def _print_changes(path: str, old: list[str], new: list[str]) -> None:
    had, has = {*old}, {*new}
    lines = [f"- {x}" for x in old if x not in has] + [f"+ {x}" for x in new if x not in had]
    if lines:
        print(path, *lines, "", sep="\n")
