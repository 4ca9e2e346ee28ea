"""Delivers one webhook's events, until each is accepted or the topic no longer has it.

A decision is acknowledged after its first try. If that failed it is among the retries by then, so
it holds up no later one.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from redis import Redis, RedisError

from holue.consumers.consumer import Consumer
from holue.consumers.webhooks.endpoints import Endpoint, Endpoints
from holue.consumers.webhooks.events import WebhookEvent, event_of
from holue.consumers.webhooks.pacing import AT_ONCE, Throttle, next_try
from holue.consumers.webhooks.posting import Reply, posting
from holue.settings import Settings
from holue.transport.contract import Record, Transport
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport

log = logging.getLogger(__name__)

BUSY_SECONDS, IDLE_SECONDS = 0.005, 0.25  # that a step waits, with and without requests under way
WINDOW = 10_000  # records that are read past the oldest unanswered one


class _Gone(Exception):
    """The receiver has answered that it wants no more events."""


@dataclass(eq=False)
class _Delivery:
    event: WebhookEvent
    is_retry: bool = False
    answered: bool = False


class Courier(Consumer):
    """`count` is told how many events were delivered, failed or were dropped."""

    at_once = 100

    def __init__(
        self,
        endpoint: Endpoint,
        settings: Settings,
        redis: Redis,
        count: Callable[[str, int], None],
    ) -> None:
        reading = endpoint.reading(settings)
        opener = partial(open_transport, reading, redis, source="decisions", start=endpoint.since)
        super().__init__(f"the webhook {endpoint.name}", opener)
        self._endpoint, self._count = endpoint, count
        self._endpoints = Endpoints(redis, settings)
        self._retries = self._endpoints.retries(endpoint.name)
        self._decisions = Lookup(settings, redis, "decisions")

    def begin(self, transport: Transport, connection: ExitStack) -> None:
        self._post = connection.enter_context(posting(self._endpoint))
        connection.enter_context(closing(self._decisions))
        self._throttle = Throttle()
        self._window = deque[tuple[Record, _Delivery | None]]()  # read, and not acknowledged
        self._unsent = deque[_Delivery]()
        self._under_way: dict[Future[Reply], _Delivery] = {}

    def read(self, transport: Transport) -> None:
        try:
            self._collect()
        except _Gone:
            self._endpoints.disable(self._endpoint)
            log.error("%s answered 410, and is disabled", self.name)
            self.ask_to_stop()
            return
        self._acknowledge(transport)
        self._send()
        self._poll(transport)

    def lost(self, count: int) -> None:
        super().lost(count)
        self._count("dropped", count)

    def _poll(self, transport: Transport) -> None:
        seconds = BUSY_SECONDS if self._under_way else IDLE_SECONDS
        if len(self._window) >= WINDOW or len(self._unsent) > 4 * AT_ONCE:
            transport.keep_alive()
            time.sleep(seconds)
            return
        self.take(transport.poll(self.at_once, seconds))

    def take(self, records: Sequence[Record]) -> None:
        for record in records:
            event = event_of(record) if record.timestamp >= self._endpoint.since else None
            delivery = _Delivery(event) if event else None
            self._window.append((record._replace(value=None), delivery))
            if delivery:
                self._unsent.append(delivery)

    def _send(self) -> None:
        """New events go first."""
        room = self._throttle.allowed() - len(self._under_way)
        if room > len(self._unsent):
            with suppress(RedisError):  # on Kafka, new events need no Redis
                self._take_retries(room - len(self._unsent))
        for _ in range(min(room, len(self._unsent))):
            delivery = self._unsent.popleft()
            self._under_way[self._post(delivery.event)] = delivery

    def _take_retries(self, most: int) -> None:
        places = self._retries.take(most)
        events = [event for event in map(event_of, self._decisions.read(places)) if event]
        self._unsent.extend(_Delivery(event, is_retry=True) for event in events)
        deleted = {*places} - {event.place for event in events}
        for place in deleted:
            self._retries.remove(place)
        if deleted:
            log.error("%d events were deleted before %s took them", len(deleted), self.name)
            self._count("dropped", len(deleted))

    def _collect(self) -> None:
        for request in [each for each in self._under_way if each.done()]:
            self._settle(self._under_way.pop(request), request.result())

    def _settle(self, delivery: _Delivery, answer: Reply) -> None:
        event = delivery.event
        self._throttle.note(answer)
        self._count("delivered" if answer.accepted else "failed", 1)
        if answer.status == HTTPStatus.GONE:
            raise _Gone
        if not answer.accepted:
            self._retries.add(event.place, next_try(event, answer))
            if self._throttle.failures % 20 == 1:
                log.warning("%s failed (%s); trying again", self.name, answer.status)
        elif delivery.is_retry:
            self._retries.remove(event.place)
        delivery.answered = True

    def _acknowledge(self, transport: Transport) -> None:
        finished = []
        while self._window:
            record, delivery = self._window[0]
            if record.epoch != transport.epoch:  # it will be polled again
                if delivery and delivery in self._unsent:
                    self._unsent.remove(delivery)
            elif delivery is None or delivery.answered:
                finished.append(record)
            else:
                break
            self._window.popleft()
        if finished:
            transport.publish([], finished)
