"""The worker's loop. This thread polls and publishes, in order, while two others score."""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from itertools import islice
from threading import Event
from typing import NamedTuple

from redis import Redis, RedisError

from holue.messages import Item, text_item
from holue.pipeline.deciding import Decisions
from holue.pipeline.matches import ACTIONS
from holue.pipeline.reasons import Reason, has
from holue.pipeline.scorer import Choices, Scored, Scorer
from holue.pipeline.tracking import following
from holue.pipeline.worker.buckets import sharing
from holue.pipeline.worker.budget import ReviewBudget
from holue.pipeline.worker.dead_letters import Flood
from holue.pipeline.worker.live_shares import LiveShares
from holue.pipeline.worker.quarantine import CRASHES, Quarantine
from holue.pipeline.worker.replay import Replay
from holue.pipeline.worker.routing import Router
from holue.pipeline.worker.traffic import Traffic
from holue.pipeline.worker.watching import WaveWatch
from holue.settings import Settings
from holue.telemetry.health import Health
from holue.text.batching import batched
from holue.text.json_values import Unreadable
from holue.transport.contract import Output, Transport
from holue.transport.decoding import Decoded, decode
from holue.transport.redis_texts import StreamTexts
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

TICK = 0.25  # seconds: how long the loop goes without looking up
GLANCE = 0.02  # and, while a batch is being scored, without polling for the next
THREADS = 2  # one batch is tokenised and scored while the other is in the backbone
DEPTH = 3  # batches between polling and publishing
CHECK_SECONDS = 5
REPORT_SECONDS = 60
MIGRATE_SECONDS = 30  # between tries, while a worker waits for its galleries
WARMING = "Is anything wrong with my order? Call +44 7700 900123, or look at shop.example/orders"


class _Flight(NamedTuple):
    batch: list[Decoded]
    scored: Future[list[Scored]]
    began: float


def wait_for_galleries(
    scorer: Scorer, stop: Event, health: Health, migrate: Callable[[], None]
) -> bool:
    """False if stopped first."""
    said, tried, health.waiting_for = "", -math.inf, "a gallery"
    while not stop.is_set():
        if time.monotonic() - tried > MIGRATE_SECONDS:
            with health.busy_with("a migration"):
                try:
                    migrate()
                except RedisError as error:
                    log.warning("cannot migrate the galleries now: %s", error)
            tried = time.monotonic()
        health.beat()
        try:
            scorer.watcher.refresh()
            return not stop.is_set()
        except HolueError as error:
            if str(error) != said:
                log.warning("waiting: %s", said := str(error))
        stop.wait(2 * TICK)
    return False


