"""Reads the posts that accounts and waves have missed from the items topic, and scores them again.

Their decisions stand, so nothing is published.
"""

import logging
from contextlib import suppress

from redis import Redis, RedisError

from holue.consumers.missed import MissedPosts, Stretch
from holue.consumers.runner import Job, holding
from holue.messages import Item
from holue.pipeline.observing import Observer
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.followers import Followers
from holue.pipeline.worker.quarantine import CRASHES, Quarantine
from holue.redis.turn import Turn
from holue.settings import Settings
from holue.telemetry.metrics import Metrics
from holue.transport.contract import Place, Record
from holue.transport.decoding import decode
from holue.transport.lookup import Lookup
from holue.waves.store import WaveStore
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

STEP_SECONDS = 5  # while there is nothing to do, or Redis does not take it
TURN_SECONDS = 15
OLDEST = 100  # stretches, among which a worker looks for one that no other is at


class Surveying(Job):
    """Keeps the list of what was missed complete, and within its limit."""

    def __init__(self, settings: Settings, redis: Redis, metrics: Metrics) -> None:
        name = "counting the posts that accounts and waves have missed"
        super().__init__(name, self.step, STEP_SECONDS, end=self._leave)
        self._missed, self._metrics = MissedPosts(redis, settings), metrics
        self._turn = Turn(redis, f"{self._missed.key}:turn", TURN_SECONDS)
        self._positions = None
        if settings.brokers:
            from holue.transport.kafka_positions import GroupPositions

            self._positions = GroupPositions(settings)

    def begin(self) -> None:
        """The first worker that follows a topic says from where. If it cannot, a step will."""
        with suppress(RedisError, HolueError):
            if not self._missed.has_begun():
                self._note_committed()

    def step(self) -> None:
        if self._turn.take():
            self._note_committed()
            _count_lost(self._metrics, self._missed.trim(), "too many stretches wait")
        self._metrics.missed.set(sum(each.size for each in self._missed.stretches()))

    def _note_committed(self) -> None:
        if self._positions:
            self._missed.note_committed(self._positions.read())

    def _leave(self) -> None:
        if self._positions:
            self._positions.close()
        self._turn.give_up()


class CatchingUp(Job):
    """Every worker helps, and each partition has one at a time, so its posts keep their order."""

    def __init__(
        self, settings: Settings, scorer: Scorer, redis: Redis, observer: Observer | None
    ) -> None:
        self._lookup = Lookup(settings, redis)
        name = "catching up on accounts and waves"
        super().__init__(name, self.step, STEP_SECONDS, end=self._lookup.close)
        self._settings, self._scorer, self._redis = settings, scorer, redis
        self._missed, self._waves = MissedPosts(redis, settings), WaveStore(redis, settings)
        self._followers = Followers(settings, scorer, redis, observer, "catching up")
        self._quarantine = Quarantine(redis, f"{settings.group}:catching-up", scorer.batch_size)

    def step(self) -> bool:
        """One batch of the oldest stretch that it can have. True if that got through."""
        oldest_of: dict[int, Stretch] = {}
        for stretch in self._missed.stretches(OLDEST):
            oldest_of.setdefault(stretch.partition, stretch)
        if not oldest_of:
            self._lookup.close()
            return False
        if self._settings.track_waves and not self._waves.has_room():
            return False
        for partition, stretch in oldest_of.items():
            turn = Turn(self._redis, f"{self._missed.key}:turn:{partition}", TURN_SECONDS)
            with holding(turn) as is_ours:
                if is_ours:
                    return self._catch_up(stretch)
        return False

    def _catch_up(self, stretch: Stretch) -> bool:
        most = 1 if self._quarantine.careful else self._scorer.batch_size
        places, self._lookup.deleted = stretch.places(most), 0
        if not self._follow_with_care(self._read(places)):
            return False
        # Retention may have deleted millions, so all of those are passed over at once.
        expired = min(self._lookup.first_offset, stretch.end) - stretch.first
        self._missed.note_caught_up(stretch, max(len(places), expired))
        deleted = max(self._lookup.deleted, expired)
        _count_lost(self._scorer.metrics, deleted, "the topic no longer has them")
        return True

    def _follow_with_care(self, records: list[Record]) -> bool:
        """An item that kills the process would otherwise kill every worker, again and again."""
        if not records:
            return True
        if self._quarantine.careful:
            with self._quarantine.attempt(records[0]) as crashes:
                if crashes < CRASHES:
                    return self._follow(records)
            _count_lost(self._scorer.metrics, 1, "scoring ends the worker")
            return True
        self._quarantine.notice([records[0]._replace(resumed=True)])
        try:
            return not self._quarantine.careful and self._follow(records)
        finally:
            self._quarantine.let_go()

    def _follow(self, records: list[Record]) -> bool:
        items, record_of = [], {}
        for record in records:
            item = decode(record, self._settings)
            if isinstance(item, Item):
                items.append(item)
                record_of[item.decision_id] = record
        for batch in self._scorer.batches(items):
            own = [record_of[item.decision_id] for item in batch]
            if not self._followers.score(batch, own).is_whole:
                return False
        return True

    def _read(self, places: list[Place]) -> list[Record]:
        try:
            return [*self._lookup.read(places)]
        except HolueError:
            self._lookup.close()
            raise


def _count_lost(metrics: Metrics, count: int, cause: str) -> None:
    if count:
        metrics.missed_for_good.inc(count)
        log.error("%d posts will never reach their accounts or the waves: %s", count, cause)
