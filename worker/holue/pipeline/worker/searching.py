"""One worker at a time reads all workers' observations in order, and stores the waves in them.

It stores what it finds together with how far it has come, so another can go on from there.
"""

import logging
import time
import uuid
from collections.abc import Iterable, Sequence

from more_itertools import flatten
from redis import Redis

from holue.messages import Item
from holue.pipeline.observing import Observer, example_of
from holue.settings import Settings
from holue.telemetry.metrics import Metrics
from holue.text.posts import read_post
from holue.transport.contract import Place
from holue.transport.decoding import decode
from holue.transport.lookup import Lookup
from holue.waves.finder import Finder
from holue.waves.listing import EXAMPLES, Example, Handling
from holue.waves.observations import Observation
from holue.waves.shapes import Joined
from holue.waves.store import PAGE, Progress, Stored, WaveStore
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

TURN, TURN_SECONDS = "search", 15.0
FRESH_SECONDS = 3600  # then the window is read again, without what has expired
Found = list[tuple[Stored, Joined]]


class WaveSearch:
    def __init__(
        self, settings: Settings, redis: Redis, observer: Observer, metrics: Metrics
    ) -> None:
        self._settings, self._observer, self._metrics = settings, observer, metrics
        self._store, self._lookup = WaveStore(redis, settings), Lookup(settings, redis)
        self._name, self._recalled = uuid.uuid4().hex, 0.0
        self._finder: Finder | None = None
        self._progress, self._waves = Progress(), dict[str, Stored]()

    def step(self) -> bool:
        """Takes in a page of new observations, if it is this worker's turn. True if more wait."""
        store, finder, self._finder = self._store, self._finder, None  # until Redis has caught up
        if not store.take_turn(TURN, self._name, TURN_SECONDS):
            return False
        store.tidy()
        progress, stale = store.progress(), time.monotonic() - self._recalled > FRESH_SECONDS
        if not finder or progress != self._progress or stale:
            finder = self._recall(progress)
        cursor, posts = next(store.read(progress.cursor), (progress.cursor, []))
        with self._metrics.stage.labels("waves").time():
            found = self._by_wave(finder.add(self._ours(posts)))
        if cursor == progress.cursor or store.commit(
            progress, cursor, found, self._examples(found)
        ):
            self._finder, self._progress = finder, progress._replace(cursor=cursor)
            for shape, first, *_ in (joined for _, joined in found if joined.is_new):
                self._metrics.waves.labels(shape.kind).inc()
                log.warning("a new %s of %d posts; see `holue waves`", shape.kind, len(first))
        return len(posts) > PAGE // 2

    def close(self) -> None:
        self._lookup.close()
        self._store.give_up_turn(TURN, self._name)

    def _recall(self, progress: Progress) -> Finder:
        self._store.expire_observations()
        ours = (each for each in self._store.all() if each.space == self._observer.space)
        self._waves, self._recalled = {each.shape.id: each for each in ours}, time.monotonic()
        earlier = flatten(self._ours(page) for _, page in self._store.read(0, progress.cursor))
        return Finder(self._observer.dimension, (x.shape for x in self._waves.values()), earlier)

    def _ours(self, posts: Sequence[Observation]) -> list[Observation]:
        return [post for post in posts if post.space == self._observer.space]

    def _by_wave(self, found: Iterable[Joined]) -> Found:
        merged, ends = dict[str, Joined](), self._store.clock() + self._store.life
        for shape, posts, is_new, has_moved in found:
            wave = self._waves.get(shape.id) or Stored(
                shape, self._observer.space, ends, Handling()
            )
            self._waves[shape.id] = wave._replace(shape=shape)
            was = merged.get(shape.id) or Joined(shape, [], is_new)
            was.posts.extend(posts if wave.ends > self._store.clock() else [])
            merged[shape.id] = was._replace(has_moved=was.has_moved or has_moved)
        return [(self._waves[id_], joined) for id_, joined in merged.items()]

    def _examples(self, found: Found) -> dict[str, Example]:
        """Their texts are read from the items topic only now. Without it, a wave has fewer."""
        places, examples = list[Place](), dict[str, Example]()
        for wave, joined in found:
            if (
                wave.handling.state == "dismissed"
            ):  # its posts are noted only in case it is reopened
                continue
            room = EXAMPLES - self._store.sizes(wave.shape.id)[1]
            places += (post.place for post in joined.posts[: max(room, 0)])
        try:
            for record in self._lookup.read(places):
                if isinstance(item := decode(record, self._settings), Item):
                    post = read_post(item, self._settings.markup)
                    examples[item.decision_id] = example_of(item, post)
        except HolueError as error:
            log.warning("a wave lacks some examples: %s", error)
            self._lookup.close()
        return examples
