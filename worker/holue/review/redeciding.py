"""Decides a wave's earlier posts again, once an admin has enrolled or cleared it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
from more_itertools import chunked
from redis import Redis

from holue.consumers.runner import holding
from holue.messages import Decision, Item
from holue.pipeline.deciding import Decisions
from holue.pipeline.scorer import Choices, Follow, Scorer
from holue.pipeline.tracking import tracker_for
from holue.pipeline.worker.replay import Replay
from holue.pipeline.worker.routing import Router
from holue.pipeline.writing import as_objects
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.decoding import decode
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport
from holue.waves.store import Stored, WaveStore

log = logging.getLogger(__name__)

DELAY_SECONDS = 3  # for the posts that workers had in hand to be observed
PATIENCE_SECONDS = 300  # with a search for waves that lags, or that no worker runs any longer
TURN_SECONDS = 60
AT_ONCE = 64


class Redeciding:
    """It is a replay of those posts, which publishes the decisions that the edit affects."""

    def __init__(self, settings: Settings, redis: Redis, scorer: Scorer) -> None:
        self._settings, self._redis, self._scorer = settings, redis, scorer
        self._waves, self._queue = WaveStore(redis, settings), Queue(redis, settings)

    def watch_for_edits(self) -> None:
        """Or a post that was allowed could be forgotten, and its old text be restricted later."""
        for ids in self._waves.joined():
            self._queue.versions.watch(ids, self._waves.life)

    def those_due(self) -> None:
        complete = max(self._waves.searched_until(), self._waves.clock() - PATIENCE_SECONDS)
        for id_ in self._waves.enrolled_before(complete - DELAY_SECONDS):
            with holding(self._waves.turn(id_, TURN_SECONDS)) as is_ours:
                if is_ours and self._waves.get(id_).handling.decided_again is None:
                    self.of_wave(id_)

    def of_wave(self, id_: str) -> int:
        """Gives how many of its posts got a later decision."""
        settings, wave, count = self._settings, self._waves.get(id_), 0
        handling, places = wave.handling, self._waves.places(id_)
        follow = tracker_for(settings, self._scorer, self._redis, "replaying")
        with (
            closing(Lookup(settings, self._redis)) as lookup,
            closing(open_transport(settings, self._redis, source="review")) as transport,
        ):
            matched = places.keys() if wave.shape.label else set[str]()
            router = Router(settings.topics, transport.limit, 0, matched)
            for records in chunked(lookup.read(places.values()), AT_ONCE):
                decoded = ((record, decode(record, settings)) for record in records)
                read = [(record, item) for record, item in decoded if isinstance(item, Item)]
                ids = [item.decision_id for _, item in read if item.decision_id in places]
                wanted = self._still_standing(ids)
                record_of = {item.decision_id: record for record, item in read}
                items = (item for _, item in read if item.decision_id in wanted)
                for affected in self._affected(items, wave, follow):
                    ids = [item.decision_id for item in affected.items]
                    decisions, recalled = Replay(self._earlier(ids)).apply(affected)
                    stages = router.route([record_of[each] for each in ids], decisions, recalled)
                    transport.publish(stages, [])
                    count += len(decisions)
        if self._waves.get(id_).handling == handling:  # or an admin has changed it meanwhile
            self._waves.handle(id_, handling.model_copy(update={"decided_again": count}))
        log.info("decided %d earlier posts of the wave %s again", count, id_)
        return count

    def _affected(
        self, items: Iterable[Item], wave: Stored, follow: Follow | None
    ) -> Iterator[Decisions]:
        for batch in self._scorer.batches(items):
            for scored in self._scorer.score(batch, Choices(follow=follow)):
                affected = [_is_affected(each, wave) for each in as_objects(scored.decisions)]
                if any(affected):
                    yield scored.decisions.take(np.flatnonzero(affected))

    def _still_standing(self, ids: list[str]) -> set[str]:
        return {*ids} - {item.id for item in self._queue.items(ids) if item.status == "superseded"}

    def _earlier(self, ids: list[str]) -> Iterator[Decision]:
        for item in self._queue.items(ids):
            yield from filter(None, [item.decision, self._queue.standing(item.id)])


def _is_affected(decision: Decision, wave: Stored) -> bool:
    """Whether it is in the enrolled class, whose action may be new, or has left its old class."""
    labels = [f"{match.gallery}/{match.label}" for match in decision.matches if match.label]
    has_left = wave.shape.label is not None and wave.shape.label not in labels
    return has_left or wave.handling.enrolled_as in labels
