"""The commands that change a gallery."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holue.admin.edits import GalleryEdits
from holue.cli import audit_file, tables
from holue.cli.flags import Files, FormatFlag, Given, Name, shared_flags
from holue.cli.inputs import read_inputs
from holue.cli.session import load_embedder, load_settings, session
from holue.files.examples import overridden
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.describing import describe
from holue_gallery.errors import HolueError

if TYPE_CHECKING:
    from holue_gallery.editing.editor import Edit

app = typer.Typer(help="Make and edit galleries.", no_args_is_help=True)

FITTING = "backbone dry_run"
EDITING = "backbone force dry_run"
POLICY = "fpir unknown_share review_on review_above unknown_action pooling head fuser"
OF_CLASSES = "action always_review shadow policy_text legal_ground"
STARTER = (
    "Begin with classes for harassment, hate, threats, sexual content, self-harm, spam, illicit "
    "sales and profanity. Its fpir is then 0.02 at first, and its review-above 0.05."
)
Classes = Annotated[list[str] | None, typer.Option("--class", help="A class; can be repeated.")]
Label = Annotated[
    str | None, typer.Option("--class", help="The class of every text, over any label column.")
]
Replace = Annotated[bool, typer.Option("--replace", help="Drop those that were added before.")]


def _edit(name: str, how: Given, make: Callable[[GalleryEdits], "Edit"]) -> None:
    with session(load_settings(backbone=how.pop("backbone", None))) as (settings, _, store):
        edits = GalleryEdits(store, partial(load_embedder, settings), name, **how)
        tables.print_edit(edits.gallery, make(edits), edits.dry_run)


def _labelled(files: Files, kind: FormatFlag, label: Label) -> list[Row]:
    inputs = read_inputs(files, kind)
    if not label and (bare := next((each for each in inputs if not each.label), None)):
        raise HolueError(f"{bare.where} has no label; add a label column, or use --class")
    if warning := overridden(inputs, label):
        print(f"Warning: {warning}.")
    return [Row(each.text, label or each.label) for each in inputs]


@app.command()
@shared_flags(policy=f"kind {POLICY}", settings="backbone")
def create(
    name: Name,
    policy: Given,
    settings: Settings,
    starter: Annotated[bool, typer.Option("--starter", help=STARTER)] = False,
) -> None:
    """Make a gallery: an empty one, or a starter that works at once."""
    with session(settings) as (_, _, store):
        edits = GalleryEdits(store, partial(load_embedder, settings), name)
        gallery = edits.create(policy | {"starter": starter})
        if starter:
            tables.print_gallery(describe(gallery))
            print(f"\nCreated {name}. Try it: `echo 'some text' | holue score - --gallery {name}`.")
        else:
            print(f"Created {name}. Next: `holue gallery background {name} FILE`, then `add`.")


@app.command()
@shared_flags(how=EDITING)
def background(
    name: Name, files: Files, how: Given, replace: Replace = False, kind: FormatFlag = None
) -> None:
    """Add ordinary traffic, which thresholds are set from. A raw dump will do."""
    rows = [Row(each.text, each.label) for each in read_inputs(files, kind)]
    _edit(name, how, lambda edits: edits.background(rows, replace))


@app.command()
@shared_flags(of_classes=OF_CLASSES, how=EDITING)
def add(
    name: Name,
    files: Files,
    of_classes: Given,
    how: Given,
    label: Label = None,
    kind: FormatFlag = None,
) -> None:
    """Add examples, to new classes or old ones."""
    rows = _labelled(files, kind, label)
    _edit(name, how, lambda edits: edits.add(rows, **of_classes))


@app.command("add-account")
@shared_flags(of_classes=OF_CLASSES, how=EDITING, settings="topic_prefix")
def add_account(
    name: Name,
    author: Annotated[str, typer.Argument(help="The account, as items name it.")],
    of_classes: Given,
    how: Given,
    settings: Settings,
    label: Annotated[str | None, typer.Option("--class", help="Default: its own name.")] = None,
) -> None:
    """Enroll an account from its recent posts, which workers keep with --track-authors."""
    from holue.accounts.store import AccountStore
    from holue.admin.enrolling import account_rows

    def make(edits: GalleryEdits) -> "Edit":
        rows = account_rows(AccountStore(edits.store.redis, settings), edits, author, label)
        return edits.add(rows, **of_classes)

    _edit(name, how, make)


@app.command()
@shared_flags(how=EDITING)
def train(
    name: Name,
    files: Files,
    how: Given,
    label: Label = None,
    replace: Replace = False,
    kind: FormatFlag = None,
) -> None:
    """Add labelled texts that train the projection, and are not enrolled."""
    rows = _labelled(files, kind, label)
    _edit(name, how, lambda edits: edits.train(rows, replace))


@app.command()
@shared_flags(how=EDITING)
def correct(
    name: Name, files: Files, how: Given, label: Label = None, kind: FormatFlag = None
) -> None:
    """Pin texts, and their near-copies, to the right class. With no class or label: to none."""
    rows = partial(audit_file.corrections, inputs=read_inputs(files, kind), label=label)
    _edit(name, how, lambda edits: edits.correct(rows(edits.gallery)))


@app.command()
@shared_flags(how=EDITING)
def remove(
    name: Name,
    how: Given,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="Texts to remove.")
    ] = None,
    labels: Classes = None,
    kind: FormatFlag = None,
) -> None:
    """Remove whole classes, or single examples, background texts and corrections."""
    if bool(files) == bool(labels):
        raise HolueError("give either --class or files of texts to remove")
    texts = [each.text for each in read_inputs(files or [], kind)]
    _edit(name, how, lambda edits: edits.remove(labels or [], texts))


@app.command("set")
@shared_flags(policy=POLICY, of_classes=OF_CLASSES, how=EDITING)
def set_(name: Name, policy: Given, of_classes: Given, how: Given, labels: Classes = None) -> None:
    """Change a gallery's settings or, with --class, what a class leads to."""
    if bool(of_classes) != bool(labels):
        raise HolueError("--class goes together with a class's setting, such as --action")
    if not policy and not of_classes:
        raise HolueError("nothing to set; see `holue gallery set --help`")
    _edit(name, how, lambda edits: edits.set(policy, labels or [], **of_classes))


