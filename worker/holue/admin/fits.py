"""Runs fits on threads of their own, so that no request's thread waits for one."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import TypeVar
from weakref import WeakValueDictionary

from holue_gallery.progress import Progress, listener

T = TypeVar("T")


@dataclass(eq=False)
class FitJob:
    gallery: str
    by: str
    progress: Progress = field(default=Progress("waiting"))
    since: float = field(default_factory=time.monotonic)


class FitJobs:
    """A gallery's jobs of one kind take turns. Others race, so no long fit delays an urgent one."""

    def __init__(self) -> None:
        self._threads, self._lock = WeakValueDictionary[str, ThreadPoolExecutor](), Lock()
        self.unfinished: list[FitJob] = []

    def submit(self, gallery: str, kind: str, job: Callable[[], T], by: str = "") -> Future[T]:
        with self._lock:
            thread = self._threads.setdefault(f"{gallery} {kind}", ThreadPoolExecutor(1, "fit"))
        self.unfinished.append(tracked := FitJob(gallery, by))

        def run(_: ThreadPoolExecutor) -> T:
            tracked.progress = Progress("reading")
            listener.set(partial(setattr, tracked, "progress"))
            return job()

        # The job holds on to its executor, which therefore ends with the last such job.
        future = thread.submit(run, thread)
        future.add_done_callback(lambda _: self.unfinished.remove(tracked))
        return future
