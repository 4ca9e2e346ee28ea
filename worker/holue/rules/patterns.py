"""The regular expressions of conditions. CEL's own `matches` would compile one at every call."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import re2

MATCHES = "matches_compiled"  # the function that takes the place of `matches`
PER_BYTE = 5  # nanoseconds, for each place in a pattern that a search may be at
MAX_MEMORY = 2 << 20  # bytes, of one pattern with the states that it remembers
LEAST_SIZE, MAX_TOTAL_SIZE = 1000, 2_000_000  # instructions: of one pattern, and of all the rules'

_STRING_OR_COMMENT = (
    r'''[rR][bB]?(?:"""[\s\S]*?"""|'{3}[\s\S]*?'{3}|"[^"]*"|'[^']*')'''
    r'''|"""(?:\\.|[^\\])*?"""|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*'''
)
_CALL = re.compile(rf"({_STRING_OR_COMMENT})|\bmatches(?=(?:\s|//.*\n)*\()")
_CLASS = re.compile(r"\\[pP](?:\{[^}]*\}|\w)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\.")
_OPTIONS = re2.Options()
_OPTIONS.max_mem, _OPTIONS.log_errors, _OPTIONS.never_capture = MAX_MEMORY, False, True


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
        compiled = re2.compile(source.encode(), _OPTIONS)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"invalid regular expression: {cause}") from error
    return Pattern(compiled, _width(source, compiled.programsize))


def _width(source: str, program_size: int) -> float:
    """A class is one place, however many letters it has. Words that are spelled out count little.

    Only repeats and classes let a search be at many places of one alternative.
    """
    try:
        places = re2.compile(_CLASS.sub("x", source), _OPTIONS).programsize
    except re2.error:
        return program_size
    spelled = len("".join(re.findall(r"[^\W\d]|[ |]", _CLASS.sub("", source))).encode())
    return max(places - spelled, 1) + spelled / 20