@app.command()
@shared_flags(how=FITTING)
def fit(name: Name, how: Given) -> None:
    """Fit again, and make a snapshot for this backbone if it has none."""
    _edit(name, how, GalleryEdits.fit)


@app.command()
@shared_flags(how=FITTING)
def reencode(
    name: Name,
    how: Given,
    retire: Annotated[
        bool, typer.Option("--retire", help="Then drop other backbones' snapshots and vectors.")
    ] = False,
) -> None:
    """Move a gallery to another backbone. Workers on the old one keep their snapshot."""
    _edit(name, dict(how), lambda edits: edits.reencode(retire))
    if "backbone" in how and "dry_run" not in how:
        print(f"Start new workers, and make further edits, with HOLUE_BACKBONE={how['backbone']}.")


@app.command()
@shared_flags(how=EDITING)
def undo(
    name: Name,
    how: Given,
    version: Annotated[
        int | None,
        typer.Argument(help="From `history`. By default the latest edit that is not yet undone."),
    ] = None,
) -> None:
    """Take back one edit, and keep verdicts and later edits."""
    _edit(name, how, lambda edits: edits.undo(version))


@app.command()
@shared_flags(how=FITTING)
def rollback(
    name: Name,
    how: Given,
    version: Annotated[
        int | None,
        typer.Argument(help="From `history`. By default the one before the latest edit."),
    ] = None,
) -> None:
    """Take back every edit since a version, and keep verdicts."""
    _edit(name, how, lambda edits: edits.rollback(version))
