"""Keeps a courier running for each webhook, in every copy of the service."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from threading import Event, Thread

from redis import Redis, RedisError

from holue.settings import Settings
from holue.telemetry.logs import where
from holue.telemetry.metrics import WebhookMetrics
from holue.transport.contract import Transport
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport, run_with_reconnect
from holue.webhooks.courier import Courier, Gone
from holue.webhooks.endpoints import Endpoint, Endpoints
from holue.webhooks.posting import TIMEOUT_SECONDS, posting
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)
# Its line for each request has the address, which may be secret.
logging.getLogger("httpx").setLevel(logging.WARNING)

LOOK_SECONDS, CHECK_SECONDS = 1, 10


class WebhookJobs:
    def __init__(self, settings: Settings, redis: Redis, metrics: WebhookMetrics) -> None:
        self._settings, self._redis, self._metrics = settings, redis, metrics
        self._endpoints, self._stop = Endpoints(redis, settings), Event()
        self._running: dict[Endpoint, tuple[Thread, Event]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        (thread := Thread(target=self._follow, daemon=True)).start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join(TIMEOUT_SECONDS)

    def _follow(self) -> None:
        while not self._stop.is_set():
            try:
                with suppress(RedisError):  # the service's other jobs report that
                    self._keep(self._endpoints.all())
            except (HolueError, ValueError) as error:
                log.warning("cannot read the webhooks: %s", where(error))
                self._stop.wait(60)
            self._stop.wait(LOOK_SECONDS)
        self._end([*self._running])

    def _keep(self, wanted: list[Endpoint]) -> None:
        self._metrics.follow({each.name: each.disabled for each in wanted})
        changed = [each for each in self._running if each not in wanted]
        self._end(changed)
        for each in changed:
            if each.name not in (other.name for other in wanted):
                self._endpoints.release(each)  # its courier may have joined again meanwhile
        for each in wanted:
            if each not in self._running and not each.disabled:
                thread = Thread(target=self._repeat, args=[each, stop := Event()], daemon=True)
                self._running[each] = thread, stop
                thread.start()

    def _end(self, endpoints: list[Endpoint]) -> None:
        ending = [self._running.pop(each) for each in endpoints]
        for _, stop in ending:
            stop.set()
        for thread, _ in ending:
            thread.join(TIMEOUT_SECONDS)

    def _repeat(self, endpoint: Endpoint, stop: Event) -> None:
        settings, work = endpoint.reading(self._settings), partial(self._deliver, endpoint, stop)
        reopen = partial(open_transport, settings, self._redis, None, "decisions", endpoint.since)
        while not stop.is_set():
            try:
                run_with_reconnect(None, reopen, work, stop, lambda _: None)
            except Exception as error:
                cause = error if isinstance(error, HolueError | RedisError) else where(error)
                log.error("the webhook %s cannot go on: %s", endpoint.name, cause)
                stop.wait(CHECK_SECONDS)

    def _deliver(self, endpoint: Endpoint, stop: Event, transport: Transport) -> None:
        retries = self._endpoints.retries(endpoint.name)
        decisions = Lookup(self._settings, self._redis, "decisions")
        count = partial(self._metrics.count, endpoint.name)
        with posting(endpoint) as post, closing(decisions):
            courier, checked = Courier(endpoint, post, retries, decisions, count), time.monotonic()
            while not stop.is_set():
                try:
                    courier.step(transport)
                except Gone:
                    self._disable(endpoint)
                    stop.wait(CHECK_SECONDS)  # by which time `_keep` has stopped this courier
                    return
                if time.monotonic() - checked > CHECK_SECONDS:
                    checked = time.monotonic()
                    courier.note_lost(transport.backlog().lost)

    def _disable(self, endpoint: Endpoint) -> None:
        self._endpoints.disable(endpoint)
        log.error("the webhook %s answered 410, and is disabled", endpoint.name)
