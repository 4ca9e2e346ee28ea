"""Compiles a loop over arrays to machine code, which runs without the interpreter's lock."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def native(function: F) -> F:
    """It is compiled at its first call, and kept on disk for later processes."""
    return numba.njit(nogil=True, cache=True)(function)
