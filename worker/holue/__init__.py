"""A streaming moderation worker that knows when it is likely to be wrong.

The names here are the Python API; every module of the package is internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from holue.api import Decision, Holue, HolueError

__all__ = ["Decision", "Holue", "HolueError"]


def __getattr__(name: str) -> Any:
    """On first use, so that the encoder imports without Redis or pydantic."""
    if name not in __all__:
        raise AttributeError(f"module 'holue' has no attribute {name!r}")
    from holue import api

    return getattr(api, name)
