"""A worker's part in finding waves: it adds its observations to those that all share in Redis."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from threading import Event, Lock, Thread

from more_itertools import consume
from redis import Redis

from holue.erasure.refusals import Sent, storing
from holue.pipeline.observing import Observer
from holue.pipeline.scorer import Scored, Scorer
from holue.pipeline.table import Table
from holue.pipeline.worker.searching import TURN_SECONDS, WaveSearch
from holue.redis.pause import Pause
from holue.settings import Settings
from holue.telemetry.logs import where
from holue.transport.contract import Place, Record
from holue.waves.observations import Observation
from holue.waves.store import WaveStore

log = logging.getLogger(__name__)

STEP_SECONDS = 1.0
UNSENT = 10_000  # observations that wait for Redis to come back


class WaveWatch:
    def __init__(self, settings: Settings, scorer: Scorer, redis: Redis) -> None:
        self._settings, self._redis, self._metrics = settings, redis, scorer.metrics
        self._store, self._observer = WaveStore(redis, settings), Observer(scorer)
        self._unsent, self._lock = deque[Observation](maxlen=UNSENT), Lock()
        self._pause = Pause("the search for waves waits for Redis")

    def observe(self, records: Sequence[Record], scored: Scored) -> None:
        """Before the batch is acknowledged, so that a crash loses none of it."""
        if not scored.table:
            return
        with self._metrics.timing("observe"):
            places = [Place(each.partition, each.offset) for each in records]
            oldest = self._store.clock() - self._store.life
            observed = self._observer.observe(scored.table, places, scored.decisions)
            self._send([each for each in observed if each.at > oldest])

    def warm_up(self, table: Table) -> None:
        """Nothing is stored."""
        consume(self._observer.observe(table, [Place(0, 0)] * len(table), None))

    @contextmanager
    def searching(self) -> Iterator[None]:
        """In the background, whenever it is this worker's turn."""
        (thread := Thread(target=self._search, args=[stop := Event()], daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join(TURN_SECONDS)

    def _search(self, stop: Event) -> None:
        search = WaveSearch(self._settings, self._redis, self._observer, self._metrics)
        with self._pause.on_failure(), closing(search):
            stopped = False
            while not stopped:
                stopped = stop.wait(STEP_SECONDS)
                try:
                    self._send([])
                    with self._pause.on_failure():
                        while not self._pause and search.step():
                            pass
                except Exception as error:
                    log.error("the search for waves failed: %s", where(error))
                    stop.wait(TURN_SECONDS)

    def _send(self, observed: Sequence[Observation]) -> None:
        with self._lock, self._pause.on_failure():
            self._unsent += observed
            if self._unsent and not self._pause:
                sent = [Sent(x.at, x.id, x.author, [x.text_hash]) for x in self._unsent]
                with storing(self._redis, sent, self._store.erase) as erased:
                    pairs = zip(self._unsent, erased, strict=True)
                    self._store.observe([post for post, gone in pairs if not gone])
                self._unsent.clear()
