"""The commands that change a gallery."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holue.cli import audit_file, tables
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
from holue_gallery.contents import Contents, Row
from holue_gallery.errors import HolueError
from holue_gallery.policy import Action, Kind, Policy, ReviewOn
from holue_gallery.store import Gallery

if TYPE_CHECKING:
    from holue_gallery.editor import Editor

app = typer.Typer(help="Make and edit galleries.", no_args_is_help=True)

Force = Annotated[bool, typer.Option("--force", help="Publish even if it harms another class.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the effect and change nothing.")]
Classes = Annotated[list[str] | None, typer.Option("--class", help="A class; can be repeated.")]
ActionFlag = Annotated[Action | None, typer.Option(help="What a match leads to (at first: flag).")]
AlwaysReview = Annotated[bool | None, typer.Option(help="Send every match to review.")]
Shadow = Annotated[bool | None, typer.Option(help="Report matches, and act on none.")]
Fpir = Annotated[
    float | None, typer.Option(help="The share of ordinary texts that may match (at first: 0.01).")
]
UnknownShare = Annotated[
    float | None, typer.Option(help="The share of traffic that is in no class (at first: 0.95).")
]
ReviewOnFlag = Annotated[
    ReviewOn | None, typer.Option(help="What counts as an error when wrong (at first: action).")
]
ReviewAbove = Annotated[
    float | None, typer.Option(help="The p_error from which items go to review (at first: 0.3).")
]
UnknownAction = Annotated[
    Action | None, typer.Option(help="For texts that match no class (at first: allow).")
]


@contextmanager
def _editing(name: str, backbone: str | None) -> Iterator[tuple[Gallery, "Editor"]]:
    with session(load_settings(backbone=backbone)) as (settings, _, store):
        gallery = store.open(name)
        from holue.embedder import TextEmbedder
        from holue_gallery.editor import Editor

        yield gallery, Editor(gallery, TextEmbedder(settings))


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


@app.command()
def create(
    name: Name,
    kind: Annotated[Kind, typer.Option(help="What its classes are.")] = "topic",
    fpir: Fpir = None,
    unknown_share: UnknownShare = None,
    review_on: ReviewOnFlag = None,
    review_above: ReviewAbove = None,
    unknown_action: UnknownAction = None,
) -> None:
    """Make an empty gallery."""
    settings = given(
        fpir=fpir,
        unknown_share=unknown_share,
        review_on=review_on,
        review_above=review_above,
        unknown_action=unknown_action,
    )
    policy = Policy(kind=kind, **settings)
    with session() as (_, _, store):
        store.create(name, policy)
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
    label: Annotated[
        str | None, typer.Option("--class", help="The class of every text, over any label column.")
    ] = None,
    action: ActionFlag = None,
    always_review: AlwaysReview = None,
    shadow: Shadow = None,
    kind: FormatFlag = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Add examples, to new classes or old ones."""
    rows = []
    for each in read_inputs(files, kind):
        if not (label or each.label):
            raise HolueError(f"{each.where} has no label; add a label column, or use --class")
        rows.append(Row(each.text, label or each.label))
    rules = given(action=action, always_review=always_review, shadow=shadow)
    note = f"add: {len(rows)} examples of {tables.listed({row.label or '' for row in rows})}"
    _edit(name, lambda old: old.add(rows, **rules), note, backbone, force, dry_run)


@app.command()
def correct(
    name: Name,
    files: Files,
    label: Annotated[
        str | None, typer.Option("--class", help="The class of every text, over any label column.")
    ] = None,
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
    name: Name,
    fpir: Fpir = None,
    unknown_share: UnknownShare = None,
    review_on: ReviewOnFlag = None,
    review_above: ReviewAbove = None,
    unknown_action: UnknownAction = None,
    labels: Classes = None,
    action: ActionFlag = None,
    always_review: AlwaysReview = None,
    shadow: Shadow = None,
    backbone: BackboneFlag = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Change a gallery's settings or, with --class, what a class leads to."""
    settings = given(
        fpir=fpir,
        unknown_share=unknown_share,
        review_on=review_on,
        review_above=review_above,
        unknown_action=unknown_action,
    )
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


@app.command()
def delete(
    name: Name, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Delete a gallery with its texts and history, for good."""
    with session() as (_, _, store):
        gallery = store.open(name)
        if yes or typer.confirm(f"Delete {name} and its history?", abort=True):
            gallery.delete()
    print(f"Deleted {name}. Running workers keep its last snapshot until they restart.")
