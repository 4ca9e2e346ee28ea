"""Streams a file through the worker's own scoring."""

import sys
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TextColumn

from holue.accounts.store import InMemory
from holue.admin.embedder import TextEmbedder
from holue.admin.migrating import migrate
from holue.cli.inputs import FileItems, input_name, open_input
from holue.files.rows import Format
from holue.pipeline.scorer import Scorer
from holue.pipeline.tracking import Tracker
from holue.pipeline.writing import as_json
from holue.settings import Settings
from holue_gallery.storage.store import Store


def score_file(path: Path, kind: Format | None, settings: Settings, store: Store) -> None:
    console, done = Console(stderr=True), 0
    progress = Progress(
        *Progress.get_default_columns(),
        TextColumn("{task.fields[done]:,} texts"),
        console=console,
        redirect_stdout=False,
        disable=not console.is_terminal or sys.stdout.isatty(),  # decisions would cut through it
    )
    with open_input(path) as stream:
        scorer = Scorer(settings, store)
        migrate(store, TextEmbedder(settings, scorer.encoder), settings.galleries)
        scorer.watcher.refresh()
        items = FileItems(stream, input_name(path), kind, settings.fields)
        accounts = InMemory(settings.max_accounts)
        follow = Tracker(settings, scorer, accounts) if settings.track_authors else None
        size = path.stat().st_size if path.is_file() else None
        with progress:
            task = progress.add_task("Scoring", total=size, done=0)
            for decisions in scorer.adapting(items, follow):
                sys.stdout.buffer.write(b"\n".join(as_json(decisions)) + b"\n")
                sys.stdout.flush()
                if follow:
                    follow.published(decisions)
                done += len(decisions)
                read = stream.tell() if size and not stream.closed else size
                progress.update(task, completed=read, done=done)
    items.finish()
