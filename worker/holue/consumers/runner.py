"""Runs background jobs, each on a thread of its own, and tries them again whatever happens."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Thread

from redis import RedisError

from holue.redis.pause import Pause
from holue.redis.turn import Turn
from holue.telemetry.logs import where
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

OUTAGE_SECONDS = 2  # between tries, while a store or the broker is away
FAULT_SECONDS = 10  # after an error that nothing expects
STOP_SECONDS = 15  # that the steps under way get to finish, unless the caller says otherwise
RENEWALS = 5  # of a held turn, within the time after which it would lapse


class Job:
    """Repeats `step`: at once if it gives True, and otherwise `seconds` after it has ended.

    `name` is the subject of its log lines. `end` is called once, after the last step.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], bool | None],
        seconds: float = 1,
        end: Callable[[], object] | None = None,
    ) -> None:
        self.name = name
        self._step, self._seconds, self._end = step, seconds, end
        self._pause = Pause(f"{name} has to wait", OUTAGE_SECONDS)
        self._stop, self._thread = Event(), Thread()

    @property
    def is_stopping(self) -> bool:
        return self._stop.is_set()

    def start(self) -> None:
        self._stop = Event()
        self._thread = Thread(target=self._repeat, args=[self._stop], name=self.name, daemon=True)
        self._thread.start()

    def ask_to_stop(self) -> None:
        self._stop.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def attempt(self) -> float:
        """Makes one step, which cannot raise. Gives the seconds until the next."""
        return self._guarded(self._step)

    def _repeat(self, stop: Event) -> None:
        while not stop.is_set():
            stop.wait(self.attempt())
        if self._end:
            self._guarded(self._end)

    def _guarded(self, call: Callable[[], object]) -> float:
        try:
            with self._pause.on_failure(HolueError):
                return 0 if call() else self._seconds
        except Exception as error:
            log.error("%s failed: %s", self.name, where(error))
            return FAULT_SECONDS
        return self._pause.seconds_left


def stop_all(jobs: Sequence[Job], seconds: float = STOP_SECONDS) -> None:
    """Waits for them for so long in all. One that takes longer ends by itself, after its step."""
    deadline = time.monotonic() + seconds
    for job in jobs:
        job.ask_to_stop()
    for job in jobs:
        job.join(max(deadline - time.monotonic(), 0))


@contextmanager
def running(jobs: Sequence[Job], stop_seconds: float = STOP_SECONDS) -> Iterator[None]:
    for job in jobs:
        job.start()
    try:
        yield
    finally:
        stop_all(jobs, stop_seconds)


@contextmanager
def holding(turn: Turn) -> Iterator[bool]:
    """Keeps the turn until the block ends, however long that takes. False if another has it."""
    if not turn.take():
        yield False
        return
    try:
        with running([Job(f"renewing {turn.key}", turn.renew, turn.seconds / RENEWALS)]):
            yield True
    finally:
        with suppress(RedisError):  # it will lapse
            turn.give_up()
