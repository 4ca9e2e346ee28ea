"""The thread on which a transport stores batches, so that its caller can go on polling."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

CLOSE_SECONDS = 2  # for which closing waits for what has been submitted


class Publisher:
    """Runs jobs in order. Once one has raised, the later ones raise its error and do not run."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "publisher")
        self._last: Future[bool] | None = None

    def submit(self, job: Callable[[], bool]) -> Future[bool]:
        self._last = self._thread.submit(_run_after, self._last, job)
        return self._last

    def idle_within(self, seconds: float) -> bool:
        return self._last is None or bool(wait([self._last], seconds).done)

    def close(self) -> None:
        """Wait a moment for the jobs, and cancel those that have not begun by then."""
        self.idle_within(CLOSE_SECONDS)
        self._thread.shutdown(wait=False, cancel_futures=True)


def _run_after(earlier: Future[bool] | None, job: Callable[[], bool]) -> bool:
    if earlier:
        earlier.result()
    return job()
