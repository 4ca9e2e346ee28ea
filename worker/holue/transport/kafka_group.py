"""Keeps a Kafka consumer in its group, and says so in the log while it is not."""

import logging
import time
from concurrent.futures import Future, wait
from typing import Any

from kafka.structs import TopicPartition

from holue.transport.contract import Interrupted

log = logging.getLogger(__name__)

WARN_SECONDS = 15  # between warnings: a dead member is replaced sooner
JOIN_SECONDS = 330  # in all: longer than the broker waits for another member


class Group:
    """A join runs to its end on the client's own thread, however briefly each poll waits for it.

    kafka-python 3.0 finishes a join only if a poll is waiting when the broker answers. Otherwise it
    sends no heartbeats and joins again, which makes every other member join again too.
    """

    def __init__(self, consumer: Any) -> None:
        self._consumer, self._coordinator = consumer, consumer._coordinator
        self._coordinator.ensure_active_group = self._join
        self._joining: Future[bool] | None = None
        self._left: float | None = None  # when it was first seen outside
        self._warnings = 0  # since then

    @property
    def inside(self) -> bool:
        """Whether it could commit. A replay needs no group."""
        coordinator = self._coordinator
        if coordinator.group_id is None:
            return True
        settled = coordinator.stable() and not (coordinator.rejoin_needed or self._under_way)
        return settled and coordinator.coordinator_id is not None

    @property
    def held_by_broker(self) -> bool:
        """Whether a join waits for other members. So does every request that is sent after it."""
        return self._under_way and self._coordinator.coordinator_id is not None

    @property
    def partitions(self) -> frozenset[TopicPartition]:
        """Its own. It has none during a join, which can change them at any moment."""
        return frozenset(() if self._under_way else self._consumer.assignment())

    def ready_within(self, timeout_ms: float) -> bool:
        """Whether the consumer may be polled: not until a join has ended."""
        self._report()
        return self._joining is None or self._join(timeout_ms)

    @property
    def _under_way(self) -> bool:
        joining = self._joining
        return joining is not None and not joining.done()

    def _join(self, timeout_ms: float) -> bool:
        joining = self._joining = self._joining or self._begin()
        if not wait([joining], timeout_ms / 1000).done:
            return False
        self._joining = None
        return joining.result()

    def _begin(self) -> Future[bool]:
        coordinator, ended = self._coordinator, Future[bool]()
        coordinator.request_rejoin()  # so that one which fails is tried again, whatever began it
        task = coordinator._manager.call_soon(coordinator.ensure_active_group_async)
        task.add_callback(ended.set_result)
        task.add_errback(ended.set_exception)
        return ended

    def _report(self) -> None:
        name, now = self._coordinator.group_id, time.monotonic()
        if self.inside:
            if self._left is not None:
                log.info("joined the group %s, and reads %d partitions", name, len(self.partitions))
            self._left, self._warnings = None, 0
        elif self._left is None:
            self._left = now
            log.info("joining the group %s", name)
        elif now - self._left > JOIN_SECONDS:
            raise Interrupted(f"joining the group {name} has taken over {JOIN_SECONDS} s")
        elif now - self._left > WARN_SECONDS * (self._warnings + 1):
            self._warnings += 1
            waited = now - self._left
            log.warning("outside the group %s for %.0f s, and reading nothing", name, waited)
