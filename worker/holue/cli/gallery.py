"""The commands that change a gallery."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from holue.cli import audit_file, tables
from holue.cli.gallery_flags import (
    ActionFlag,
    AlwaysReview,
    Classes,
    DryRun,
    Force,
    Fpir,
    FuserFlag,
    HeadFlag,
    LabelFlag,
    PoolingFlag,
    ReviewAbove,
    ReviewOnFlag,
    Shadow,
    UnknownAction,
    UnknownShare,
)
from holue.cli.inputs import read_inputs
from holue.cli.session import (
    BackboneFlag,
    Files,
    FormatFlag,
    Name,
    given,
    load_settings,
    session,
)
from holue.creating import create_gallery
from holue.settings import Settings
from holue.text.files import Format
from holue_gallery.contents import Contents, Row
from holue_gallery.editing.describing import describe
from holue_gallery.errors import HolueError
from holue_gallery.policy import Kind, Policy
from holue_gallery.storage.store import Gallery

if TYPE_CHECKING:
    from holue_gallery.editing.editor import Editor

app = typer.Typer(help="Make and edit galleries.", no_args_is_help=True)


def _editor(gallery: Gallery, settings: Settings) -> "Editor":
    from holue.embedder import TextEmbedder
    from holue_gallery.editing.editor import Editor

    return Editor(gallery, TextEmbedder(settings))


@contextmanager
def _editing(name: str, backbone: str | None) -> Iterator[tuple[Gallery, "Editor"]]:
    with session(load_settings(backbone=backbone)) as (settings, _, store):
        gallery = store.open(name)
        yield gallery, _editor(gallery, settings)


def _edit(
    name: str,
    change: Callable[[Contents], Contents],
    note: str,
    backbone: str | None,
    force: bool,
    dry_run: bool,
) -> None:
    with _editing(name, backbone) as (gallery, editor):
        tables.print_edit(gallery, editor.edit(change, note, force=force, dry_run=dry_run), dry_run)


def _labelled(files: list[Path], kind: Format | None, label: str | None) -> list[Row]:
    inputs = read_inputs(files, kind)
    if not label and (bare := next((each for each in inputs if not each.label), None)):
        raise HolueError(f"{bare.where} has no label; add a label column, or use --class")
    return [Row(each.text, label or each.label) for each in inputs]


def _policy_flags(context: typer.Context) -> dict[str, Any]:
    return given(**{name: context.params.get(name) for name in Policy.model_fields})


@app.command()
def create(
    context: typer.Context,
    name: Name,
    kind: Annotated[Kind, typer.Option(help="What its classes are.")] = "topic",
    starter: Annotated[
        bool,
        typer.Option(
            "--starter",
            help="Begin with classes for harassment, hate, threats, sexual content, self-harm and "
            "spam. Its fpir is then 0.02 at first, and its review-above 0.05.",
        ),
    ] = False,
    fpir: Fpir = None,
    unknown_share: UnknownShare = None,
    review_on: ReviewOnFlag = None,
    review_above: ReviewAbove = None,
    unknown_action: UnknownAction = None,
    pooling: PoolingFlag = None,
    head: HeadFlag = None,
    fuser: FuserFlag = None,
    backbone: BackboneFlag = None,
) -> None:
    """Make a gallery: an empty one, or a starter that works at once."""
    with session(load_settings(backbone=backbone)) as (settings, _, store):
        gallery = create_gallery(
            store, name, _policy_flags(context), lambda name: _editor(store.open(name), settings)
        )
        if starter:
            tables.print_gallery(describe(gallery))
            print(f"\nCreated {name}. Try it: `echo 'some text' | holue score - --gallery {name}`.")
        else:
            print(f"Created {name}. Next: `holue gallery background {name} FILE`, then `add`.")


@app.command()
def background(
    name: Name,
    files: Files,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the old background.")] = False,
    kind: FormatFlag = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Add ordinary traffic, which thresholds are set from. A raw dump will do."""
    rows = [Row(each.text, each.label) for each in read_inputs(files, kind)]
    note = f"background: {len(rows)} texts"
    _edit(
        name, lambda old: old.background(rows, replace_all=replace), note, backbone, force, dry_run
    )


