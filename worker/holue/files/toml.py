"""Says what is wrong with a TOML file that an admin wrote."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from holue_gallery.errors import HolueError, invalid


@contextmanager
def reading_toml(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise HolueError(f"{name} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise HolueError(f"{name} is not TOML: {error}") from error
    except ValidationError as error:
        raise HolueError(f"{name}: {invalid(error.errors())}") from error
