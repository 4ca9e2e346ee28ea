"""Cuts a stream into batches of bounded work."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batched(
    things: Iterable[T], texts: Callable[[T], list[str]], most: int, characters: int
) -> Iterator[list[T]]:
    """In order. A batch ends at `most` things, or with the one that reaches `characters`."""
    batch, size = [], 0
    for thing in things:
        batch.append(thing)
        size += sum(map(len, texts(thing)))
        if len(batch) >= most or size >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
