"""Decides a wave's earlier posts again, once an admin has enrolled it."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing

from more_itertools import chunked
from redis import Redis

from holue.accounts.tracker import following
from holue.messages import Decision, Item
from holue.review.storage.queue import Queue
from holue.scoring.scorer import Scorer
from holue.settings import Settings
from holue.stream.decoding import decode
from holue.stream.replay import Replay
from holue.stream.routing import Router
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport
from holue.waves.store import WaveStore

log = logging.getLogger(__name__)

DELAY_SECONDS = 3  # for the posts that workers had in hand to reach their wave
TURN_SECONDS = 60
AT_ONCE = 64


class Redeciding:
    """It is a replay of those posts, which publishes the decisions that have the new class."""

    def __init__(self, settings: Settings, redis: Redis, scorer: Scorer) -> None:
        self._settings, self._redis, self._scorer = settings, redis, scorer
        self._waves, self._queue = WaveStore(redis, settings), Queue(redis, settings)
        self._name = uuid.uuid4().hex

    def those_due(self) -> None:
        for id_ in self._waves.enrolled_before(self._waves.clock() - DELAY_SECONDS):
            if self._waves.take_turn(id_, self._name, TURN_SECONDS):
                self.of_wave(id_)

    def of_wave(self, id_: str) -> int:
        """Gives how many its class caught."""
        settings, handling, caught = self._settings, self._waves.get(id_).handling, 0
        places = {
            p.decision_id: p.place
            for p in self._waves.posts(id_)
            if p.label != handling.enrolled_as
        }
        follow = following(settings, self._scorer, self._redis, replaying=True)
        with (
            closing(Lookup(settings, self._redis)) as lookup,
            closing(open_transport(settings, self._redis, source="review")) as transport,
        ):
            router = Router(settings.topics, transport.limit, 0)
            for records in chunked(lookup.read(places.values()), AT_ONCE):
                self._waves.take_turn(id_, self._name, TURN_SECONDS)
                read = [(r, i) for r in records if isinstance(i := decode(r, settings), Item)]
                read = [pair for pair in read if pair[1].decision_id in places]
                batches = self._scorer.batches(item for _, item in read)
                made = (d for b in batches for d in self._scorer.score(b, follow=follow).decisions)
                pairs = zip(read, made, strict=True)
                if found := [pair for pair in pairs if handling.enrolled_as in _labels(pair[1])]:
                    batch, decisions = zip(*found, strict=True)
                    recalled = Replay(self._earlier(decisions)).apply(decisions)
                    transport.publish(router.route(batch, decisions, recalled), [])
                    caught += len(found)
        if self._waves.get(id_).handling == handling:  # or an admin has changed it meanwhile
            self._waves.handle(id_, handling.model_copy(update={"decided_again": caught}))
        log.info("%s caught %d earlier posts of its wave", handling.enrolled_as, caught)
        return caught

    def _earlier(self, decisions: Sequence[Decision]) -> Iterator[Decision]:
        for item in self._queue.items([each.decision_id for each in decisions]):
            yield from filter(None, [item.decision, self._queue.standing(item.id)])


def _labels(decision: Decision) -> list[str]:
    return [f"{match.gallery}/{match.label}" for match in decision.matches if match.label]
