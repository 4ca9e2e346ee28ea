"""The producing half of the Kafka transport."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from typing import Any

from kafka import KafkaProducer, errors

from holue.transport.contract import Output

TRANSACTION_MS = 10_000  # after which the broker may abort a dead worker's, which holds up readers
TICK = 0.25


class Writer:
    """`waiting` is called now and then while the broker has yet to answer."""

    def __init__(
        self, options: Mapping[str, Any], group: str | None, waiting: Callable[[], None]
    ) -> None:
        """With a group, it writes in transactions."""
        self._options, self._waiting = dict(options), waiting
        if group:
            # The group's generation fences a stale worker, so the id need only be its own.
            self._options["transactional_id"] = f"{group}-{uuid.uuid4().hex[:12]}"
            self._options.setdefault("transaction_timeout_ms", TRANSACTION_MS)
        self._open()

    def send(self, outputs: Sequence[Output]) -> None:
        send = self._producer.send
        futures = [send(each.topic, each.value, each.key, [*each.headers]) for each in outputs]
        for future in futures:
            while not future.is_done:
                with suppress(errors.KafkaTimeoutError):
                    self._producer.flush(timeout=TICK)
                self._waiting()
            if future.failed():  # flush() does not say
                raise future.exception

    def transact(self, outputs: Sequence[Output], offsets: Mapping[Any, Any], member: Any) -> None:
        """If it raises, the transaction may have gone either way: call `settle`."""
        producer = self._producer
        producer.begin_transaction()
        self.send(outputs)
        if offsets:
            self._bounded(lambda: producer.send_offsets_to_transaction(offsets, member))
        self._bounded(producer.commit_transaction)

    def settle(self) -> None:
        """A new producer under the same id makes the broker finish or abort the old one's work."""
        self.close()
        self._open()

    def close(self) -> None:
        try:
            self._producer.close(timeout=1)
        except errors.KafkaTimeoutError:  # what is unsent belongs to a batch that has failed
            self._producer._sender.force_close()

    def _open(self) -> None:
        self._producer = KafkaProducer(**self._options)
        if "transactional_id" in self._options:
            _keep_requests(self._producer._sender._client)
            try:
                self._producer.init_transactions()
            except BaseException:
                self.close()
                raise

    def _bounded(self, call: Callable[[], None]) -> None:
        """kafka-python's transactional calls have no timeout of their own."""
        done: Future[None] = Future()

        def run() -> None:
            try:
                call()
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        Thread(target=run, daemon=True).start()
        for _ in range(round(self._options["transaction_timeout_ms"] / 1000 / TICK) + 1):
            if wait([done], TICK).done:
                return done.result()
            self._waiting()
        raise errors.KafkaTimeoutError("the transaction did not end in time")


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
