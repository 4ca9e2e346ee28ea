"""Finds the few texts of a batch that have a pattern, in one pass over them all."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from holue.rules.patterns import compile_pattern

_BETWEEN = b" \n "


def rows_with(pattern: str, texts: Sequence[str]) -> Iterator[int]:
    """The pattern is in RE2's syntax, and must match no line break.

    It sees each text in lower case, with a space on either side.
    """
    search = compile_pattern(pattern).compiled.search
    encoded = [text.lower().encode(errors="replace") for text in texts]
    joined = b" " + _BETWEEN.join(encoded) + b" "
    starts = [0, *accumulate(len(text) + len(_BETWEEN) for text in encoded)]
    row = 0
    while row < len(texts):
        found = search(joined, starts[row])
        if not found:
            return
        row = bisect_right(starts, found.start())
        yield row - 1
