"""Begins erasures, says beforehand what they would take, and sees them through."""

import logging
import uuid
from collections.abc import Callable, Sequence

from redis import Redis

from holue.accounts.store import AccountStore
from holue.admin.edits import LoadEmbedder
from holue.admin.erasing.attempt import Attempt, Stores
from holue.admin.erasing.consequences import Consequences
from holue.admin.erasing.galleries import GalleryTexts
from holue.admin.erasing.job import ErasureJob, ErasureStatus, describe
from holue.admin.erasing.stored import Lease, StoredErasures
from holue.erasure.contract import BLANK, Erasure, TextStore, held_hashes, text_hashes
from holue.records.contents import RecordTexts
from holue.records.database import Database
from holue.review.erasing import OutboxTexts, QueueTexts, StreamsBehindOutbox
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.redis_texts import StreamTexts
from holue.waves.texts import WaveTexts
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import Store

log = logging.getLogger(__name__)

LONGEST_PAUSE = 60  # seconds between attempts. Until then it is a tenth of the erasure's age
OVERDUE = 600  # seconds, after which each attempt that leaves it unfinished is a warning
OnProgress = Callable[[ErasureStatus], None]


class Eraser:
    def __init__(
        self,
        settings: Settings,
        redis: Redis,
        embedder: LoadEmbedder,
        database: Database | None = None,
    ) -> None:
        self._settings, self._redis = settings, redis
        self._jobs, self._queue = StoredErasures(redis), Queue(redis, settings)
        self._galleries = GalleryTexts(Store(redis), embedder)
        self._outbox = OutboxTexts(self._queue)
        if settings.brokers:
            self._streams = StreamTexts(redis, settings)
        else:
            self._streams = StreamsBehindOutbox(redis, settings, self._outbox)
        self._stores = self._every_store(database or Database(settings))

    def _every_store(self, database: Database) -> Stores:
        """Whatever keeps users' texts belongs here. Galleries are last, since a fit takes time."""
        settings, redis, prefix = self._settings, self._redis, self._settings.topic_prefix
        records = [(RecordTexts(database, redis, settings), prefix)] if database.url else []
        stores: list[tuple[TextStore, str | None]] = [
            (QueueTexts(self._queue, settings), None),
            (self._outbox, None),
            (AccountStore(redis, settings), None),
            (WaveTexts(redis, settings), None),
            *records,
            (self._streams, prefix),
            (self._galleries, None),
        ]
        return {(store.place, its_prefix): store for store, its_prefix in stores}

    def consequences(
        self, ids: Sequence[str], texts: Sequence[str], authors: Sequence[str] = ()
    ) -> Consequences:
        """What `erase` would take. It changes nothing."""
        job = self._new_job(ids, texts, "", authors)
        attempt = Attempt(job, self._stores, self._settings, self._redis)
        attempt.search_topic()
        attempt.search_stores()
        waiting = self._queue.texts.waiting(job.erasure)
        return Consequences(
            posts=len(job.ids - {*ids}),
            has_text=bool(job.found),
            waiting_posts=waiting["review"],
            appeals=waiting["appeal"],
            replies=self._streams.replies(job.erasure),
            galleries=self._galleries.losses(job.erasure),
            unsearched={part.place: part.waiting for part in job.parts if part.waiting},
        )

    def erase(
        self,
        ids: Sequence[str],
        texts: Sequence[str],
        by: str,
        authors: Sequence[str] = (),
        watcher: OnProgress | None = None,
    ) -> ErasureStatus:
        """Stores the job, and makes a first attempt. With a watcher, it goes on while it can."""
        job = self._new_job(ids, texts, by, authors)
        with self._jobs.leased(job.id) as lease:
            if lease:
                self._carry_out(job, lease, watcher)
        return job.status()

    def resume(self, watcher: OnProgress | None = None) -> list[ErasureStatus]:
        """Every unfinished erasure, at once."""
        self._adopt()
        return [self._resume(id_, watcher) for id_ in self._jobs.open_ids()]

    def resume_due(self) -> None:
        """The review service's job."""
        self._adopt()
        for id_ in self._jobs.open_ids():
            job, now = self._jobs.get(id_), self._jobs.now()
            if job.due > now:
                continue
            status = self._resume(id_, None)
            if not status.done and now - job.at > OVERDUE:
                log.warning("the erasure %s still waits for: %s", id_, ", ".join(status.waiting))

    def status(self, id_: str) -> ErasureStatus:
        return self._jobs.get(id_).status()

    def latest(self) -> list[ErasureStatus]:
        """All that are unfinished, and then the latest that are done."""
        return [job.status() for job in self._jobs.latest()]

    def _new_job(
        self, ids: Sequence[str], texts: Sequence[str], by: str, authors: Sequence[str]
    ) -> ErasureJob:
        """It holds hashes in place of the texts."""
        asked = Erasure({*ids}, text_hashes(texts) - BLANK, authors={*authors} - {""})
        if not (asked.ids or asked.hashes or asked.authors):
            raise HolueError("give an item's id, its text or its author")
        return ErasureJob(
            id=uuid.uuid4().hex[:16],
            at=self._jobs.now(),
            by=by,
            about=describe(asked, len({*texts})),
            prefix=self._settings.topic_prefix,
            ids={*asked.ids},
            hashes={*asked.hashes},
            found=held_hashes(texts) - BLANK,
            authors={*asked.authors},
        )

    def _resume(self, id_: str, watcher: OnProgress | None) -> ErasureStatus:
        with self._jobs.leased(id_) as lease:
            job = self._jobs.get(id_)
            if lease and not job.done:
                self._carry_out(job, lease, watcher)
        return job.status()

    def _adopt(self) -> None:
        """An earlier release had swept Redis, and left a note for the records."""
        for job in self._jobs.left_by_earlier_release():
            for place, prefix in self._stores:
                job.part(place, prefix).swept = place != RecordTexts.place
            self._jobs.add(job)

    def _carry_out(self, job: ErasureJob, lease: Lease, watcher: OnProgress | None) -> None:
        while self._attempt(job, lease) and watcher:
            watcher(job.status())

    def _attempt(self, job: ErasureJob, lease: Lease) -> bool:
        """True if another attempt at once would get further."""

        def save() -> None:
            if not job.done:  # which only the last save may say, after the log has
                lease.save(job)

        attempt = Attempt(job, self._stores, self._settings, self._redis)
        is_first, now = not job.due, self._jobs.now()
        job.due = now + min((now - job.at) / 10, LONGEST_PAUSE)
        save()
        attempt.run(save)
        if attempt.is_under_way:
            job.due = now
        if job.done or is_first:
            self._tell(job)
        lease.save(job)
        return attempt.is_under_way

    def _tell(self, job: ErasureJob) -> None:
        copies = sum(part.copies for part in job.parts)
        if not job.done:
            event = "erase, not yet done"
        else:
            event = "erase" if copies else "erase, which found no copy"
        settings = self._settings.model_copy(update={"topic_prefix": job.prefix})
        facts = {"id": job.about, "copies": copies, "erasure": job.id}
        Queue(self._redis, settings).log.write(event, job.by, **facts)
