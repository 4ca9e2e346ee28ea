"""Compiles a loop over arrays to machine code, which runs without the interpreter's lock."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def native(function: F) -> F:
    """It is compiled at its first call, and kept on disk for later processes."""
    return cast(F, Native(function))


class Native:
    """Stands in for numba's function, so that a command that calls none never imports numba."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.compiled(*arguments, **named)

    @cached_property
    def compiled(self) -> Any:
        from holue_gallery.compiling import compiled

        return compiled(self.function)

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when one native function calls another."""
        return self.compiled._numba_type_
