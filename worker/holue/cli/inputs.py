"""Reads the files that gallery commands take. One bad row refuses the whole command."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, NamedTuple

from holue.encoder.windows import MAX_CHARACTERS
from holue.text.files import Format, read_rows
from holue.text.normalise import normalise
from holue_gallery.contents import MAX_TEXTS
from holue_gallery.errors import HolueError
from holue_gallery.policy import MAX_CLASS_NAME


class Input(NamedTuple):
    where: str
    text: str
    label: str | None
    id: str | None


def open_input(path: Path) -> AbstractContextManager[IO[bytes]]:
    try:
        return nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise HolueError(f"cannot read {path}: {error.strerror}") from error


def input_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_inputs(paths: Sequence[Path], kind: Format | None) -> list[Input]:
    """Rows with nothing to read are left out."""
    found: list[Input] = []
    for path in paths:
        before = len(found)
        for row in _read(path, kind):
            found.append(row)
            if len(found) > MAX_TEXTS:
                raise HolueError(f"a gallery holds at most {MAX_TEXTS:,} texts; use a sample")
        if len(found) == before:
            raise HolueError(f"{input_name(path)} holds no texts")
    return found


def _read(path: Path, kind: Format | None) -> Iterator[Input]:
    with open_input(path) as stream:
        for where, fields, problem in read_rows(stream, input_name(path), kind):
            text, label, id_ = (fields.get(name) for name in ("text", "label", "id"))
            if problem or not isinstance(text, str):
                raise HolueError(f"{where}: {problem or '`text` is missing or is not a string'}")
            if type(label) not in (str, int, type(None)) or len(str(label)) > MAX_CLASS_NAME:
                raise HolueError(f"{where}: a label is text of up to {MAX_CLASS_NAME} characters")
            # The encoder reads no further, and one character more keeps it "too long".
            text = text.replace("\r\n", "\n").strip()[: MAX_CHARACTERS + 1]
            if normalise(text):
                name = " ".join(str(label).split()) if label is not None else ""
                yield Input(where, text, name or None, id_ and str(id_).strip())
