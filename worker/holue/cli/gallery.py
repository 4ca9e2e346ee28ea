"""The commands that change a gallery."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from holue.admin.edits import GalleryEdits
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
    load_embedder,
    load_settings,
    session,
)
from holue.text.files import Format
from holue_gallery.contents import Row
from holue_gallery.editing.describing import describe
from holue_gallery.errors import HolueError
from holue_gallery.policy import Kind, Policy

if TYPE_CHECKING:
    from holue_gallery.editing.editor import Edit

app = typer.Typer(help="Make and edit galleries.", no_args_is_help=True)


def _edit(
    name: str,
    backbone: str | None,
    force: bool,
    dry_run: bool,
    how: Callable[[GalleryEdits], "Edit"],
) -> None:
    with session(load_settings(backbone=backbone)) as (settings, _, store):
        edits = GalleryEdits(store, partial(load_embedder, settings), name, force, dry_run)
        tables.print_edit(edits.gallery, how(edits), dry_run)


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
        edits = GalleryEdits(store, partial(load_embedder, settings), name)
        gallery = edits.create(_policy_flags(context))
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
    _edit(name, backbone, force, dry_run, lambda edits: edits.background(rows, replace))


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
    of_classes = given(action=action, always_review=always_review, shadow=shadow)
    _edit(name, backbone, force, dry_run, lambda edits: edits.add(rows, **of_classes))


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
    _edit(name, backbone, force, dry_run, lambda edits: edits.train(rows, replace))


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
    rows = partial(audit_file.corrections, inputs=read_inputs(files, kind), label=label)
    _edit(name, backbone, force, dry_run, lambda edits: edits.correct(rows(edits.gallery)))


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
    _edit(name, backbone, force, dry_run, lambda edits: edits.remove(labels or [], texts))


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
    of_classes = given(action=action, always_review=always_review, shadow=shadow)
    if bool(of_classes) != bool(labels):
        raise HolueError("--class goes together with --action, --always-review or --shadow")
    if not settings and not of_classes:
        raise HolueError("nothing to set; see `holue gallery set --help`")
    _edit(name, backbone, force, dry_run, lambda e: e.set(settings, labels or [], **of_classes))


@app.command()
def fit(name: Name, backbone: BackboneFlag = None, dry_run: DryRun = False) -> None:
    """Fit again, and make a snapshot for this backbone if it has none."""
    _edit(name, backbone, True, dry_run, GalleryEdits.fit)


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
    _edit(name, backbone, True, dry_run, lambda edits: edits.reencode(retire))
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
    _edit(name, backbone, True, dry_run, lambda edits: edits.rollback(version))
