"""Background jobs, which are tried again whatever happens to them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

from redis import RedisError

from holue.telemetry.logs import where
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)


@contextmanager
def repeating(jobs: Sequence[Callable[[], None]], stop: Event) -> Iterator[None]:
    """Each on a thread of its own, a second after it last ended. Leaving sets `stop`."""

    def repeat(job: Callable[[], None]) -> None:
        while not stop.is_set():
            try:
                job()
            except (HolueError, RedisError) as error:
                log.warning("%s; trying again", error)
                stop.wait(2)
            except Exception as error:
                log.error("a job of the review service failed: %s", where(error))
                stop.wait(10)
            stop.wait(1)

    threads = [Thread(target=repeat, args=[job], daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(10)
