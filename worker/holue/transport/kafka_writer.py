"""The producing half of the Kafka transport."""

import math
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from typing import Any

from kafka import KafkaProducer, errors

from holue.transport.contract import Stages
from holue.transport.kafka_bulk import send_all
from holue.transport.kafka_partitions import warm_up

TRANSACTION_MS = 10_000  # after which the broker may abort a dead worker's, which holds up readers
RETRY_MS = 20  # a transaction that follows another at once is often told to try again
TICK = 0.25


class Writer:
    """Its calls wait for the broker. `close` ends that wait, from any thread."""

    def __init__(self, options: Mapping[str, Any], group: str | None) -> None:
        """With a group, it writes in transactions."""
        self._options = {**options, "linger_ms": 0}  # it is given whole batches
        if group:
            # The group's generation fences a stale worker, so the id need only be its own.
            self._options["transactional_id"] = f"{group}-{uuid.uuid4().hex[:12]}"
            self._options.setdefault("transaction_timeout_ms", TRANSACTION_MS)
            self._options.setdefault("retry_backoff_ms", RETRY_MS)
        warm_up()
        self._open()

    def send(self, stages: Stages) -> None:
        """Each stage is stored before the next is sent."""
        for stage in filter(None, stages):
            self._await(send_all(self._producer, stage), math.inf)  # the producer has a timeout

    def transact(self, stages: Stages, offsets: Mapping[Any, Any], member: Any) -> None:
        """If it raises, the transaction may have gone either way: call `settle`."""
        producer = self._producer
        self._is_unsettled = True
        producer.begin_transaction()
        self.send([[output for stage in stages for output in stage]])  # all appear at once

        def commit() -> None:
            if offsets:
                producer.send_offsets_to_transaction(offsets, member)
            producer.commit_transaction()

        # kafka-python's transactional calls have no timeout of their own.
        self._await(_in_background(commit), self._options["transaction_timeout_ms"] / 1000)
        self._is_unsettled = False

    def settle(self) -> None:
        """A new producer under the same id makes the broker finish or abort the old one's work."""
        if self._is_unsettled:
            self.close()
            self._open()

    def close(self) -> None:
        self._is_closed = True
        try:
            self._producer.close(timeout=1)
        except errors.KafkaTimeoutError:  # what is unsent belongs to a batch that has failed
            self._producer._sender.force_close()

    def _open(self) -> None:
        self._producer = KafkaProducer(**self._options)
        self._is_closed = self._is_unsettled = False
        if "transactional_id" in self._options:
            _keep_requests(self._producer._sender._client)
            try:
                self._producer.init_transactions()
            except BaseException:
                self.close()
                raise

    def _await(self, answer: Future[None], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not wait([answer], TICK).done:
            if self._is_closed or time.monotonic() > deadline:
                raise errors.KafkaTimeoutError("the broker did not answer in time")
        answer.result()


def _in_background(call: Callable[[], None]) -> Future[None]:
    """On a daemon thread, since the call may never return."""
    ended = Future[None]()

    def run() -> None:
        try:
            call()
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)

    Thread(target=run, daemon=True).start()
    return ended


def _keep_requests(client: Any) -> None:
    """kafka-python 3.0 drops a transaction's request if waiting for a dead coordinator raises, and
    whatever needs its answer then waits for minutes. Told "not ready", it looks for the new one.
    """
    await_ready = client.await_ready

    def answer(*arguments: Any, **options: Any) -> bool:
        with suppress(errors.KafkaConnectionError):
            return await_ready(*arguments, **options)
        time.sleep(TICK)
        return False

    client.await_ready = answer