class Worker:
    def __init__(
        self, settings: Settings, scorer: Scorer, redis: Redis, health: Health | None = None
    ) -> None:
        self._settings, self._scorer, self._metrics = settings, scorer, scorer.metrics
        self._health = health or Health(settings.hung_seconds)
        self._traffic = Traffic(redis, settings.topic_prefix)
        self._shares = LiveShares(redis, settings.topic_prefix)
        self._budget = budget = ReviewBudget(redis, settings.topic_prefix)
        self._metrics.cutoff.set_function(lambda: budget.allowed.cutoff)
        self._quarantine = Quarantine(redis, settings.group, (DEPTH + 1) * scorer.batch_size)
        self._jobs = [budget.share, self._traffic.share, self._shares.share]
        self._jobs += [] if settings.brokers else [StreamTexts(redis, settings).index]
        self._redis = redis
        self._watch = WaveWatch(settings, scorer, redis) if settings.track_waves else None
        self._flood = Flood(settings.max_dead_share)
        self._waiting, self._flights = list[Decoded](), deque[_Flight]()
        self._oldest = self._checked = self._reported = time.monotonic()
        self.counts = Counter(decided=0, pending=0, dead_letters=0, tombstones=0, textless=0)

    def warm_up(self) -> None:
        """Load what the first batch needs before joining the group, where partitions would wait."""
        items, snapshots = [text_item(WARMING)], self._scorer.watcher.refresh()
        # Against named snapshots no rule is applied, so none can count as having failed.
        if snapshots:
            self._scorer.score(items, Choices(against=snapshots))
        table = self._scorer.read(items)
        if self._watch:
            self._watch.warm_up(table)

    def run(self, transport: Transport, stop: Event, replay: Replay | None = None) -> None:
        """Until `stop` is set, which lets the batches under way finish, or a replay ends."""
        self._transport, self._waiting, flights = transport, [], self._flights
        settings, kept = self._settings, replay.kept if replay else set()
        self._router = Router(settings.topics, transport.limit, settings.sample_rate, kept)
        self._checked = -math.inf
        self._epoch, self._replay = transport.epoch, replay
        self._follow = following(self._settings, self._scorer, self._redis, replaying=bool(replay))
        self._watch = None if replay else self._watch
        flights.clear()
        with (
            self._watch.searching() if self._watch else nullcontext(),
            ThreadPoolExecutor(THREADS) as threads,
            sharing(*self._jobs),
        ):
            while flights or not (stop.is_set() or (transport.finished and not self._waiting)):
                self._health.beat(flights[0].began if flights else None)
                if not stop.is_set():
                    self._poll()
                started = not stop.is_set() and self._dispatch(threads)
                transport.keep_alive()
                if flights and flights[0].scored.done():
                    self._publish(flights.popleft())
                elif flights and not started:
                    self._await(TICK if self._full or stop.is_set() else GLANCE)
                self._check()
        self._quarantine.let_go()
        log.info("stopped: %s", self._summary())

    def away(self, cause: object = None) -> None:
        missing = "the broker" if self._settings.brokers else "Redis"
        self._wait_for(f"{missing} ({cause})" if cause else missing)
        self._health.beat()
        self._quarantine.let_go()

    def _wait_for(self, missing: str | None) -> None:
        self._health.waiting_for = missing
        self._metrics.connected.set(missing is None)

    @property
    def _full(self) -> bool:
        return len(self._waiting) >= self._scorer.batch_size

    def _poll(self) -> None:
        transport, room = self._transport, self._scorer.batch_size - len(self._waiting)
        if room > 0 and not transport.finished:
            patience = min(self._time_left(), TICK) if self._waiting else TICK
            records = transport.poll(room, 0 if self._flights else max(patience, 0))
            if self._epoch != transport.epoch:
                self._epoch, self._waiting = transport.epoch, []
                self._quarantine.let_go()
            if records:
                self._oldest = self._oldest if self._waiting else time.monotonic()
                self._quarantine.notice(records)
                with self._metrics.stage.labels("decode").time():
                    read = [(each, decode(each, self._settings)) for each in records]
                if self._replay:
                    read = [each for each in read if not self._replay.passes_over(each)]
                self._waiting += read

    def _await(self, seconds: float) -> None:
        """Until there is a batch to publish, or another thread is free."""
        first, *later = (flight.scored for flight in self._flights)
        wait([first, *(job for job in later if not job.done())], seconds, FIRST_COMPLETED)

    def _time_left(self) -> float:
        return self._oldest + self._settings.batch_wait_ms / 1000 - time.monotonic()

    def _dispatch(self, threads: ThreadPoolExecutor) -> bool:
        """An idle thread takes what there is. While all are busy, the next batch grows."""
        careful, waiting = self._quarantine.careful, self._waiting
        if not waiting or len(self._flights) >= (1 if careful else DEPTH):
            return False
        idle = sum(not flight.scored.done() for flight in self._flights) < THREADS
        most = 1 if careful else len(waiting)
        batch = next(batched(waiting, _texts, most, self._scorer.batch_characters))
        if not (self._full or len(batch) < len(waiting) or (idle and self._time_left() <= 0)):
            return False
        self._waiting = waiting[len(batch) :]
        job = threads.submit(self._score, batch, careful)
        self._flights.append(_Flight(batch, job, time.monotonic()))
        return True

    def _score(self, batch: list[Decoded], careful: bool) -> list[Scored]:
        items = [item for _, item in batch if isinstance(item, Item)]
        attempt = self._quarantine.attempt(batch[0][0]) if careful else nullcontext(0)
        with attempt as crashes:
            if crashes < CRASHES:
                return self._scorer.score(items, Choices(follow=self._follow))
            return self._scorer.give_up(items, with_rules=crashes == CRASHES)

    def _publish(self, flight: _Flight) -> None:
        batch, pieces = flight.batch, flight.scored.result()
        unreadable = [(record, item) for record, item in batch if isinstance(item, Unreadable)]
        dead = (isinstance(item, Unreadable) for _, item in batch)
        self._flood.check(dead, unreadable and unreadable[-1][1])
        first = [self._router.dead_letter(record, str(cause)) for record, cause in unreadable]
        last, decided = list[Output](), list[Decisions]()
        readable = (record for record, item in batch if isinstance(item, Item))
        for piece in pieces:
            records = list(islice(readable, len(piece.decisions)))
            if self._watch:
                self._watch.observe(records, piece)
            if self._replay:
                decisions, recalled = self._replay.apply(piece.decisions)
            else:
                decisions, recalled = self._budget.apply(piece.decisions), set()
            copies, outputs = self._router.route(records, decisions, recalled)
            first += copies
            last += outputs
            decided.append(decisions)
        with self._metrics.timing("publish"):
            if not self._transport.publish([first, last], [record for record, _ in batch]):
                return
        self._wait_for(None)
        for piece, decisions in zip(pieces, decided, strict=True):
            if self._follow:
                self._follow.published(decisions)
            if not self._replay:
                self._traffic.count(decisions)
                self._shares.count(piece.evidence)
            self._count(decisions)
        tombstones = sum(record.value is None for record, _ in batch)
        textless = len(batch) - len(last) - len(unreadable) - tombstones
        self._metrics.batch.observe(len(batch))
        self._metrics.dead_letters.inc(len(unreadable))
        self._metrics.tombstones.inc(tombstones)
        self._metrics.textless.inc(textless)
        self.counts.update(dead_letters=len(unreadable), tombstones=tombstones, textless=textless)
        if time.monotonic() - self._reported > REPORT_SECONDS:
            self._reported = time.monotonic()
            log.info("so far: %s", self._summary())

    def _count(self, decisions: Decisions) -> None:
        metrics = self._metrics
        kinds = Counter(zip(decisions.severity.tolist(), decisions.pending.tolist(), strict=True))
        for (severity, pending), count in kinds.items():
            metrics.decisions.labels(ACTIONS[severity], "pending" if pending else "final").inc(
                count
            )
        metrics.p_error.observe(decisions.p_error)
        metrics.failed.inc(has(decisions.reasons, Reason.SCORING_FAILED).sum())
        metrics.age.observe(time.time() - min(item.at for item in decisions.items).timestamp())
        self.counts.update(decided=len(decisions), pending=int(decisions.pending.sum()))

    def _check(self) -> None:
        """After an outage, a worker is ready once it has published, or has nothing to publish."""
        if time.monotonic() - self._checked < (1 if self._health.waiting_for else CHECK_SECONDS):
            return
        self._scorer.watcher.refresh()  # so that an idle worker is current too
        backlog, self._checked = self._transport.backlog(), time.monotonic()
        waiting = backlog.waiting + len(self._waiting) + sum(len(f.batch) for f in self._flights)
        self._metrics.lag.set(waiting)
        if (missing := self._transport.waiting_for) or not waiting:
            self._wait_for(missing)
        if backlog.lost:
            self._metrics.lost.inc(backlog.lost)
            log.error("retention deleted %d items before they were read", backlog.lost)

    def _summary(self) -> str:
        return " ".join(f"{name}={count}" for name, count in self.counts.items())


def _texts(decoded: Decoded) -> list[str]:
    return decoded[1].texts if isinstance(decoded[1], Item) else []
