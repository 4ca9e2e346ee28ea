"""Items in, decisions out: what `holue run` and `holue score` share."""

from collections.abc import Sequence

from holue.deciding import decide
from holue.encoder.backbone import choose_device
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.messages import Decision, Item
from holue.settings import Settings
from holue.watching import Watcher
from holue_gallery.errors import HolueError
from holue_gallery.store import Store
from holue_kernels import choose_kernel

# On a CPU a second or so of work, which bounds how long an edit or a SIGTERM waits.
BATCH_CHARACTERS = {"cpu": 32_000, "cuda": 1_000_000}


class Scorer:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self.device = choose_device(settings.device)
        try:
            self.kernel = choose_kernel(settings.kernel, self.device)
        except RuntimeError as error:
            raise HolueError(str(error)) from error
        self.batch_characters = settings.batch_characters or BATCH_CHARACTERS[self.device]
        files = find_backbone(settings.backbone)
        self.watcher = Watcher(store, settings.galleries, files.fingerprint, self.device)
        self._encoder = Encoder(files, self.device, settings.backend)

    def decide(self, items: Sequence[Item]) -> list[Decision]:
        if not items:
            return []
        encoded = self._encoder.encode([item.texts for item in items])
        # After the backbone, which takes nearly all the time, so an edit applies to this batch.
        snapshots = self.watcher.refresh()
        return decide(items, encoded, snapshots, self.kernel, self._settings.uncertain_action)
