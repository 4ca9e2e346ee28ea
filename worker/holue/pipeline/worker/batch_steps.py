"""What a worker does with each batch: it reads, scores and routes it, and then counts it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from redis import Redis

from holue.accounts.store import InMemory
from holue.consumers.runner import Job, running
from holue.pipeline.deciding import Decisions
from holue.pipeline.scorer import Scored, Scorer
from holue.pipeline.tracking import Tracker
from holue.pipeline.warming import warm_up
from holue.pipeline.worker.buckets import SHARE_SECONDS
from holue.pipeline.worker.budget import ReviewBudget
from holue.pipeline.worker.counting import Counting
from holue.pipeline.worker.dead_letters import Flood
from holue.pipeline.worker.followers import Taken
from holue.pipeline.worker.following import Following
from holue.pipeline.worker.gathering import PolledBatch
from holue.pipeline.worker.live_shares import LiveShares
from holue.pipeline.worker.quarantine import CRASHES
from holue.pipeline.worker.replay import Replay
from holue.pipeline.worker.routing import Router
from holue.pipeline.worker.traffic import Traffic
from holue.settings import Settings
from holue.text.json_values import Unreadable
from holue.transport.contract import Output, Record, Stages, Transport
from holue.transport.decoding import Decoded, decode
from holue.transport.redis_texts import StreamTexts

STOP_SECONDS = 2  # for the last counts to reach Redis


class Routed(NamedTuple):
    """The lists have an entry for each piece in which the batch was scored."""

    pieces: list[Scored]
    decided: list[Decisions]  # as they are published, after the review budget


class BatchSteps:
    """`score` runs on several threads. The other steps take the batches in order, on one."""

    def __init__(self, settings: Settings, scorer: Scorer, redis: Redis) -> None:
        self._settings, self._scorer, self._redis = settings, scorer, redis
        self._budget = ReviewBudget(redis, settings.topic_prefix)
        self._traffic = Traffic(redis, settings.topic_prefix)
        self._shares = LiveShares(redis, settings.topic_prefix)
        self._flood = Flood(settings.max_dead_share)
        self._following = Following(settings, scorer, redis)
        self._jobs = self._background_jobs()
        self.counting = Counting(scorer.metrics)
        scorer.metrics.cutoff.set_function(lambda: self._budget.allowed.cutoff)

    def warm_up(self) -> None:
        """Before joining the group, where partitions would wait for it."""
        tracks = self._settings.track_authors
        follow = Tracker(self._settings, self._scorer, InMemory()) if tracks else None
        self._following.warm_up(warm_up(self._scorer, follow))

    @contextmanager
    def session(self, transport: Transport, replay: Replay | None) -> Iterator[None]:
        """The steps below are taken within this."""
        settings, kept = self._settings, replay.kept if replay else set()
        self._router = Router(settings.topics, transport.limit, settings.sample_rate, kept)
        self._replay = replay
        for job in self._jobs:  # the first batch needs the budget
            job.attempt()
        with self._following.running(replaying=bool(replay)), running(self._jobs, STOP_SECONDS):
            yield

    def read(self, records: Sequence[Record]) -> list[Decoded]:
        with self._scorer.metrics.timing("decode"):
            decoded = [(record, decode(record, self._settings)) for record in records]
        if self._replay:
            return [each for each in decoded if not self._replay.passes_over(each)]
        return decoded

    def score(self, batch: PolledBatch, crashes: int) -> Taken:
        """`crashes` counts the workers that have ended while they tried this batch."""
        if crashes < CRASHES:
            return self._following.score(batch.items, batch.item_records)
        return Taken(self._scorer.give_up(batch.items, with_rules=crashes == CRASHES))

    def route(self, batch: PolledBatch, taken: Taken) -> tuple[Stages, Routed]:
        """Two stages, so that no consumer sees `pending` before the review record exists."""
        is_dead = [isinstance(found, Unreadable) for _, found in batch.decoded]
        self._flood.check(is_dead, batch.unreadable and batch.unreadable[-1][1])
        first = [self._router.dead_letter(record, str(why)) for record, why in batch.unreadable]
        last, decided = list[Output](), list[Decisions]()
        remaining = iter(batch.item_records)
        for piece in taken.pieces:
            records = list(islice(remaining, len(piece.decisions)))
            if self._replay:
                decisions, recalled = self._replay.apply(piece.decisions)
            else:
                decisions, recalled = self._budget.apply(piece.decisions), set()
            copies, outputs = self._router.route(records, decisions, recalled)
            first += copies
            last += outputs
            decided.append(decisions)
        self._following.note(batch.records, taken.is_whole)
        return [first, last], Routed(taken.pieces, decided)

    def count(self, batch: PolledBatch, routed: Routed) -> None:
        """Once its outputs are stored."""
        for piece, decisions in zip(routed.pieces, routed.decided, strict=True):
            self._following.published(decisions)
            if not self._replay:
                self._traffic.count(decisions)
                self._shares.count(piece.evidence)
        self.counting.add(batch, routed.decided)

    def _background_jobs(self) -> list[Job]:
        sharing = {
            "sharing the review budget": self._budget.share,
            "sharing the counts": self._traffic.share,
            "sharing the evidence": self._shares.share,
        }
        jobs = [Job(name, share, SHARE_SECONDS, end=share) for name, share in sharing.items()]
        if not self._settings.brokers:
            index = StreamTexts(self._redis, self._settings).index
            jobs.append(Job("indexing the streams", index, end=index))
        return jobs
