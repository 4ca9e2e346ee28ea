"""The features whose libraries are installed only on request."""

from importlib.util import find_spec
from typing import Literal

from holue_gallery.errors import HolueError

Extra = Literal["console", "postgres", "spreadsheets", "reports"]
MODULES: dict[Extra, tuple[str, ...]] = {
    "console": ("fastapi", "jinja2", "python_multipart", "starlette", "uvicorn"),
    "postgres": ("psycopg",),
    "spreadsheets": ("openpyxl", "pyarrow"),
    "reports": ("jinja2", "matplotlib"),
}


def require_extra(extra: Extra, feature: str) -> None:
    """Raises HolueError unless it is installed. Call it before the feature's work begins."""
    if not all(map(find_spec, MODULES[extra])):
        raise HolueError(
            f"{feature} needs the extra `{extra}`; install it with: pip install 'holue[{extra}]'"
        )
