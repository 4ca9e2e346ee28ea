"""Reads the files that gallery commands take. One bad row refuses the whole command."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from holue.text.examples import Input, read_examples
from holue.text.files import Format
from holue_gallery.errors import HolueError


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
        with open_input(path) as stream:
            found += read_examples(stream, input_name(path), kind)
        if len(found) == before:
            raise HolueError(f"{input_name(path)} holds no texts")
    return found
