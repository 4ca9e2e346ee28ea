"""`holue tune`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from holue.cli import tables
from holue.cli.flags import JsonFlag, shared_flags
from holue.cli.session import session
from holue.settings import Settings
from holue_gallery.errors import HolueError

app = typer.Typer()


@app.command()
@shared_flags(settings="backbone device")
def tune(
    settings: Settings,
    names: Annotated[
        list[str], typer.Option("--gallery", help="Learn from its texts; can be repeated.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder, for the backbone.")],
    epochs: Annotated[int, typer.Option(min=1, max=20, help="Passes over the texts.")] = 3,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Of the split and the training.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Fine-tune the backbone on your galleries, and say whether it catches more."""
    folder = output.expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise HolueError(f"{output} exists, and workers may be using it; choose a new folder")
    with session(settings) as (_, _, store):
        galleries = [store.open(name) for name in dict.fromkeys(names)]
        folder.parent.mkdir(parents=True, exist_ok=True)
        from holue.admin.tuning import tune_backbone

        found, served = tune_backbone(galleries, folder, settings, epochs, seed), store.names()
    if as_json:
        print(
            json.dumps({"backbone": str(folder), "galleries": [each._asdict() for each in found]})
        )
        return
    tables.print_rows(
        [
            {
                "gallery": each.gallery,
                "texts trained on": f"{each.trained_on:,}",
                "examples held out": f"{each.held_out:,}",
                "their recall": f"{each.before:.2f} -> {each.after:.2f}",
                "verdict": "helped" if each.helped else "did not clearly help",
            }
            for each in found
        ]
    )
    if not any(each.helped for each in found):
        print(f"\nTuning did not help measurably, so keep your backbone and delete {folder}.")
        return
    print("\nTo go live, move every gallery that your workers serve, and then restart them:")
    print(f"  export HOLUE_BACKBONE={shlex.quote(str(folder))}")
    print(*(f"  holue gallery reencode {name}" for name in served), sep="\n")
