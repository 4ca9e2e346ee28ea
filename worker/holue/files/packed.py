"""What the readers of workbooks and Parquet files share. A small one can unpack to any size."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from holue.files.tables import MAX_BLANK, MAX_LINE
from holue.text.limits import MAX_CHARACTERS
from holue_gallery.errors import HolueError

MAX_BYTES = 500_000_000  # of a piped file, an unpacked workbook, or a Parquet file's row group
ALWAYS_ALLOWED = 10_000_000  # bytes, however small the file is
REPEATED_RATIO = 1000  # of its long rows to its own size, which is as far as gzip goes


class PackedFile:
    """Refuses what is out of all proportion to the file's own size."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self.stream = stream if stream.seekable() else self._in_memory(stream)
        start = self.stream.tell()
        self.size = self.stream.seek(0, io.SEEK_END)
        self.stream.seek(start)
        self._blank_rows = self._in_long_rows = 0

    def room(self, ratio: int) -> int:
        """The bytes that it may unpack to, if honest files are packed by that ratio at most."""
        return min(ALWAYS_ALLOWED + ratio * self.size, MAX_BYTES)

    def check(self, needed: int, room: int) -> None:
        if needed > room:
            raise HolueError(
                f"{self.name} unpacks to more than holue takes from a file of its size; "
                "save it as CSV UTF-8"
            )

    def count_row(self, where: str, size: int) -> None:
        """Before the row is unpacked. One long text can be repeated in any number of them."""
        if size > MAX_LINE:
            raise HolueError(f"{where} has over {MAX_LINE:,} characters")
        self._in_long_rows += max(size - MAX_CHARACTERS, 0)
        self.check(self._in_long_rows, ALWAYS_ALLOWED + REPEATED_RATIO * self.size)

    def count_blank(self, rows: int) -> None:
        self._blank_rows += rows
        if self._blank_rows > MAX_BLANK:
            raise HolueError(f"{self.name} has over {MAX_BLANK:,} blank rows")

    def _in_memory(self, stream: IO[bytes]) -> IO[bytes]:
        content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise HolueError(f"{self.name} has over {MAX_BYTES // 10**6} MB; save it as CSV UTF-8")
        return io.BytesIO(content)


@contextmanager
def explained(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except HolueError:
        raise
    except Exception as error:  # these libraries raise a dozen kinds for a damaged file
        raise HolueError(f"{name} is not {kind}, or is damaged or has a password") from error
