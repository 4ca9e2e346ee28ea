"""Items in, decisions out: what `holue run`, `score` and `serve` share."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from threading import Lock

from holue.deciding import decide, unscored
from holue.encoder.backbone import choose_device
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.messages import Decision, Item
from holue.observing.logs import where
from holue.observing.metrics import Metrics
from holue.settings import Settings
from holue.watching import Watcher
from holue_gallery.errors import HolueError
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.storage.store import Store
from holue_kernels import check_triton, choose_kernel

log = logging.getLogger(__name__)

# On a CPU a second or so of work, which bounds how long an edit or a SIGTERM waits.
BATCH_CHARACTERS = {"cpu": 32_000, "cuda": 1_000_000}
BATCH_SIZE = {"cpu": 256, "cuda": 1024}


class Scorer:
    """Several threads can use it: one encodes a batch while another scores the last."""

    def __init__(self, settings: Settings, store: Store, metrics: Metrics | None = None) -> None:
        self._cap, self._lock = settings.uncertain_action, Lock()
        self.device = choose_device(settings.device)
        try:
            self.kernel = choose_kernel(settings.kernel, self.device)
        except RuntimeError as error:
            raise HolueError(str(error)) from error
        if self.device == "cuda" and self.kernel == "triton" and (fault := check_triton("cuda")):
            log.warning("not using the Triton kernel (%s); using torch", fault)
            self.kernel = "torch"
        self.batch_size = settings.batch_size or BATCH_SIZE[self.device]
        self.batch_characters = settings.batch_characters or BATCH_CHARACTERS[self.device]
        files = find_backbone(settings.backbone, settings.precision)
        self.watcher = Watcher(store, settings.galleries, files.fingerprint, self.device)
        self.encoder = Encoder(files, self.device, settings.backend, settings.repeat_cache)
        self.metrics = metrics or Metrics()
        self.metrics.watch(self.watcher)

    def decide(self, items: Sequence[Item], against: Sequence[Snapshot] = ()) -> list[Decision]:
        """By default against the served galleries. An item that breaks scoring goes to review."""
        if not items:
            return []
        try:
            return self._decide(items, against)
        except HolueError:
            raise
        except Exception as error:
            if half := len(items) // 2:
                return self.decide(items[:half], against) + self.decide(items[half:], against)
            # If this fails too the fault is not the item's, and must not drain the topic.
            self._decide([replace(items[0], texts=["Is anything wrong?"])], against)
            log.error("scoring %s failed: %s", items[0].decision_id, where(error))
            return [self.give_up(items[0])]

    def give_up(self, item: Item) -> Decision:
        return unscored(item, self.watcher.refresh(), self._cap)

    def _decide(self, items: Sequence[Item], against: Sequence[Snapshot]) -> list[Decision]:
        stage = self.metrics.stage
        with stage.labels("tokenise").time():
            batch = self.encoder.prepare([item.texts for item in items])
        with stage.labels("backbone").time():
            encoded = self.encoder.run(batch)
        with self._lock, stage.labels("score").time():
            # After the backbone, which takes nearly all the time, so an edit applies to this batch.
            return decide(items, encoded, against or self.watcher.refresh(), self.kernel, self._cap)
