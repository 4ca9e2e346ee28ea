"""Finds a table's header, and turns its rows into fields. CSV and TSV are parsed here."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, product
from typing import Any, NamedTuple

from holue.text.fields import Fields
from holue_gallery.errors import HolueError

SEPARATORS = "\t,;|"
TITLE_ROWS = 20  # that may stand above a header
MAX_LINE = 4_000_000  # characters, also of a table's row
MAX_COLUMNS = 16_384  # as in Excel
GLANCE = 100_000  # characters of a line, that show whether it is a row of a table
MAX_BLANK = 1_100_000  # lines, more than a spreadsheet has; each filled line allows three more
USUAL_COLUMNS = {
    "id", "label", "author", "user", "username", "name", "date", "time", "timestamp", "channel",
    "title", "subject", "body", "content", "comment", "message", "post",
}  # fmt: skip
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b(?!,))")
_COLUMN_NAME = re.compile(r"(?:[^\W\d][\w#/.-]{0,30}(?: [\w#/()-]{1,20}){0,2})?")


class FileRow(NamedTuple):
    where: str  # the file and line
    fields: dict[str, Any]  # by lower-case name, and by the names that the settings give
    problem: str | None = None  # then there are no fields


class Header:
    def __init__(self, cells: Sequence[str], fields: Fields, file: str) -> None:
        self.spelled = [cell.strip().strip('"').strip() for cell in cells]
        self.names = [name.casefold() for name in self.spelled]
        self._fields, self._file = fields.or_own(self._has), file
        self.has_text = any(map(self._has, self._fields.texts))
        self._used = {name.casefold() for name in _with_roots(self._fields.names)} | {"texts"}

    @property
    def known(self) -> int:
        return len({*self._used, "label"}.intersection(self.names))

    def check(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise HolueError(f"{self._file} has over {MAX_COLUMNS:,} columns")
        needed = map(str.casefold, _with_roots([*self._fields.texts, self._fields.id, "label"]))
        twice = sorted(name for name in needed if self.names.count(name) > 1)
        if twice:
            raise HolueError(f"{self._file} has two columns named {twice[0]}")

    def row(self, where: str, cells: Sequence[Any]) -> FileRow:
        """Without a column for the context, the other columns are the context."""
        cells = [*cells[: len(self.names)], *[""] * (len(self.names) - len(cells))]
        found = by_any_case(dict(zip(self.spelled, cells, strict=True)), self._fields)
        columns = zip(self.spelled, self.names, cells, strict=True)
        others = {
            spelled: cell for spelled, name, cell in columns if name and name not in self._used
        }
        if others:
            found.setdefault(self._fields.context, others)
        return FileRow(where, found)

    def is_repeated_in(self, cells: Sequence[str]) -> bool:
        return [cell.strip().casefold() for cell in cells] == self.names

    def _has(self, field: str) -> bool:
        return any(name.casefold() in self.names for name in _with_roots([field]))


class Delimited(NamedTuple):
    header: Header
    line: int  # the header's, counted from 1
    separator: str


def by_any_case(found: dict[str, Any], fields: Fields) -> dict[str, Any]:
    folded = {key.strip().casefold(): value for key, value in found.items()}
    named = {name: folded[name.casefold()] for name in fields.names if name.casefold() in folded}
    return folded | named | found


def no_header(file: str, fields: Fields) -> HolueError:
    return HolueError(
        f"{file} has no header row with a column named {' or '.join(fields.texts)}; "
        "the setting `text_field` names another"
    )


def find_header(head: Sequence[str], fields: Fields, file: str) -> Delimited | None:
    for number, line in enumerate(head, 1):
        for separator in SEPARATORS:
            header = Header(line.split(separator, MAX_COLUMNS), fields, file)
            if header.has_text:
                # One column has no separator, and a spreadsheet may leave its commas unquoted.
                return Delimited(header, number, separator if len(header.names) > 1 else "\x1f")
    return None


def looks_like_a_table(head: Sequence[str]) -> bool:
    lines = [_THOUSANDS.sub("", line[:GLANCE]) for line in head if line.strip()]
    for separator, titles in product(SEPARATORS, range(4)):
        with suppress(csv.Error):
            rows = list(csv.reader(lines[titles:], delimiter=separator))
            if _is_tabular(rows[:-1] if len(head) > TITLE_ROWS else rows, bool(titles)):
                return True
    return False


def _is_tabular(rows: list[list[str]], titled: bool) -> bool:
    """It has usual column names; or every row has as many cells, unlike sentences with commas."""
    if len(rows) < 2 or len(rows[0]) < 2:
        return False
    if sum(cell.strip().casefold() in USUAL_COLUMNS for cell in rows[0]) > 1:
        return True
    if len({*map(len, rows)}) > 1:
        return False
    named = all(map(_COLUMN_NAME.fullmatch, rows[0])) and any(rows[0][1:])
    tight = all(row[1] and not row[1].startswith(" ") for row in rows)
    return (named or tight) if len(rows) > 2 else named and not titled


def read_delimited(
    head: Sequence[str], rest: Iterable[str], name: str, fields: Fields
) -> Iterator[FileRow]:
    found = find_header(head, fields, name)
    if not found:
        raise no_header(name, fields)
    header, first, separator = found
    header.check()
    csv.field_size_limit(MAX_LINE)
    size, where, empty = 0, name, f"{separator} \r\n"

    def lines() -> Iterator[str]:
        nonlocal size, where
        for number, line in enumerate(chain(head[first:], rest), first + 1):
            if not size:  # a row begins
                if not line.strip(empty):
                    continue
                where = f"{name}, line {number}"
            size += len(line)
            if size > MAX_LINE:
                raise HolueError(f"{where} has over {MAX_LINE:,} characters; is a quote left open?")
            yield line

    reader = csv.reader(lines(), delimiter=separator, strict=True, skipinitialspace=True)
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
        if any(cell.strip() for cell in cells[len(header.names) :]):
            problem = f"more cells than the header has; quote texts that hold {separator!r}"
            yield FileRow(where, {}, problem)
        elif any(map(str.strip, cells)) and not header.is_repeated_in(cells):
            yield header.row(where, cells)


def _with_roots(names: Iterable[str]) -> list[str]:
    """A path may be a column's whole name, or lead into a column of objects."""
    return [each for name in names for each in (name, name.partition(".")[0])]


def inert(cell: Any) -> Any:
    """For a table that holue writes: a spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
