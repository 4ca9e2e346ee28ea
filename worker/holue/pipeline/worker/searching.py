"""One worker at a time reads all workers' observations in order, and stores the waves in them.

It stores what it finds together with how far it has come, so another can go on from there.
"""

import logging
import time
from collections.abc import Iterable, Sequence

from redis import Redis

from holue.consumers.runner import Job
from holue.messages import Item
from holue.pipeline.observing import Observer, examples_of
from holue.settings import Settings
from holue.telemetry.metrics import Metrics
from holue.text.posts import read_posts
from holue.transport.contract import Place
from holue.transport.decoding import decode
from holue.transport.lookup import Lookup
from holue.waves.finder import Finder
from holue.waves.listing import EXAMPLES, Handling, WaveText
from holue.waves.observations import Observed, unpack_in
from holue.waves.shapes import Joined
from holue.waves.store import PAGE, SearchProgress, Stored, WaveStore
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

TURN_SECONDS = 15.0
FRESH_SECONDS = 3600  # then the window is read again, without what has expired
Found = list[tuple[Stored, Joined]]


class WaveSearch(Job):
    def __init__(
        self, settings: Settings, redis: Redis, observer: Observer, metrics: Metrics
    ) -> None:
        super().__init__("the search for waves", self.step, end=self._leave)
        self._settings, self._observer, self._metrics = settings, observer, metrics
        self._store, self._lookup = WaveStore(redis, settings), Lookup(settings, redis)
        self._turn = self._store.turn("search", TURN_SECONDS)
        # What it knows, as of this progress.
        self._progress, self._recalled_at = SearchProgress(), 0.0
        self._finder: Finder | None = None
        self._waves: dict[str, Stored] = {}
        self._foreign: list[str] = []  # decision ids of another backbone's observations

    def step(self) -> bool:
        """Takes in a page of new observations, if it is this worker's turn. True if more wait."""
        store = self._store
        finder, self._finder = self._finder, None  # it is ahead of Redis until the commit
        self._metrics.unsearched.set(store.unsearched())
        if not self._turn.take():
            return False
        store.tidy()
        progress = store.progress()
        is_stale = time.monotonic() - self._recalled_at > FRESH_SECONDS
        if not finder or progress != self._progress or is_stale:
            finder = self._recall(progress)

        cursor, page = next(store.read(progress.cursor), (progress.cursor, []))
        with self._metrics.timing("waves"):
            found = self._by_wave(finder.add(self._ours(page)))
        if cursor == progress.cursor or self._commit(progress, cursor, found, finder):
            self._finder, self._progress = finder, progress._replace(cursor=cursor)
        return len(page) > PAGE // 2

    def _leave(self) -> None:
        self._finder = None
        self._lookup.close()
        self._turn.give_up()

    def _recall(self, progress: SearchProgress) -> Finder:
        self._store.expire_observations()
        ours = (each for each in self._store.all() if each.space == self._observer.space)
        self._waves = {each.shape.id: each for each in ours}
        self._foreign, self._recalled_at = [], time.monotonic()
        finder = Finder(self._observer.dimension, (each.shape for each in self._waves.values()))
        for _, page in self._store.read(0, progress.cursor):
            finder.recall(self._ours(page))
        return finder

    def _ours(self, page: Sequence[bytes]) -> Observed:
        ours, foreign = unpack_in(self._observer.space, self._observer.dimension, page)
        self._foreign += foreign
        return ours

    def _commit(self, progress: SearchProgress, cursor: int, found: Found, finder: Finder) -> bool:
        left_out = finder.pop_left_out() + self._foreign
        self._foreign = []
        if not self._store.commit(progress, cursor, found, self._examples(found), left_out):
            return False
        self._metrics.thinned.inc(len(left_out))
        for new in (joined for _, joined in found if joined.is_new):
            self._metrics.waves.labels(new.shape.kind).inc()
            log.warning("a new %s of %d posts; see `holue waves`", new.shape.kind, len(new.posts))
        return True

    def _by_wave(self, found: Iterable[Joined]) -> Found:
        """One entry for each wave, with its latest shape. One that has expired takes no posts."""
        merged, now = dict[str, Joined](), self._store.clock()
        for shape, posts, is_new, has_moved in found:
            wave = self._waves.get(shape.id)
            if wave is None:
                wave = Stored(shape, self._observer.space, now + self._store.life, Handling())
            self._waves[shape.id] = wave._replace(shape=shape)
            joined = merged.setdefault(shape.id, Joined(shape, [], is_new))
            if wave.ends > now:
                joined.posts.extend(posts)
            if has_moved:
                merged[shape.id] = joined._replace(has_moved=True)
        return [(self._waves[id_], joined) for id_, joined in merged.items()]

    def _examples(self, found: Found) -> dict[str, WaveText]:
        """Their texts are read from the items topic only now. Without it, a wave has fewer."""
        places, items = list[Place](), list[Item]()
        for wave, joined in found:
            # A dismissed wave's posts are noted only in case it is reopened.
            if wave.handling.state != "dismissed":
                room = EXAMPLES - self._store.sizes(wave.shape.id)[1]
                places += (post.place for post in joined.posts[: max(room, 0)])
        try:
            for record in self._lookup.read(places):
                item = decode(record, self._settings)
                if isinstance(item, Item):
                    items.append(item)
        except HolueError as error:
            log.warning("a wave lacks some examples: %s", error)
            self._lookup.close()
        return examples_of(items, read_posts(items, self._settings.markup)) if items else {}
