from collections.abc import Iterable, Mapping
from typing import Any


class HolueError(Exception):
    """A problem that the user can mend. Its message says how, and is shown without a traceback."""


class Missing(HolueError):
    """What was named does not exist."""


class Conflict(HolueError):
    """The request is sound, and the present state does not allow it."""


def invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """The first few of pydantic's errors, without the input, which may be a user's text."""
    problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in errors]
    return "; ".join(problems[:5]).replace("Value error, ", "")
