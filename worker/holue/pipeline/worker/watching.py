"""A worker's part in finding waves: it adds its observations to those that all share in Redis."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from threading import Event, Lock, Thread

from more_itertools import consume
from redis import Redis

from holue.erasure.refusals import Sent, storing
from holue.messages import Item
from holue.pipeline.observing import Observer
from holue.pipeline.scorer import Scored, Scorer
from holue.pipeline.worker.searching import TURN_SECONDS, WaveSearch
from holue.redis.pause import Pause
from holue.settings import Settings
from holue.telemetry.logs import where
from holue.transport.contract import Place
from holue.transport.decoding import Decoded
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

    def observe(self, batch: Sequence[Decoded], scored: Scored) -> None:
        """Before the batch is acknowledged, so that a crash loses none of it."""
        found = [
            (item, Place(r.partition, r.offset)) for r, item in batch if isinstance(item, Item)
        ]
        if not found:
            return
        with self._metrics.stage.labels("observe").time():
            items, places = zip(*found, strict=True)
            oldest = self._store.clock() - self._store.life
            self._send([x for x in self._observer.observe(items, places, scored) if x.at > oldest])

    def warm_up(self, items: Sequence[Item], scored: Scored) -> None:
        """Nothing is stored."""
        consume(self._observer.observe(items, [Place(0, 0)] * len(items), scored))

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
