"""A worker's part in following accounts and waves. Deciding never waits for Redis to come back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from redis import Redis, RedisError

from holue.consumers.missed import MissedPosts
from holue.consumers.runner import Job, running
from holue.messages import Item
from holue.pipeline.deciding import Decisions
from holue.pipeline.observing import Observer
from holue.pipeline.scorer import Scorer
from holue.pipeline.table import Table
from holue.pipeline.worker.catching_up import CatchingUp, Surveying
from holue.pipeline.worker.followers import Followers, Taken
from holue.pipeline.worker.searching import WaveSearch
from holue.redis.pause import Pause
from holue.settings import Settings
from holue.transport.contract import Interrupted, Place, Record

STOP_SECONDS = 2  # for the marks to be forgotten a last time


class Following:
    """While it is `running`, `score` each batch, `note` it, and say when it is `published`."""

    def __init__(self, settings: Settings, scorer: Scorer, redis: Redis) -> None:
        self._settings, self._scorer, self._redis = settings, scorer, redis
        self._observer = Observer(scorer) if settings.track_waves else None
        self._missed = MissedPosts(redis, settings)
        self._pause = Pause("what accounts and waves have missed will be worked out later")
        self._is_noting = False
        self._next: dict[int, int] = {}  # by partition, the offset after the last that was noted

    def warm_up(self, table: Table) -> None:
        """Nothing is stored."""
        if self._observer:
            self._observer.observe(table, [Place(0, 0)] * len(table), None)

    def running(self, replaying: bool) -> AbstractContextManager[None]:
        """Enter it before the first poll. A replay is scored with its accounts, and that is all."""
        settings, scorer, redis = self._settings, self._scorer, self._redis
        if replaying:
            self._followers = Followers(settings, scorer, redis, None, "replaying")
            self._is_noting = False
            return nullcontext()
        self._followers = Followers(settings, scorer, redis, self._observer, "deciding")
        self._is_noting = settings.track_authors or settings.track_waves
        if self._is_noting:
            return running(self._jobs())
        # So that what it decides is never caught up on. Once would not do: in a rolling restart,
        # a worker that still follows sets the marks again.
        forget = self._missed.forget_marks
        return running([Job("ending the following of posts", forget, end=forget)], STOP_SECONDS)

    def score(self, items: Sequence[Item], records: Sequence[Record]) -> Taken:
        """Several threads can call it at once."""
        return self._followers.score(items, records)

    def published(self, decisions: Decisions) -> None:
        if self._followers.tracker:
            self._followers.tracker.published(decisions)

    def note(self, records: Sequence[Record], were_followed: bool) -> None:
        """For each batch in order, before it is acknowledged."""
        if not self._is_noting:
            return
        if self._settings.brokers:
            self._note_on_kafka(records, were_followed)
        elif not were_followed:
            try:
                self._missed.note_missed([str(each.offset) for each in records])
            except RedisError as error:  # which is the topic too, so the batch comes again
                raise Interrupted(f"cannot use Redis: {error}") from error

    def _jobs(self) -> list[Job]:
        settings, scorer, redis = self._settings, self._scorer, self._redis
        surveying = Surveying(settings, redis, scorer.metrics)
        surveying.begin()
        jobs = [surveying, CatchingUp(settings, scorer, redis, self._observer)]
        if self._observer:
            jobs.append(WaveSearch(settings, redis, self._observer, scorer.metrics))
        return jobs

    def _note_on_kafka(self, records: Sequence[Record], were_followed: bool) -> None:
        offsets = self._offsets_of(records)
        if were_followed and not self._pause:
            with self._pause.on_failure():
                self._missed.note_followed(offsets)

    def _offsets_of(self, records: Sequence[Record]) -> dict[int, range]:
        """A range joins on to the last batch's, over the offsets that hold no item."""
        firsts = self._next | {x.partition: int(x.offset) for x in records if x.resumed}
        lasts = {each.partition: each.offset for each in records}
        ends = {partition: int(last) + 1 for partition, last in lasts.items()}
        self._next |= ends
        return {
            partition: range(firsts.get(partition, end), end) for partition, end in ends.items()
        }
