"""How far an edit has come, for whoever waits for it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, NamedTuple


class Progress(NamedTuple):
    stage: Literal["waiting", "reading", "encoding", "fitting", "finishing"]
    done: int = 0
    total: int = 0  # texts


listener: ContextVar[Callable[[Progress], object]] = ContextVar("listener", default=lambda _: None)


def tell(progress: Progress) -> None:
    listener.get()(progress)
