"""The encoder as a gallery's editor sees it. The model loads only if there is a new text."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from rich.console import Console
from rich.progress import track

from holue import starter
from holue.encoder import style
from holue.encoder.encoder import Encoder
from holue.encoder.factory import choose_device
from holue.encoder.files import find_backbone
from holue.encoder.ngrams import read_ngrams
from holue.encoder.tokenizer import Tokenization, load_tokenizer
from holue.encoder.views import seen_as
from holue.encoder.windows import MAX_TOKENS
from holue.settings import Settings
from holue.text.batching import batched
from holue.text.limits import MAX_CHARACTERS
from holue.text.normalise import normalise
from holue_gallery.errors import HolueError
from holue_gallery.ngrams import Ngrams
from holue_gallery.policy import View


class TextEmbedder:
    def __init__(self, settings: Settings, loaded: Encoder | None = None) -> None:
        self._settings, self._loaded = settings, loaded
        self.files = find_backbone(settings.backbone, settings.precision)
        self.fingerprint = self.files.fingerprint
        self.backbone = self.files.name
        self.tuned_on = self.files.tuned_on()
        self.device = choose_device(settings.device)

    @cached_property
    def _encoder(self) -> Encoder:
        return self._loaded or Encoder(self.files, self.device, self._settings.backend)

    @cached_property
    def _tokenizer(self) -> Tokenization:
        return self._loaded.tokenizer if self._loaded else load_tokenizer(self.files)

    def dimension(self, view: View) -> int:
        return self.files.dimension + style.DIMENSION * view.style

    def plain(self, text: str) -> str:
        return normalise(text[:MAX_CHARACTERS])

    def embed(self, texts: Sequence[str], view: View) -> Iterator[bytes]:
        batches = list(batched(([text] for text in texts), list, 512, 64_000))
        console = Console(stderr=True)
        quiet = len(batches) < 2 or not console.is_terminal
        for batch in track(batches, "Encoding", console=console, transient=True, disable=quiet):
            probes = seen_as(view, self._encoder.encode(batch), batch)
            if not probes.vectors.isfinite().all():  # once cached, they would break every fit
                raise HolueError(
                    f"the backbone {self.backbone} gives numbers that are not finite on "
                    f"{self.device}; on a GPU, it may be unfit for half precision"
                )
            yield from probes.pack()

    def ngrams(self, plain: Sequence[str]) -> Ngrams:
        lengths = [len(ids) for ids in self._tokenizer.ids(list(plain))]
        return read_ngrams(self._tokenizer, plain, lengths, [min(n, MAX_TOKENS) for n in lengths])

    def starter_weights(self) -> bytes:
        return starter.weights()

    def default_background(self) -> list[str]:
        return starter.default_background()
