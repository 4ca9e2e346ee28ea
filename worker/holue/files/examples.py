"""Reads the texts that are given to a gallery. One bad row refuses them all."""

from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from holue.files.rows import Format, read_rows
from holue.text.fields import Fields
from holue.text.json_values import Unreadable
from holue.text.limits import MAX_CHARACTERS
from holue.text.normalise import normalise
from holue_gallery.contents import MAX_TEXTS, Row
from holue_gallery.errors import HolueError
from holue_gallery.policy import MAX_CLASS_NAME

MAX_TOTAL = 200_000_000  # characters in one file, once it is unpacked


class Input(NamedTuple):
    where: str
    text: str
    label: str | None
    id: str | None


def tidy(text: str) -> str:
    """The encoder reads no further, and one character more keeps it "too long"."""
    return text.replace("\r\n", "\n").strip()[: MAX_CHARACTERS + 1]


def class_name(label: str) -> str:
    return " ".join(label.split())


def overridden(inputs: Iterable[Input], label: str | None) -> str | None:
    """What to tell a user who has named one class for rows that have other labels."""
    count = sum(each.label not in (None, label) for each in inputs) if label else 0
    return f"{count:,} of the rows have another label, but all go to {label}" if count else None


def readable(rows: Iterable[tuple[str, str | None]]) -> list[Row]:
    """Texts that came from a program, as `read_examples` would give them."""
    tidied = (Row(tidy(text), label or None) for text, label in rows)
    found = [row for row in tidied if normalise(row.text)]
    if not found:
        raise HolueError("there is no text to read")
    return found


def read_examples(
    stream: IO[bytes], name: str, kind: Format | None, fields: Fields
) -> Iterator[Input]:
    """Rows with nothing to read are left out."""
    size = 0
    for number, (where, found, problem) in enumerate(read_rows(stream, name, kind, fields), 1):
        label, id_ = found.get("label"), found.get("id")
        try:
            text, _ = fields.suited_to(found).text_in(found)
        except Unreadable as error:
            raise HolueError(f"{where}: {error}") from error
        if text is None and fields.skip_textless and not problem:
            continue
        if text is None:
            missing = f"`{'` or `'.join(fields.texts)}` is missing or is not a string"
            raise HolueError(f"{where}: {problem or missing}")
        if type(label) not in (str, int, type(None)) or len(str(label)) > MAX_CLASS_NAME:
            raise HolueError(f"{where}: a label is text of up to {MAX_CLASS_NAME} characters")
        size += len(text)
        if number > MAX_TEXTS or size > MAX_TOTAL:
            raise HolueError(
                f"{name} has over {MAX_TEXTS:,} texts or {MAX_TOTAL:,} characters; use a sample"
            )
        text = tidy(text)
        if normalise(text):
            label = class_name(str(label)) if label is not None else ""
            yield Input(where, text, label or None, id_ and str(id_).strip())
