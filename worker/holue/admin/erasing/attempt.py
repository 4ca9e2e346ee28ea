"""One attempt at an erasure: the stores that have yet to complete it are each asked again."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from redis import Redis, RedisError

from holue.admin.erasing import append_file, topic
from holue.admin.erasing.job import ErasureJob, StorePart
from holue.erasure.contract import BLANK, Erasure, TextStore
from holue.erasure.refusals import refuse
from holue.records.contents import RecordTexts, recorded_prefixes
from holue.records.database import DatabaseAway
from holue.redis.client import cause
from holue.settings import Settings
from holue_gallery.errors import HolueError

Stores = Mapping[tuple[str, str | None], TextStore]  # by their part's place and topic prefix
ELSEWHERE = "this process lacks the settings that lead there"


class Attempt:
    def __init__(self, job: ErasureJob, stores: Stores, settings: Settings, redis: Redis) -> None:
        self._job, self._stores, self._settings, self._redis = job, stores, settings, redis
        self._failed: list[StorePart] = []
        self.is_under_way = False  # it stopped for no other reason than that a stretch was over
        self._enlist()

    @property
    def _topic(self) -> StorePart | None:
        if self._settings.brokers and self._job.authors:
            return self._job.part(topic.PLACE, self._settings.topic_prefix)
        return None

    def run(self, save: Callable[[], None]) -> None:
        """What the stores have is erased before the topic is searched, which may take long."""
        self._sweep(save)
        if self.search_topic():
            self._sweep(save)
        file = self._job.part(append_file.PLACE)
        if not file.done:
            with self._trying(file):
                append_file.rewrite(self._redis, file)
                self.is_under_way |= not file.done

    def search_stores(self) -> None:
        """An author's ids may come from one store, and those items' hashes from another."""
        job = self._job
        for part, store in self._unfinished():
            with self._trying(part):
                self._widen(Erasure(ids=store.ids_by(job.erasure_for(part))))
        for part, store in self._unfinished():
            with self._trying(part):
                self._widen(Erasure(found=store.hashes_of(job.erasure_for(part))))

    def search_topic(self) -> bool:
        """True if it named something new."""
        part = self._topic
        if part and not part.done:
            with self._trying(part):
                found = topic.search(self._settings, self._job.erasure, part)
                self.is_under_way |= not part.done
                return self._widen(found)
        return False

    def _sweep(self, save: Callable[[], None]) -> None:
        job = self._job
        refuse(self._redis, job.erasure)  # first, so that nothing that arrives from now is stored
        self.search_stores()
        save()  # before any store forgets what only it could name
        refuse(self._redis, job.erasure)
        for part, store in self._unfinished():
            with self._trying(part):
                erased = store.erase(job.erasure_for(part))
                part.copies += erased.copies
                part.waiting, part.remains = erased.waiting, erased.remains or part.remains
                part.done = erased.waiting is None
                part.swept |= part.done
                if part.done or erased.copies:
                    file = job.part(append_file.PLACE)
                    file.done, file.mark = False, None
            save()

    def _widen(self, named: Erasure) -> bool:
        """If anything is new, the stores that were done must look again."""
        job = self._job
        ids, found = named.ids - job.ids, named.found - job.found - BLANK
        if not (ids or found):
            return False
        job.ids |= ids
        job.found |= found
        for part in job.parts:
            if (part.place, part.prefix) in self._stores or part.place == RecordTexts.place:
                part.done = False
        return True

    def _enlist(self) -> None:
        """Gives the job a part for each store here, and for the records of each topic prefix."""
        job, recorded = self._job, recorded_prefixes(self._redis)
        job.on_kafka |= bool(self._settings.brokers)
        here = [*(job.part(*key) for key in self._stores), self._topic, job.part(append_file.PLACE)]
        records = [job.part(RecordTexts.place, prefix) for prefix in sorted(recorded)]
        for part in [each for each in job.parts if each not in here and not each.done]:
            if part.place == RecordTexts.place and part not in records:
                job.parts.remove(part)  # no service keeps them any more
            else:
                part.waiting = part.waiting or ELSEWHERE

    def _unfinished(self) -> Iterator[tuple[StorePart, TextStore]]:
        for key, store in self._stores.items():
            part = self._job.part(*key)
            if not part.done and part not in self._failed:
                yield part, store

    @contextmanager
    def _trying(self, part: StorePart) -> Iterator[None]:
        """A store that fails is left alone for the rest of this attempt, and holds up no other."""
        part.waiting = None
        try:
            yield
        except DatabaseAway:  # its own message may name the server
            self._fail(part, "the database cannot be used just now")
        except HolueError as error:
            self._fail(part, str(error))
        except RedisError as error:
            self._fail(part, cause(error))

    def _fail(self, part: StorePart, why: str) -> None:
        part.waiting = why
        self._failed.append(part)
