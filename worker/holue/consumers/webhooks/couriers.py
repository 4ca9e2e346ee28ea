"""Keeps a courier running for each webhook, in every copy of the service."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from threading import Event, Thread

from redis import Redis, RedisError

from holue.consumers.webhooks.courier import Courier, Gone
from holue.consumers.webhooks.endpoints import Endpoint, Endpoints
from holue.consumers.webhooks.posting import TIMEOUT_SECONDS, posting
from holue.settings import Settings
from holue.telemetry.logs import where
from holue.telemetry.metrics import WebhookMetrics, WebhookState
from holue.transport.contract import Transport
from holue.transport.following import Follower
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)
# Its line for each request has the address, which may be secret.
logging.getLogger("httpx").setLevel(logging.WARNING)

LOOK_SECONDS, RESTART_SECONDS = 1, 10


class _CourierThread(Thread):
    """Runs one webhook's courier until `stop` is set, whatever happens to it."""

    def __init__(
        self, endpoint: Endpoint, settings: Settings, redis: Redis, metrics: WebhookMetrics
    ) -> None:
        super().__init__(daemon=True)
        self.stop, self._endpoint = Event(), endpoint
        self._endpoints = Endpoints(redis, settings)
        self._decisions = Lookup(settings, redis, "decisions")
        self._count = partial(metrics.count, endpoint.name)
        reading = endpoint.reading(settings)
        self.follower = Follower(
            partial(open_transport, reading, redis, None, "decisions", endpoint.since),
            self.stop,
            f"decisions before the webhook {endpoint.name} had them",
            on_lost=partial(self._count, "dropped"),
        )

    def run(self) -> None:
        while not self.stop.is_set():
            try:
                self.follower.run(self._deliver)
            except Exception as error:
                cause = error if isinstance(error, HolueError | RedisError) else where(error)
                log.error("the webhook %s cannot go on: %s", self._endpoint.name, cause)
            self.stop.wait(RESTART_SECONDS)  # in which a disabled one is stopped

    def _deliver(self, transport: Transport) -> None:
        endpoint = self._endpoint
        retries = self._endpoints.retries(endpoint.name)
        with posting(endpoint) as post, closing(self._decisions):
            courier = Courier(endpoint, post, retries, self._decisions, self._count)
            try:
                while self.follower.goes_on():
                    courier.step(transport)
            except Gone:
                self._endpoints.disable(endpoint)
                log.error("the webhook %s answered 410, and is disabled", endpoint.name)


class WebhookJobs:
    def __init__(self, settings: Settings, redis: Redis, metrics: WebhookMetrics) -> None:
        self._settings, self._redis, self._metrics = settings, redis, metrics
        self._endpoints, self._stop = Endpoints(redis, settings), Event()
        self._running: dict[Endpoint, _CourierThread] = {}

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
        changed = [each for each in self._running if each not in wanted]
        self._end(changed)
        for each in changed:
            if each.name not in (other.name for other in wanted):
                self._endpoints.release(each)  # its courier may have joined again meanwhile
        self._metrics.show({each.name: self._state(each) for each in wanted})
        for each in wanted:
            if each not in self._running and not each.disabled:
                thread = _CourierThread(each, self._settings, self._redis, self._metrics)
                self._running[each] = thread
                thread.start()

    def _state(self, endpoint: Endpoint) -> WebhookState:
        thread = self._running.get(endpoint)
        return WebhookState(thread is not None and thread.follower.up, endpoint.disabled)

    def _end(self, endpoints: list[Endpoint]) -> None:
        ending = [self._running.pop(each) for each in endpoints]
        for thread in ending:
            thread.stop.set()
        for thread in ending:
            thread.join(TIMEOUT_SECONDS)
