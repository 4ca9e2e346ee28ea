"""Puts a worker process together, and keeps it going."""

import gc
import logging
import math
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from threading import Event, Thread

from redis import Redis, RedisError

from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.loop import TICK, Worker
from holue.pipeline.worker.processes import stop_with_parent, supervise
from holue.pipeline.worker.replay import Replay, earlier_decisions
from holue.settings import Settings
from holue.telemetry.health import Health, monitoring
from holue.telemetry.metrics import Metrics
from holue.transport.opening import open_transport, run_with_reconnect
from holue_gallery.errors import HolueError
from holue_gallery.memory import share_one_heap
from holue_gallery.storage.store import Store

log = logging.getLogger("holue")

# For which a thread keeps the interpreter's lock from another; Python's default is 5 ms. A request
# to the broker makes many system calls, and waits for the lock after each.
SWITCH_SECONDS = 0.001
MIGRATE_SECONDS = 30  # between tries, while a worker waits for its galleries


def run_worker(
    settings: Settings,
    redis: Redis,
    store: Store,
    stop: Event,
    since: int | None,
    migrate: Callable[[Scorer], None],
) -> int:
    """The exit status. A broker that is not there at the start is taken for a wrong setting."""
    share_one_heap()
    if settings.process_number is not None:
        Thread(target=stop_with_parent, args=[stop], daemon=True).start()
    elif settings.processes > 1:
        return supervise(settings, stop)
    health, metrics = Health(settings.hung_seconds), Metrics()
    first = None if since else settings.metrics_port
    port = first and first + (settings.process_number or 0)
    with monitoring(settings.host, port, health.dead, health.unready, metrics.registry):
        scorer = Scorer(settings, store, metrics)
        log.info("%s on %s, %s kernel", settings.backbone, scorer.device, scorer.kernel)
        if not settings.redis_url:
            log.info("the embedded Redis is at %s", redis.get_connection_kwargs()["path"])
        worker = Worker(settings, scorer, redis, health)
        gc.freeze()  # or every full collection would walk all of torch's objects
        gc.set_threshold(100_000)  # and a batch's own are gone before the first walks them
        sys.setswitchinterval(SWITCH_SECONDS)
        if since:
            migrate(scorer)
            scorer.watcher.refresh()
            with closing(open_transport(settings, redis, since)) as transport:
                decisions = partial(open_transport, settings, redis, since, "decisions")
                worker.run(transport, stop, Replay(earlier_decisions(decisions, stop)))
        elif _wait_for_galleries(scorer, stop, health, partial(migrate, scorer)):
            worker.warm_up()
            reopen = partial(open_transport, settings, redis)
            worker.away()
            run_with_reconnect(reopen(), reopen, partial(worker.run, stop=stop), stop, worker.away)
    return 0


def _wait_for_galleries(
    scorer: Scorer, stop: Event, health: Health, migrate: Callable[[], None]
) -> bool:
    """False if stopped first."""
    health.waiting_for = "a gallery"
    said, migrated_at = "", -math.inf
    while not stop.is_set():
        if time.monotonic() - migrated_at > MIGRATE_SECONDS:
            with health.busy_with("a migration"):
                try:
                    migrate()
                except RedisError as error:
                    log.warning("cannot migrate the galleries now: %s", error)
            migrated_at = time.monotonic()
        health.beat()
        try:
            scorer.watcher.refresh()
            return not stop.is_set()
        except HolueError as error:
            if str(error) != said:
                log.warning("waiting: %s", error)
            said = str(error)
        stop.wait(2 * TICK)
    return False
