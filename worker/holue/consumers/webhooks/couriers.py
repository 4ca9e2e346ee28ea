"""Keeps a courier running for each webhook, in every copy of the service."""

import logging
from functools import partial

from redis import Redis

from holue.consumers.runner import Job, stop_all
from holue.consumers.webhooks.courier import Courier
from holue.consumers.webhooks.endpoints import Endpoint, Endpoints
from holue.settings import Settings
from holue.telemetry.metrics import WebhookMetrics, WebhookState

# Its line for each request has the address, which may be secret.
logging.getLogger("httpx").setLevel(logging.WARNING)

LOOK_SECONDS = 1


class Couriers(Job):
    """A webhook that has changed gets a new courier."""

    def __init__(self, settings: Settings, redis: Redis, metrics: WebhookMetrics) -> None:
        super().__init__("the look at the webhooks", self._look, LOOK_SECONDS, self._dismiss_all)
        self._settings, self._redis, self._metrics = settings, redis, metrics
        self._endpoints = Endpoints(redis, settings)
        self._couriers: dict[Endpoint, Courier] = {}

    def _look(self) -> None:
        # First, since a courier stops only after it has disabled its webhook.
        self._dismiss([each for each, courier in self._couriers.items() if courier.is_stopping])
        wanted = self._endpoints.all()
        changed = [each for each in self._couriers if each not in wanted]
        self._dismiss(changed)
        names = {each.name for each in wanted}
        for each in changed:
            if each.name not in names:
                self._endpoints.release(each)  # its courier may have joined again meanwhile
        self._metrics.show({each.name: self._state(each) for each in wanted})
        for each in wanted:
            if each not in self._couriers and not each.disabled:
                self._employ(each)

    def _state(self, endpoint: Endpoint) -> WebhookState:
        courier = self._couriers.get(endpoint)
        return WebhookState(courier is not None and courier.up, endpoint.disabled)

    def _employ(self, endpoint: Endpoint) -> None:
        count = partial(self._metrics.count, endpoint.name)
        self._couriers[endpoint] = Courier(endpoint, self._settings, self._redis, count)
        self._couriers[endpoint].start()

    def _dismiss(self, endpoints: list[Endpoint]) -> None:
        stop_all([self._couriers.pop(each) for each in endpoints])

    def _dismiss_all(self) -> None:
        self._dismiss([*self._couriers])
