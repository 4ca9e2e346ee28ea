"""Reads the rows of Parquet files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from pydantic_core import to_json

from holue.files.packed import PackedFile, explained
from holue.files.tables import FileRow, Header, no_header
from holue.text.fields import Fields
from holue.text.limits import MAX_CHARACTERS

RATIO = 30  # of a row group to the file's own size
AT_ONCE = 64  # rows
VALUE_BYTES = 16  # that a value takes once it is decoded, beside its text


def read_parquet(stream: IO[bytes], name: str, fields: Fields) -> Iterator[FileRow]:
    """Values keep their types, as in JSON."""
    from pyarrow.parquet import read_metadata

    with explained(name, "a Parquet file"):
        file = PackedFile(stream, name)
        metadata = read_metadata(file.stream)
        header = Header(metadata.schema.to_arrow_schema().names, fields, name)
        if not header.has_text:
            raise no_header(name, fields)
        header.check()
        first = 1
        for batch in _batches(file, metadata):
            for where, cells in _rows(file, batch, first):
                yield header.row(where, cells)
            first += len(batch)


def _batches(file: PackedFile, metadata: Any) -> Iterator[Any]:
    """So few rows at once that they fit, even if each repeats all that its group holds.

    A list could repeat a text many times in one row, so its texts are left in their dictionary.
    """
    from pyarrow.parquet import ParquetFile

    room, groups = file.room(RATIO), range(metadata.num_row_groups)
    sizes = [_group_size(metadata, number) for number in groups]
    file.check(max(sizes, default=0), room)
    for number, size in zip(groups, sizes, strict=True):
        in_lists = [
            column.path
            for column, chunk in _columns(metadata, number)
            if column.max_repetition_level and chunk.has_dictionary_page
        ]
        reader = ParquetFile(file.stream, metadata=metadata, read_dictionary=in_lists)
        rows = min(room // max(size, 1), AT_ONCE)
        yield from reader.iter_batches(rows, [number], use_threads=False)


def _group_size(metadata: Any, number: int) -> int:
    """Unpacked, with each text once. A list of any length can be stored in a few bytes."""
    size, rows = 0, metadata.row_group(number).num_rows
    for column, chunk in _columns(metadata, number):
        in_lists = max(chunk.num_values - rows, 0)
        size += chunk.total_uncompressed_size + in_lists * (VALUE_BYTES + max(column.length, 0))
        if in_lists and "DELTA_BYTE_ARRAY" in chunk.encodings:  # each text may repeat the last
            size += chunk.total_uncompressed_size * in_lists // rows
    return size


def _columns(metadata: Any, number: int) -> Iterator[tuple[Any, Any]]:
    """Each one's description, and its chunk in that row group."""
    group, schema = metadata.row_group(number), metadata.schema
    return ((schema.column(place), group.column(place)) for place in range(group.num_columns))


def _rows(file: PackedFile, batch: Any, first: int) -> Iterator[tuple[str, list[Any]]]:
    """Those that are not blank. Long ones are measured, and then unpacked one by one."""
    if all(column.null_count == len(batch) for column in batch.columns):
        file.count_blank(len(batch))
        return
    size = sum(map(_size, batch.columns))
    if len(batch) == 1:
        file.count_row(f"{file.name}, row {first}", size)
    elif size > MAX_CHARACTERS * len(batch):
        for place in range(len(batch)):
            yield from _rows(file, batch.slice(place, 1), first + place)
        return
    for number, row in enumerate(_plain(batch).to_pylist(), first):
        if any(value is not None for value in row.values()):
            packed = to_json(
                [*row.values()], bytes_mode="base64", inf_nan_mode="null", fallback=str
            )
            yield f"{file.name}, row {number}", json.loads(packed)


def _size(array: Any) -> int:
    """Its bytes, once its dictionaries are spelled out."""
    import pyarrow
    from pyarrow import compute, types

    if isinstance(array, pyarrow.ExtensionArray):
        return _size(array.storage)
    if types.is_map(array.type):
        start, end = array.offsets[0].as_py(), array.offsets[-1].as_py()
        return _size(array.values[start:end])
    if types.is_struct(array.type):
        return sum(map(_size, array.flatten()))
    if types.is_nested(array.type):
        values = array.flatten()
        return _size(values) + len(values) * VALUE_BYTES
    if types.is_dictionary(array.type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return array.nbytes


def _plain(batch: Any) -> Any:
    """Some programs store text as bytes, and Python's times have no nanoseconds."""
    import pyarrow
    from pyarrow import types

    for place, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        if (
            types.is_temporal(column.type)
            or types.is_binary(column.type)
            or types.is_large_binary(column.type)
        ):
            with suppress(pyarrow.ArrowException):
                batch = batch.set_column(place, name, column.cast(pyarrow.large_string()))
    return batch
