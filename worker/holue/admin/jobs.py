"""Runs fits on threads of their own, so that no request's thread waits for one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class FitJobs:
    """A gallery's jobs run in turn, since two at once would race and one would be fitted twice."""

    def __init__(self) -> None:
        self._threads, self._lock = WeakValueDictionary[str, ThreadPoolExecutor](), Lock()

    def submit(self, gallery: str, job: Callable[[], T]) -> Future[T]:
        with self._lock:
            thread = self._threads.setdefault(gallery, ThreadPoolExecutor(1, "fit"))
        # The job holds on to its executor, which therefore ends with the gallery's last job.
        return thread.submit(lambda _: job(), thread)
