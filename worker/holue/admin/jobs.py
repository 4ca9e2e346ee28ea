"""Runs fits on threads of their own, so that no request's thread waits for one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class FitJobs:
    """A gallery's jobs of one kind take turns. Others race, so no long fit delays an urgent one."""

    def __init__(self) -> None:
        self._threads, self._lock = WeakValueDictionary[str, ThreadPoolExecutor](), Lock()

    def submit(self, gallery: str, kind: str, job: Callable[[], T]) -> Future[T]:
        with self._lock:
            thread = self._threads.setdefault(f"{gallery} {kind}", ThreadPoolExecutor(1, "fit"))
        # The job holds on to its executor, which therefore ends with the last such job.
        return thread.submit(lambda _: job(), thread)