@app.command()
def add(
    name: Name,
    files: Files,
    label: LabelFlag = None,
    action: ActionFlag = None,
    always_review: AlwaysReview = None,
    shadow: Shadow = None,
    kind: FormatFlag = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Add examples, to new classes or old ones."""
    rows = _labelled(files, kind, label)
    rules = given(action=action, always_review=always_review, shadow=shadow)
    note = f"add: {len(rows)} examples of {tables.listed({row.label or '' for row in rows})}"
    with _editing(name, backbone) as (gallery, editor):
        edit = editor.add(rows, rules, note, force=force, dry_run=dry_run)
        tables.print_edit(gallery, edit, dry_run)


@app.command()
def train(
    name: Name,
    files: Files,
    label: LabelFlag = None,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the old ones.")] = False,
    kind: FormatFlag = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Add labelled texts that train the projection, and are not enrolled."""
    rows = _labelled(files, kind, label)
    note = f"train: {len(rows)} texts"
    _edit(name, lambda old: old.train(rows, replace_all=replace), note, backbone, force, dry_run)


@app.command()
def correct(
    name: Name,
    files: Files,
    label: LabelFlag = None,
    kind: FormatFlag = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Pin texts, and their near-copies, to the right class. With no class or label: to none."""
    inputs = read_inputs(files, kind)
    with _editing(name, backbone) as (gallery, editor):
        rows = audit_file.corrections(gallery, inputs, label)
        note = f"correct: {len(rows)} texts"
        edit = editor.edit(lambda old: old.correct(rows), note, force=force, dry_run=dry_run)
        tables.print_edit(gallery, edit, dry_run)


@app.command()
def remove(
    name: Name,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="Texts to remove.")
    ] = None,
    labels: Classes = None,
    kind: FormatFlag = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Remove whole classes, or single examples, background texts and corrections."""
    if bool(files) == bool(labels):
        raise HolueError("give either --class or files of texts to remove")
    texts = [each.text for each in read_inputs(files or [], kind)]

    def change(old: Contents) -> Contents:
        return old.remove_classes(labels) if labels else old.remove_texts(texts)

    note = f"remove: {tables.listed(labels) if labels else f'{len(texts)} texts'}"
    _edit(name, change, note, backbone, force, dry_run)


@app.command("set")
def set_(
    context: typer.Context,
    name: Name,
    fpir: Fpir = None,
    unknown_share: UnknownShare = None,
    review_on: ReviewOnFlag = None,
    review_above: ReviewAbove = None,
    unknown_action: UnknownAction = None,
    pooling: PoolingFlag = None,
    head: HeadFlag = None,
    fuser: FuserFlag = None,
    labels: Classes = None,
    action: ActionFlag = None,
    always_review: AlwaysReview = None,
    shadow: Shadow = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Change a gallery's settings or, with --class, what a class leads to."""
    settings = _policy_flags(context)
    rules = given(action=action, always_review=always_review, shadow=shadow)
    if bool(rules) != bool(labels):
        raise HolueError("--class goes together with --action, --always-review or --shadow")
    if not settings and not rules:
        raise HolueError("nothing to set; see `holue gallery set --help`")

    def change(old: Contents) -> Contents:
        return old.set(**settings).set_classes(labels or [], **rules)

    note = " ".join(f"{key}={value}" for key, value in (settings | rules).items())
    note = f"set: {note} for {tables.listed(labels)}" if labels else f"set: {note}"
    _edit(name, change, note, backbone, force, dry_run)


@app.command()
def fit(name: Name, backbone: BackboneFlag = None, dry_run: DryRun = False) -> None:
    """Fit again, and make a snapshot for this backbone if it has none."""
    _edit(name, lambda old: old, "fit", backbone, True, dry_run)


@app.command()
def reencode(
    name: Name,
    backbone: BackboneFlag = None,
    retire: Annotated[
        bool, typer.Option("--retire", help="Then drop other backbones' snapshots and vectors.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Move a gallery to another backbone. Workers on the old one keep their snapshot."""
    with _editing(name, backbone) as (gallery, editor):
        edit = editor.edit(lambda old: old, "reencode", force=True, dry_run=dry_run)
        if retire and edit.published and edit.published.fingerprint:
            gallery.retire(edit.published.fingerprint)
        tables.print_edit(gallery, edit, dry_run)
    if backbone and not dry_run:
        print(f"Start new workers, and make further edits, with HOLUE_BACKBONE={backbone}.")


@app.command()
def rollback(
    name: Name,
    version: Annotated[
        int | None, typer.Argument(help="From `history`. By default the one before the latest.")
    ] = None,
    backbone: BackboneFlag = None,
    dry_run: DryRun = False,
) -> None:
    """Publish an earlier version again, under a new number."""
    with _editing(name, backbone) as (gallery, editor):
        version = gallery.manifest().version - 1 if version is None else version
        tables.print_edit(gallery, editor.rollback(version, dry_run=dry_run), dry_run)
