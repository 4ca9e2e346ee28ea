"""The encoder as a gallery's editor sees it. The model loads only if there is a new text."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from rich.console import Console
from rich.progress import track

from holue.batching import batched
from holue.demo import sample_posts
from holue.encoder.backbone import choose_device
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.encoder.windows import MAX_CHARACTERS
from holue.settings import Settings
from holue.text.normalise import normalise


class TextEmbedder:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._files = settings, find_backbone(settings.backbone)
        self.fingerprint = self._files.fingerprint
        self.backbone = self._files.name
        self.dimension = self._files.dimension

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._files, choose_device(self._settings.device), self._settings.backend)

    def plain(self, text: str) -> str:
        return normalise(text[:MAX_CHARACTERS])

    def embed(self, texts: Sequence[str]) -> Iterator[bytes]:
        batches = list(batched(([text] for text in texts), list, 512, 64_000))
        console = Console(stderr=True)
        quiet = len(batches) < 2 or not console.is_terminal
        for batch in track(batches, "Encoding", console=console, transient=True, disable=quiet):
            yield from self._encoder.encode(batch).probes.pack()

    def stand_ins(self) -> list[str]:
        return sample_posts("background")
