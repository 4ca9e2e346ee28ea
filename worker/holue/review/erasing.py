"""What the queue and its outbox owe to an erasure."""

from redis import Redis

from holue.erasure.contract import Erased, Erasure, TextStore
from holue.review.expiry import Expiry
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.redis_texts import StreamTexts


class QueueTexts:
    """The queue as a `TextStore`. A pending item is closed when its text goes."""

    place = "queue and samples"

    def __init__(self, queue: Queue, settings: Settings) -> None:
        self._queue, self._expiry = queue, Expiry(queue, settings)
        self.ids_by, self.hashes_of = queue.texts.ids_by, queue.texts.hashes_of

    def erase(self, erasure: Erasure) -> Erased:
        texts = self._queue.texts
        quotes = texts.clear_quotes(erasure)  # first, since closing an item publishes its context
        copies = texts.delete(erasure)
        # Another topic prefix's service closes its own, which are now overdue.
        for items in self._queue.batches(texts.to_close(erasure)):
            self._expiry.close(items)
        texts.drop_contexts(erasure)
        return Erased(quotes + copies)


class OutboxTexts(TextStore):
    """The outbox as a `TextStore`. Its revisions must be published, so an erasure waits for it."""

    place = "outbox"

    def __init__(self, queue: Queue) -> None:
        self._texts = queue.texts

    def erase(self, erasure: Erasure) -> Erased:
        count = self._texts.unpublished_quotes(erasure)
        waiting = f"{count:,} revisions that quote the text stay until the service publishes them"
        return Erased(0, waiting if count else None)


class StreamsBehindOutbox(StreamTexts):
    """On Redis Streams the outbox empties into the streams, so they are not done before it is."""

    def __init__(self, redis: Redis, settings: Settings, outbox: OutboxTexts) -> None:
        super().__init__(redis, settings)
        self._outbox = outbox

    def erase(self, erasure: Erasure) -> Erased:
        # First, or a revision could pass from the one to the other unseen.
        is_more_to_come = self._outbox.erase(erasure).waiting is not None
        erased = super().erase(erasure)
        if is_more_to_come and not erased.waiting:
            return erased._replace(waiting="they have yet to get what is in the outbox")
        return erased
