"""Reads the rows of Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple

from holue.files.packed import PackedFile, explained
from holue.files.tables import MAX_COLUMNS, TITLE_ROWS, FileRow, Header, no_header
from holue.text.fields import Fields
from holue_gallery.errors import HolueError

RATIO = 100  # of its XML to its own size
# The library makes an object of every tag, and holds all of a row's at once.
TAGS, TAGS_PER_BYTE, MAX_ROW_TAGS = 10_000, 5, 10 * MAX_COLUMNS
_ROW = re.compile(rb"<(?:\w{1,32}:)?row\b")


class _Table(NamedTuple):
    header: Header
    columns: list[int]  # the places of those that have a name
    rows: Iterator[tuple[int, Sequence[Any]]]  # below the header, with their numbers


def read_xlsx(stream: IO[bytes], name: str, fields: Fields) -> Iterator[FileRow]:
    """Cells are read as text, as they would be from the same sheet saved as CSV."""
    with explained(name, "an Excel workbook"):
        file = PackedFile(stream, name)
        header, columns, rows = _only_table(file, fields)
        header.check()
        for number, row in rows:
            if _is_blank(row):
                file.count_blank(1 + len(row) // 50)
                continue
            where = f"{name}, row {number}"
            values = [row[place] if place < len(row) else None for place in columns]
            file.count_row(where, _size(values))
            cells = [*map(_as_text, values)]
            if not header.is_repeated_in(cells):
                yield header.row(where, cells)


def _only_table(file: PackedFile, fields: Fields) -> _Table:
    from openpyxl import load_workbook

    _check_contents(file)
    with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
        book = load_workbook(file.stream, read_only=True, data_only=True, keep_links=False)
    tables = [*filter(None, (_table(sheet, file, fields) for sheet in book.worksheets))]
    if not tables:
        raise no_header(file.name, fields)
    if len(tables) > 1:
        raise HolueError(
            f"{file.name} has texts on {len(tables)} sheets; save each as its own file"
        )
    return tables[0]


def _check_contents(file: PackedFile) -> None:
    with zipfile.ZipFile(file.stream) as archive:
        file.check(sum(each.file_size for each in archive.infolist()), file.room(RATIO))
        total = 0
        for member in archive.infolist():
            with archive.open(member) as content:
                tags = _count_tags(content, file.name)
            total += tags
            file.check(tags, TAGS + TAGS_PER_BYTE * member.compress_size)
            file.check(total, TAGS + TAGS_PER_BYTE * file.size)


def _count_tags(content: IO[bytes], name: str) -> int:
    """Refuses a row that has too many."""
    total, in_row, has_rows = 0, 0, False
    while chunk := content.read(1 << 16):
        tags = chunk.count(b"<")
        begins_a_row = bool(_ROW.search(chunk))
        in_row = tags if begins_a_row else in_row + tags
        has_rows, total = has_rows or begins_a_row, total + tags
        if has_rows and in_row > MAX_ROW_TAGS:
            raise HolueError(f"{name} has a row of over {MAX_COLUMNS:,} cells")
    return total


def _table(sheet: Any, file: PackedFile, fields: Fields) -> _Table | None:
    sheet.reset_dimensions()  # which some programs write wrongly
    rows = enumerate(sheet.iter_rows(values_only=True), 1)
    for number, row in islice(rows, TITLE_ROWS + 1):
        columns = [place for place, cell in enumerate(row) if cell is not None]
        names = [row[place] for place in columns]
        file.count_row(f"{file.name}, row {number}", _size(names))
        header = Header([*map(_as_text, names)], fields, file.name)
        if header.has_text:
            return _Table(header, columns, rows)
    return None


def _is_blank(row: Sequence[Any]) -> bool:
    return not row or not any(str(cell).strip() for cell in {*row} - {None})


def _size(cells: Sequence[Any]) -> int:
    return sum(len(cell) for cell in cells if isinstance(cell, str))


def _as_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else unescape(str(cell)).encode(errors="replace").decode()
