"""Reads rows from users' files, in whichever of the formats they are."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Literal

from holue.extras import require_extra
from holue.files import tables
from holue.files.parquet import read_parquet
from holue.files.tables import MAX_BLANK, MAX_LINE, SEPARATORS, TITLE_ROWS, FileRow
from holue.files.workbooks import read_xlsx
from holue.text.fields import Fields
from holue.text.json_values import Unreadable, parse_object
from holue_gallery.errors import HolueError

Format = Literal["jsonl", "csv", "tsv", "text", "xlsx", "parquet"]

SUFFIXES: dict[str, Format] = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "tsv",
    ".xlsx": "xlsx", ".parquet": "parquet",
}  # fmt: skip
SPREADSHEETS = {".xls", ".ods", ".numbers"}
BLANK = f'{SEPARATORS} "\r\n'  # all that an empty row can hold
JSON_STARTS = ('{"', '{ "')
NOT_TEXT = (
    "{} is not UTF-8 text; save it as UTF-8, or end its name in .xlsx or .parquet if it is one of "
    "those; `--format` can say so too"
)
OWN_FORM = Fields()


def read_rows(
    stream: IO[bytes], name: str, kind: Format | None = None, fields: Fields = OWN_FORM
) -> Iterator[FileRow]:
    """Streams the rows that are not blank. `name` gives the format unless `kind` does."""
    path = PurePath(name.lower())
    if path.suffix == ".gz":
        stream, path = gzip.open(stream), path.with_suffix("")  # type: ignore[assignment]  # noqa: SIM115
    if path.suffix in SPREADSHEETS:
        raise HolueError(
            f"{name}: holue does not read {path.suffix} files; save it as .xlsx or CSV"
        )
    kind = kind or SUFFIXES.get(path.suffix)
    if kind in ("xlsx", "parquet"):
        require_extra("spreadsheets", f"reading {name}")
        return (read_xlsx if kind == "xlsx" else read_parquet)(stream, name, fields)
    lines = _lines(stream, name)
    head = _head(lines)
    kind = kind or _guess(head, name, fields)
    numbered = ((f"{name}, line {n}", line) for n, line in enumerate(chain(head, lines), 1))
    filled = ((where, line) for where, line in numbered if line.strip())
    if kind == "jsonl":
        if "".join(head).lstrip().startswith(("[\n", "[\r", "[{", "[ ", "{\n", "{\r")):
            raise HolueError(f"{name} is one JSON document; holue reads one object on each line")
        return (_json_row(where, line, fields) for where, line in filled)
    if kind == "text":
        return (FileRow(where, {"text": line.rstrip("\r\n")}) for where, line in filled)
    return tables.read_delimited(head, lines, name, fields)


def _lines(stream: IO[bytes], name: str) -> Iterator[str]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
    blank = 0
    try:
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise HolueError(f"{name} has a line of over {MAX_LINE:,} characters")
            if line.count("\0") * 4 > len(line):
                raise HolueError(NOT_TEXT.format(name))
            blank += -3 if line.strip(BLANK).strip() else 1 + len(line) // 100
            if blank > MAX_BLANK:
                raise HolueError(f"{name} has over {MAX_BLANK:,} blank lines")
            yield line
    except UnicodeDecodeError as error:
        raise HolueError(NOT_TEXT.format(name)) from error
    except (OSError, EOFError, zlib.error) as error:
        raise HolueError(f"cannot read {name}: {error}") from error


def _head(lines: Iterator[str]) -> list[str]:
    """Enough to tell the format. JSON shows at once, so a pipe of it is not kept waiting."""
    head = []
    for line in islice(lines, TITLE_ROWS + 1):
        head.append(line)
        if line.startswith(JSON_STARTS):
            break
    return head


def _guess(head: list[str], name: str, fields: Fields) -> Format:
    first = next((line.strip() for line in head if line.strip()), "")
    if first.startswith((*JSON_STARTS, '[{"')) or first in ("[", "{"):
        return "jsonl"
    found, is_txt = (
        tables.find_header(head, fields, name),
        ".txt" in PurePath(name.lower()).suffixes,
    )
    if found and found.header.known > 1:
        return "csv"
    if is_txt:
        return "text"
    if found and head[found.line - 1].strip() == first and ", " not in first:
        return "csv"
    if not tables.looks_like_a_table(head):
        return "text"
    if found:
        return "csv"
    raise HolueError(
        f"{name} looks like a table, but has no header row with a column named "
        f"{' or '.join(fields.texts)}. If it is one text on each line, end its name in .txt; "
        "or give `--format text`, or name its column with `text_field`"
    )


def _json_row(where: str, line: str, fields: Fields) -> FileRow:
    try:
        return FileRow(where, tables.by_any_case(parse_object(line), fields))
    except Unreadable as error:
        return FileRow(where, {}, str(error))
