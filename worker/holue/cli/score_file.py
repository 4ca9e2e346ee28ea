"""Streams a file through the worker's own scoring."""

import hashlib
import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TextColumn

from holue.cli.inputs import input_name, open_input
from holue.messages import Item
from holue.scoring.scorer import Scorer
from holue.settings import Settings
from holue.text.files import Format, read_rows
from holue.text.json_values import Unreadable, read_item_fields
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import Store


def score_file(path: Path, kind: Format | None, settings: Settings, store: Store) -> int:
    """Returns the number of rows that could not be read. Each is named on standard error."""
    unreadable, done, now = 0, 0, datetime.now(UTC)
    broken: HolueError | None = None
    console = Console(stderr=True)
    progress = Progress(
        *Progress.get_default_columns(),
        TextColumn("{task.fields[done]:,} texts"),
        console=console,
        redirect_stdout=False,
        disable=not console.is_terminal or sys.stdout.isatty(),  # decisions would cut through it
    )
    with open_input(path) as stream:
        scorer = Scorer(settings, store)
        scorer.watcher.refresh()

        def items() -> Iterator[Item]:
            nonlocal unreadable, broken
            try:
                for number, row in enumerate(read_rows(stream, input_name(path), kind), 1):
                    content = json.dumps([number, row.fields.get("text"), row.fields.get("texts")])
                    digest = hashlib.sha256(content.encode()).hexdigest()[:32]
                    try:
                        if row.problem:
                            raise Unreadable(row.problem)
                        yield read_item_fields(row.fields, digest, str(number), now)
                    except Unreadable as error:
                        print(f"{row.where}: {error}", file=sys.stderr)
                        unreadable += 1
            except HolueError as error:
                broken = error  # raised once the rows before it have their decisions

        size = path.stat().st_size if path.is_file() else None
        with progress:
            task = progress.add_task("Scoring", total=size, done=0)
            for batch in scorer.batches(items()):
                lines = (f"{each.model_dump_json()}\n" for each in scorer.score(batch).decisions)
                sys.stdout.buffer.write("".join(lines).encode())
                sys.stdout.flush()
                done += len(batch)
                read = stream.tell() if size and not stream.closed else size
                progress.update(task, completed=read, done=done)
    if broken:
        raise broken
    return unreadable
