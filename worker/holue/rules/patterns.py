"""The regular expressions of conditions. CEL's own `matches` would compile one at every call."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import re2

MATCHES = "matches_compiled"  # the function that takes the place of `matches`
PER_BYTE = 5  # nanoseconds, for each place in a pattern that a search may be at
# Bytes, of one pattern with the states that it remembers. Most need only the first.
SMALL_MEMORY, MAX_MEMORY = 2 << 20, 8 << 20
LEAST_SIZE, MAX_TOTAL_SIZE = 1000, 2_000_000  # instructions: of one pattern, and of all the rules'

_STRING_OR_COMMENT = (
    r'''[rR][bB]?(?:"""[\s\S]*?"""|'{3}[\s\S]*?'{3}|"[^"]*"|'[^']*')'''
    r'''|"""(?:\\.|[^\\])*?"""|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*'''
)
_CALL = re.compile(rf"({_STRING_OR_COMMENT})|\bmatches(?=(?:\s|//.*\n)*\()")
_CLASS = re.compile(r"\\[pP](?:\{[^}]*\}|\w)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\.")


class Pattern(NamedTuple):
    compiled: Any
    width: float  # how many of its places a search can be at, all at once

    @property
    def size(self) -> int:
        return max(self.compiled.programsize, LEAST_SIZE)

    def worst_time(self, size: int) -> float:
        """In nanoseconds, for a text of so many bytes that was made to be slow."""
        return size * self.width * PER_BYTE


def with_compiled_patterns(condition: str) -> str:
    return _CALL.sub(lambda found: found[1] or MATCHES, condition)


@lru_cache(maxsize=MAX_TOTAL_SIZE // LEAST_SIZE)
def compile_pattern(source: str) -> Pattern:
    """Raises ValueError for one that is wrong, or too large."""
    try:
        compiled = _compile(source)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"invalid regular expression: {cause}") from error
    return Pattern(compiled, _width(source, compiled.programsize))


def _compile(source: str) -> Any:
    with suppress(re2.error):
        return re2.compile(source.encode(), _options(SMALL_MEMORY))
    return re2.compile(source.encode(), _options(MAX_MEMORY))


def _options(memory: int) -> Any:
    options = re2.Options()
    options.max_mem, options.log_errors, options.never_capture = memory, False, True
    return options


def _width(source: str, program_size: int) -> float:
    """A class is one place, however many letters it has. Words that are spelled out count little.

    Only repeats and classes let a search be at many places of one alternative.
    """
    try:
        places = _compile(_CLASS.sub("x", source)).programsize
    except re2.error:
        return program_size
    spelled = len("".join(re.findall(r"[^\W\d]|[ |]", _CLASS.sub("", source))).encode())
    return max(places - spelled, 1) + spelled / 20
