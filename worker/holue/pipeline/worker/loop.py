"""The worker's loop. It moves batches on, in order, and waits for none of them.

A batch is gathered on this thread, scored on one of two others, routed here, stored by the
transport, and counted here.
"""

import logging
import math
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from threading import Event
from typing import Any, NamedTuple

from redis import Redis

from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.batch_steps import BatchSteps, Routed
from holue.pipeline.worker.followers import Taken
from holue.pipeline.worker.gathering import PolledBatch, Waiting
from holue.pipeline.worker.quarantine import Quarantine
from holue.pipeline.worker.replay import Replay
from holue.settings import Settings
from holue.telemetry.health import Health
from holue.transport.contract import Transport

log = logging.getLogger(__name__)

TICK = 0.25  # seconds: how long the loop goes without looking up
GLANCE = 0.02  # and, while a batch is under way, without polling for the next
THREADS = 2  # one batch is tokenised and scored while the other is in the backbone
DEPTH = 3  # batches under way, besides the one that is being gathered
CHECK_SECONDS = 5


class _Scoring(NamedTuple):
    batch: PolledBatch
    scored: Future[Taken]


class _Storing(NamedTuple):
    batch: PolledBatch
    routed: Routed
    stored: Future[bool]
    since: float


class Worker:
    def __init__(
        self, settings: Settings, scorer: Scorer, redis: Redis, health: Health | None = None
    ) -> None:
        self._settings, self._scorer, self._metrics = settings, scorer, scorer.metrics
        self._health = health or Health(settings.hung_seconds)
        self._steps = BatchSteps(settings, scorer, redis)
        self._quarantine = Quarantine(redis, settings.group, (DEPTH + 1) * scorer.batch_size)
        wait_seconds = settings.batch_wait_ms / 1000
        self._waiting = Waiting(scorer.batch_size, scorer.batch_characters, wait_seconds)
        self._scoring, self._storing = deque[_Scoring](), deque[_Storing]()
        self.counts = self._steps.counting.counts

    def warm_up(self) -> None:
        self._steps.warm_up()

    def run(self, transport: Transport, stop: Event, replay: Replay | None = None) -> None:
        """Until `stop` is set, which lets the batches under way finish, or a replay ends."""
        self._transport, self._epoch, self._checked = transport, transport.epoch, -math.inf
        for left_by_an_outage in self._waiting, self._scoring, self._storing:
            left_by_an_outage.clear()
        with self._steps.session(transport, replay), ThreadPoolExecutor(THREADS) as threads:
            while self._under_way or not (stop.is_set() or self._is_finished):
                self._health.beat(self._under_way[0].began if self._under_way else None)
                if not stop.is_set():
                    self._poll()
                if not stop.is_set() and self._seconds_to_next_batch() == 0:
                    self._start_scoring(threads)
                else:
                    self._await_a_batch(stop)
                self._submit_scored()
                self._finish_stored()
                transport.keep_alive()  # which acknowledges them, before another batch is begun
                self._check()
        self._quarantine.let_go()
        self._steps.counting.report("stopped")

    def away(self, cause: object = None) -> None:
        missing = "the broker" if self._settings.brokers else "Redis"
        self._lacks(f"{missing} ({cause})" if cause else missing)
        self._health.beat()
        self._quarantine.let_go()

    @property
    def _under_way(self) -> list[PolledBatch]:
        """Oldest first."""
        return [each.batch for each in self._storing] + [each.batch for each in self._scoring]

    @property
    def _is_finished(self) -> bool:
        return not self._waiting and self._transport.finished

    def _poll(self) -> None:
        transport, waiting = self._transport, self._waiting
        if waiting.room <= 0 or transport.finished:
            return
        seconds = 0 if self._under_way else min(self._seconds_to_next_batch(), TICK)
        records = transport.poll(waiting.room, seconds)
        if self._epoch != transport.epoch:
            self._epoch = transport.epoch
            waiting.clear()
            self._quarantine.let_go()
        if records:
            self._quarantine.notice(records)
            waiting.add(self._steps.read(records))

    def _seconds_to_next_batch(self) -> float:
        """An idle thread takes what there is. While all are busy, the next batch grows."""
        depth = 1 if self._quarantine.careful else DEPTH
        if not self._waiting or len(self._under_way) >= depth:
            return math.inf
        if self._waiting.fills_a_batch or self._quarantine.careful:
            return 0
        busy = sum(not each.scored.done() for each in self._scoring)
        return self._waiting.seconds_left if busy < THREADS else math.inf

    def _start_scoring(self, threads: ThreadPoolExecutor) -> None:
        careful = self._quarantine.careful
        batch = self._waiting.take(alone=careful)
        self._scoring.append(_Scoring(batch, threads.submit(self._score, batch, careful)))

    def _score(self, batch: PolledBatch, careful: bool) -> Taken:
        attempt = self._quarantine.attempt(batch.records[0]) if careful else nullcontext(0)
        with attempt as crashes:
            return self._steps.score(batch, crashes)

    def _await_a_batch(self, stop: Event) -> None:
        """Until one can move on or a thread is free, or it is time to poll or to begin another."""
        if not self._under_way:
            return
        awaited: list[Future[Any]] = [each.stored for each in self._storing]
        for place, (_, scored) in enumerate(self._scoring):
            if place == 0 or not scored.done():
                awaited.append(scored)
        if stop.is_set() or self._waiting.room <= 0:
            seconds = TICK
        else:
            seconds = min(self._seconds_to_next_batch(), GLANCE)
        wait(awaited, seconds, FIRST_COMPLETED)

    def _submit_scored(self) -> None:
        while self._scoring and self._scoring[0].scored.done():
            batch, scored = self._scoring.popleft()
            since = time.monotonic()
            stages, routed = self._steps.route(batch, scored.result())
            stored = self._transport.submit(stages, batch.records)
            self._storing.append(_Storing(batch, routed, stored, since))

    def _finish_stored(self) -> None:
        while self._storing and self._storing[0].stored.done():
            batch, routed, stored, since = self._storing.popleft()
            if stored.result():  # or it is void, and will be polled again
                self._metrics.stage.labels("publish").observe(time.monotonic() - since)
                self._lacks(None)
                self._steps.count(batch, routed)

    def _check(self) -> None:
        """After an outage, a worker is ready once it has published, or has nothing to publish."""
        if time.monotonic() - self._checked < (1 if self._health.waiting_for else CHECK_SECONDS):
            return
        self._scorer.watcher.refresh()  # so that an idle worker is current too
        backlog, self._checked = self._transport.backlog(), time.monotonic()
        lag = backlog.waiting + len(self._waiting) + sum(map(len, self._under_way))
        self._metrics.lag.set(lag)
        missing = self._transport.waiting_for
        if missing or not lag:
            self._lacks(missing)
        if backlog.lost:
            self._metrics.lost.inc(backlog.lost)
            log.error("retention deleted %d items before they were read", backlog.lost)

    def _lacks(self, missing: str | None) -> None:
        self._health.waiting_for = missing
        self._metrics.connected.set(missing is None)
