"""The command that lists waves."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holue.cli.flags import FormatFlag, JsonFlag, shared_flags
from holue.cli.inputs import FileItems, input_name, open_input
from holue.cli.session import session
from holue.settings import Settings

if TYPE_CHECKING:
    from holue.waves.listing import Wave

app = typer.Typer()
SHOWN = 3  # examples of each
NO_AUTHORS = "These posts have no `{}`, so each counts as an account; author_field names another."
CLASSES = "Also list the surges and drifts of posts that match a class."


@app.command()
@shared_flags(settings="topic_prefix galleries text_field device backbone")
def waves(
    settings: Settings,
    file: Annotated[
        Path | None, typer.Argument(help="Items in their order, in place of live traffic.")
    ] = None,
    kind: FormatFlag = None,
    classes: Annotated[bool, typer.Option("--classes", help=CLASSES)] = False,
    as_json: JsonFlag = False,
) -> None:
    """List groups of posts that match no class and are suddenly common, largest first."""
    from holue.waves.store import WaveStore

    with session(settings) as (_, redis, store):
        if not file:
            live = WaveStore(redis, settings)
            if not live.observed():
                print("No post has been observed; run workers with --track-waves.", file=sys.stderr)
            return _show(
                [each for each in live.listing() if each.state == "open"], classes, as_json
            )

        from holue.admin.embedder import TextEmbedder
        from holue.admin.migrating import migrate
        from holue.evaluation.waves import find_waves
        from holue.pipeline.scorer import Scorer

        with open_input(file) as stream:
            items = FileItems(stream, input_name(file), kind, settings.fields)
            stored = map(store.open, store.names())
            served = settings.galleries or any(g.policy(g.manifest()).live for g in stored)
            scorer = Scorer(settings, store)
            migrate(store, TextEmbedder(settings, scorer.encoder), settings.galleries)
            found = find_waves(items, scorer, bool(served))
        _show(found, classes, as_json)
        if found and not any(each.accounts for each in found):
            print(NO_AUTHORS.format(settings.author_field), file=sys.stderr)
        return items.finish()


def _show(found: list["Wave"], classes: bool, as_json: bool) -> None:
    listed = [each for each in found if classes or not each.label]
    if as_json:
        print(json.dumps([each.model_dump(mode="json") for each in listed]))
        return
    for wave in listed:
        of = f", a {wave.kind} of {wave.label}" if wave.label else ""
        shared = f", with {', '.join(map(_one_line, wave.shared))}" if wave.shared else ""
        print(f"{wave.size:,} posts from {wave.authors:,} accounts{of}{shared}")
        print(*(f"    {_one_line(text)}" for text in wave.examples[:SHOWN]), "", sep="\n")
    if not listed:
        print("There is no wave.")
    if others := len(found) - len(listed):
        print(f"Surges and drifts of classes, which --classes lists: {others:,}.")


def _one_line(text: str) -> str:
    """A post must not send its control characters to the terminal."""
    shown = "".join(char if char.isprintable() else " " for char in text[:150])
    return shown + "..." * (len(text) > 150)
