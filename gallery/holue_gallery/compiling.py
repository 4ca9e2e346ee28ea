"""numba's compiler, with a cache that processes can share and that never has to be writable.

numba's own cache numbers its files in an index, so two processes that compile at once can each
load the other's code. It also keeps code whose callee or constant, in another file, has changed.
"""

import hashlib
import inspect
import logging
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)


def compiled(function: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        log.debug("%s is compiled anew in each process", function.__name__)
    return dispatcher


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path), function)

    def load_overload(self, sig: object, target_context: Any) -> object:
        """numba would first import its whole compiler, of which loaded code needs the allocator."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):  # a full disk costs the next process only time
            super().save_overload(sig, data)


class _Files:
    """A file for each signature and processor, named by everything that its code was made from."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder = folder
        self._name = function.__name__
        self._made_from = b"".join([numba.__version__.encode(), *_ingredients(function, set())])

    def load(self, key: object) -> object:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: object, code: object) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(numba.core.serialize.dumps(code))
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(self._made_from + repr(key).encode()).hexdigest()
        return self._folder / f"{self._name}-{digest[:32]}.nbc"


def _ingredients(function: Callable[..., Any], seen: set[object]) -> Iterator[bytes]:
    """Its source file and the constants that it reads, then those of each function it calls."""
    seen.add(function)
    yield function.__qualname__.encode()
    yield Path(inspect.getfile(function)).read_bytes()
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        callee = getattr(value, "__wrapped__", None)
        if inspect.isfunction(callee) and callee not in seen:
            yield from _ingredients(callee, seen)
        elif isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, int | float | str | tuple | np.generic):
            yield repr(value).encode()
