"""Reads the files that commands take."""

import hashlib
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from holue.cli.session import load_settings
from holue.files.examples import Input, read_examples
from holue.files.rows import Format, read_rows
from holue.files.tables import FileRow
from holue.messages import Item
from holue.text.fields import Fields
from holue.text.json_values import Unreadable
from holue_gallery.errors import HolueError


def open_input(path: Path) -> AbstractContextManager[IO[bytes]]:
    try:
        return nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise HolueError(f"cannot read {path}: {error.strerror}") from error


def input_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_inputs(paths: Sequence[Path], kind: Format | None) -> list[Input]:
    """For a gallery. Rows with nothing to read are left out, and one bad row refuses them all."""
    found, fields = list[Input](), load_settings().fields
    for path in paths:
        before = len(found)
        with open_input(path) as stream:
            found += read_examples(stream, input_name(path), kind, fields)
        if len(found) == before:
            raise HolueError(f"{input_name(path)} holds no texts")
    return found


class FileItems:
    """A file's items. A bad row is named on standard error, and spares the others."""

    def __init__(self, stream: IO[bytes], name: str, kind: Format | None, fields: Fields) -> None:
        self._rows, self._fields = lambda: read_rows(stream, name, kind, fields), fields
        self._unreadable = self._textless = 0
        self._broken: HolueError | None = None

    def __iter__(self) -> Iterator[Item]:
        now = datetime.now(UTC)
        try:
            for number, row in enumerate(self._rows(), 1):
                try:
                    if item := self._item(row, number, now):
                        yield item
                    self._textless += not item
                except Unreadable as error:
                    print(f"{row.where}: {error}", file=sys.stderr)
                    self._unreadable += 1
        except HolueError as error:
            self._broken = error

    def finish(self) -> None:
        """Raises what went wrong, once the rows before it have had their answers."""
        if self._textless:
            print(f"Rows with no text were skipped: {self._textless:,}.", file=sys.stderr)
        if self._broken:
            raise self._broken
        if self._unreadable:
            raise HolueError(f"{self._unreadable} rows could not be read, and have no decision")

    def _item(self, row: FileRow, number: int, now: datetime) -> Item | None:
        if row.problem:
            raise Unreadable(row.problem)
        fields = self._fields.suited_to(row.fields)
        content = json.dumps([number, fields.text_in(row.fields)[0], row.fields.get("texts")])
        digest = hashlib.sha256(content.encode()).hexdigest()[:32]
        return fields.read(row.fields, digest, str(number), now)
