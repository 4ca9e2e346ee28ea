"""The worker's loop."""

import logging
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event

from holue.batching import batched
from holue.messages import Decision, Item
from holue.scorer import Scorer
from holue.settings import Settings
from holue.stream.decoding import decode
from holue.stream.routing import Router
from holue.stream.transport import Output, Record, Transport
from holue.text.json_values import Unreadable
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

TICK = 0.25  # seconds: how long the loop goes without looking up
REPORT_SECONDS = 60
Decoded = tuple[Record, Item | Unreadable | None]


def wait_for_galleries(scorer: Scorer, stop: Event) -> bool:
    """False if stopped first."""
    said = ""
    while not stop.is_set():
        try:
            return bool(scorer.watcher.refresh())
        except HolueError as error:
            if str(error) != said:
                log.warning("waiting: %s", said := str(error))
        stop.wait(2 * TICK)
    return False


class Worker:
    def __init__(self, settings: Settings, scorer: Scorer, transport: Transport) -> None:
        self._settings, self._scorer, self._transport = settings, scorer, transport
        self._router = Router(settings.topics, transport.limit, settings.sample_rate)
        self.counts = Counter(decided=0, pending=0, dead_letters=0, tombstones=0)

    def run(self, stop: Event) -> None:
        """Until `stop` is set, which lets the batch in hand finish, or a replay ends."""
        settings, reported = self._settings, time.monotonic()
        with ThreadPoolExecutor(1) as model:
            while not stop.is_set() and not self._transport.finished:
                decoded = [(record, decode(record, settings)) for record in self._poll()]
                for batch in batched(decoded, _texts, len(decoded), self._scorer.batch_characters):
                    items = [item for _, item in batch if isinstance(item, Item)]
                    deciding = model.submit(self._scorer.decide, items)
                    while not wait([deciding], TICK).done:
                        self._transport.keep_alive()
                    stages = self._route(batch, deciding.result())
                    self._transport.publish(stages, [record for record, _ in batch])
                    if stop.is_set():
                        break
                if decoded and time.monotonic() - reported > REPORT_SECONDS:
                    reported = time.monotonic()
                    log.info("so far: %s", self._summary())
        log.info("stopped: %s", self._summary())

    def _poll(self) -> list[Record]:
        """A full batch, or what came within the deadline of its first record."""
        size = self._settings.batch_size
        records = self._transport.poll(size, TICK)
        deadline = time.monotonic() + self._settings.batch_wait_ms / 1000
        while records and len(records) < size and (left := deadline - time.monotonic()) > 0:
            records += self._transport.poll(size - len(records), min(left, TICK))
        return records

    def _route(self, batch: list[Decoded], decisions: list[Decision]) -> list[list[Output]]:
        """Two stages, so that no consumer sees `pending` before the review record exists."""
        first, last, decided = [], [], iter(decisions)
        for record, item in batch:
            if item is None:
                self.counts["tombstones"] += 1
            elif isinstance(item, Unreadable):
                first.append(self._router.dead_letter(record, str(item)))
                self.counts["dead_letters"] += 1
            else:
                decision = next(decided)
                first += self._router.copies(record, item, decision)
                last.append(self._router.decision(record, decision))
                self.counts["decided"] += 1
                self.counts["pending"] += decision.status == "pending"
        return [first, last]

    def _summary(self) -> str:
        return " ".join(f"{name}={count}" for name, count in self.counts.items())


def _texts(decoded: Decoded) -> list[str]:
    return decoded[1].texts if isinstance(decoded[1], Item) else []
