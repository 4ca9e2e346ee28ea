"""The `holue` command. Torch is imported only by the commands that need it."""

import atexit
import gc
import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from pydantic import ValidationError
from redis import RedisError

from holue.cli import (
    checking,
    console,
    erasing,
    evaluating,
    folders,
    gallery,
    inspecting,
    migrating,
    moving,
    rules,
    serving,
    tuning,
    waves,
    webhooks,
)
from holue_gallery.errors import HolueError, invalid

app = typer.Typer(
    help="A streaming moderation worker that knows when it is likely to be wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(serving.app)
app.add_typer(waves.app)
app.add_typer(console.app)
app.add_typer(erasing.app)
app.add_typer(evaluating.app)
app.add_typer(tuning.app)
app.add_typer(checking.app)
app.add_typer(migrating.app)
gallery.app.add_typer(inspecting.app)
gallery.app.add_typer(moving.app)
gallery.app.add_typer(folders.app)
app.add_typer(gallery.app, name="gallery")
app.add_typer(rules.app, name="rules")
app.add_typer(webhooks.app, name="webhook")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("holue"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _choose_last_collection() -> None:
    """Triton, which transformers imports too, prints pages about any object left uncollected."""
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


def main() -> None:
    # Idle threads of OpenMP and of numpy otherwise spin on the cores that the backbone needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting while torch is imported, and again at exit, would take a second of each command.
    gc.set_threshold(20_000)
    atexit.register(_choose_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for class names, in any locale
    try:
        app()
    except ValidationError as error:
        sys.exit(f"error: {invalid(error.errors())}")
    except RedisError as error:
        sys.exit(f"error: Redis: {error}")
    except (HolueError, OSError) as error:
        sys.exit(f"error: {error}")
