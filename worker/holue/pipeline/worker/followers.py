"""Gives scored posts to their accounts, and to the observations that all workers share."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from redis import Redis

from holue.erasure.refusals import SentPost, storing
from holue.messages import Item
from holue.pipeline.observing import Observer
from holue.pipeline.scorer import Choices, Scored, Scorer
from holue.pipeline.tracking import Purpose, tracker_for
from holue.redis.pause import Pause
from holue.settings import Settings
from holue.transport.contract import Place, Record
from holue.waves.observations import Observed
from holue.waves.store import WaveStore


class Taken(NamedTuple):
    pieces: list[Scored]
    is_whole: bool = True  # neither accounts nor waves have missed any of it


class Followers:
    """Giving them a post twice changes nothing."""

    def __init__(
        self,
        settings: Settings,
        scorer: Scorer,
        redis: Redis,
        observer: Observer | None,
        purpose: Purpose,
    ) -> None:
        self.tracker = tracker_for(settings, scorer, redis, purpose)
        self._redis, self._scorer = redis, scorer
        self._observer, self._waves = observer, WaveStore(redis, settings)
        self._pause = Pause("posts are not reaching the search for waves for now")

    def score(self, items: Sequence[Item], records: Sequence[Record]) -> Taken:
        """Scores the items of these records, each with its account, and observes them."""
        places = (Place(record.partition, record.offset) for record in records)
        pieces, is_whole = self._scorer.score(items, Choices(follow=self.tracker)), True
        for piece in pieces:
            if self.tracker and piece.table and self.tracker.pop_missed(piece.table):
                is_whole = False
            if self._observer:
                own = [*islice(places, len(piece.decisions))]
                is_whole &= self._observe(self._observer, piece, own)
        return Taken(pieces, is_whole)

    def _observe(self, observer: Observer, scored: Scored, places: Sequence[Place]) -> bool:
        if not scored.table:
            return True
        if self._pause:
            return False
        oldest = self._waves.clock() - self._waves.life
        with self._scorer.metrics.timing("observe"), self._pause.on_failure():
            observed = observer.observe(scored.table, places, scored.decisions, oldest)
            return self._store(observed)
        return False

    def _store(self, observed: Observed) -> bool:
        sent = [SentPost(x.at, x.id, x.author, [x.text_hash]) for x in observed.posts]
        with storing(self._redis, sent, self._waves.erase) as erased:
            return self._waves.observe(observed.without(erased) if any(erased) else observed)
