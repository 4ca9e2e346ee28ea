"""Reads rows from users' files: JSON Lines, CSV, TSV or one text a line, optionally gzipped."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import PurePath
from typing import IO, Any, Literal, NamedTuple

from holue.text.json_values import Unreadable, parse_object
from holue_gallery.errors import HolueError

Format = Literal["jsonl", "csv", "tsv", "text"]

SUFFIXES: dict[str, Format] = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "tsv",
}  # fmt: skip
SPREADSHEETS = {".xlsx", ".xls", ".ods", ".numbers", ".parquet"}
COLUMNS = {"text", "label", "id"}
SEPARATORS = "\t,;|"
BLANK = f'{SEPARATORS} "\r\n'  # all that an empty row can hold
JSON_STARTS = ('{"', '{ "')
TITLE_ROWS = 20  # that may stand above a header
MAX_LINE = 4_000_000  # characters, also of a table's row
MAX_BLANK = 1_100_000  # lines, more than a spreadsheet has; each filled line allows three more


class FileRow(NamedTuple):
    where: str  # the file and line
    fields: dict[str, Any]  # by lower-case name
    problem: str | None = None  # then there are no fields


def read_rows(stream: IO[bytes], name: str, kind: Format | None = None) -> Iterator[FileRow]:
    """Streams the rows that are not blank. `name` gives the format unless `kind` does."""
    path = PurePath(name.lower())
    if path.suffix == ".gz":
        stream, path = gzip.open(stream), path.with_suffix("")  # type: ignore[assignment]  # noqa: SIM115
    if path.suffix in SPREADSHEETS:
        raise HolueError(f"{name}: holue does not read {path.suffix} files; save it as CSV UTF-8")
    lines = _lines(stream, name)
    head = _head(lines)
    kind = kind or SUFFIXES.get(path.suffix) or _guess(head)
    numbered = ((f"{name}, line {n}", line) for n, line in enumerate(chain(head, lines), 1))
    filled = ((where, line) for where, line in numbered if line.strip())
    if kind == "jsonl":
        if "".join(head).lstrip().startswith(("[\n", "[\r", "[{", "[ ", "{\n", "{\r")):
            raise HolueError(f"{name} is one JSON document; holue reads one object on each line")
        return (_json_row(where, line) for where, line in filled)
    if kind == "text":
        return (FileRow(where, {"text": line.rstrip("\r\n")}) for where, line in filled)
    return _table(head, lines, name)


def _lines(stream: IO[bytes], name: str) -> Iterator[str]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
    blank = 0
    try:
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise HolueError(f"{name} has a line of over {MAX_LINE:,} characters")
            if line.count("\0") * 4 > len(line):
                raise HolueError(f"{name} is not UTF-8 text; save it as UTF-8")
            blank += -3 if line.strip(BLANK).strip() else 1 + len(line) // 100
            if blank > MAX_BLANK:
                raise HolueError(f"{name} has over {MAX_BLANK:,} blank lines")
            yield line
    except UnicodeDecodeError as error:
        raise HolueError(f"{name} is not UTF-8 text; save it as UTF-8") from error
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


def _guess(head: list[str]) -> Format:
    first = next((line.strip() for line in head if line.strip()), "")
    if first.startswith(JSON_STARTS):
        return "jsonl"
    found = _header(head)
    return "csv" if found and len(COLUMNS.intersection(found.names)) > 1 else "text"


def _json_row(where: str, line: str) -> FileRow:
    try:
        found = parse_object(line)
    except Unreadable as error:
        return FileRow(where, {}, str(error))
    return FileRow(where, {key.strip().casefold(): value for key, value in found.items()} | found)


class _Header(NamedTuple):
    line: int  # counted from 1
    separator: str
    names: list[str]


def _header(head: list[str]) -> _Header | None:
    for number, line in enumerate(head, 1):
        for separator in SEPARATORS:
            names = [cell.strip().strip('"').strip().casefold() for cell in line.split(separator)]
            if "text" in names:
                # One column has no separator, and a spreadsheet may leave its commas unquoted.
                return _Header(number, separator if len(names) > 1 else "\x1f", names)
    return None


def _table(head: list[str], rest: Iterator[str], name: str) -> Iterator[FileRow]:
    if not (header := _header(head)):
        raise HolueError(f"{name} has no header row with a column named text")
    names = header.names
    if twice := [column for column in COLUMNS if names.count(column) > 1]:
        raise HolueError(f"{name} has two columns named {twice[0]}")
    csv.field_size_limit(MAX_LINE)
    size, where, empty = 0, name, f"{header.separator} \r\n"

    def lines() -> Iterator[str]:
        nonlocal size, where
        for number, line in enumerate(chain(head[header.line :], rest), header.line + 1):
            if not size:  # a row begins
                if not line.strip(empty):
                    continue
                where = f"{name}, line {number}"
            if (size := size + len(line)) > MAX_LINE:
                raise HolueError(f"{where} has over {MAX_LINE:,} characters; is a quote left open?")
            yield line

    reader = csv.reader(lines(), delimiter=header.separator, strict=True, skipinitialspace=True)
    while True:
        size = 0
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise HolueError(
                f"{where}: a quote is not closed properly ({error}); put the text in quotes, and "
                "double those inside it"
            ) from error
        if cells is None:
            return
        if any(cell.strip() for cell in cells[len(names) :]):
            problem = f"more cells than the header has; quote texts that hold {header.separator!r}"
            yield FileRow(where, {}, problem)
        elif any(map(str.strip, cells)) and [cell.strip().casefold() for cell in cells] != names:
            yield FileRow(where, dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)))
