"""The encoder as a gallery's editor sees it. The model loads only if there is a new text."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from more_itertools import flatten
from rich.console import Console
from rich.progress import track

from holue import starter
from holue.encoder import style
from holue.encoder.encoder import Encoder
from holue.encoder.factory import choose_device
from holue.encoder.files import find_backbone
from holue.encoder.fingerprints import fingerprint
from holue.encoder.ngrams import read_ngrams
from holue.encoder.tokenizer import load_tokenizer
from holue.encoder.views import seen_as
from holue.encoder.windows import MAX_TOKENS
from holue.settings import Settings
from holue.text import disguises
from holue.text.batching import batched
from holue.text.language import detect
from holue.text.limits import MAX_CHARACTERS
from holue.text.markup import render
from holue.text.posts import main_parts, read_whole
from holue_gallery.contents import Contents
from holue_gallery.errors import HolueError
from holue_gallery.evidence.starter import Starter
from holue_gallery.policy import View
from holue_gallery.words.ngrams import Ngrams


class TextEmbedder:
    """It encodes in float whatever the settings' precision, and whatever `loaded` scores in."""

    def __init__(self, settings: Settings, loaded: Encoder | None = None) -> None:
        self.files = files = find_backbone(settings.backbone)
        self.fingerprint = files.fingerprint
        self.int8_fingerprint = fingerprint(files.folder, files.reading, "int8")
        self.backbone, self.markup = files.name, settings.markup
        self.tuned_on = files.tuned_on()
        self.device = device = choose_device(settings.device)
        self._encoder = cache(
            lambda: loaded.in_float() if loaded else Encoder(files, device, settings.backend)
        )
        self._tokenizer = cache(lambda: loaded.tokenizer if loaded else load_tokenizer(files))

    def dimension(self, view: View) -> int:
        return self.files.dimension + style.DIMENSION * view.style

    def plain(self, text: str) -> str:
        return self.plain_texts([text])[0]

    def plain_texts(self, texts: Iterable[str]) -> list[str]:
        return [plain for plain, _ in read_whole(texts, self.markup)]

    def main_parts(self, texts: Iterable[str], with_links: bool) -> list[str | None]:
        return main_parts(texts, self.markup, with_links)

    def foreign_language(self, plain: str) -> str | None:
        language = detect(plain)
        return language.code if language.is_foreign else None

    def targets(self, text: str) -> str:
        return " ".join(render(text[:MAX_CHARACTERS], self.markup).targets)

    def cache(self, view: View) -> str:
        return f"{view.key(self.fingerprint)}-{self.markup}{disguises.VERSION}"

    def embed(self, texts: Sequence[str], view: View) -> Iterator[bytes]:
        batches = list(batched(([text] for text in texts), list, 512, 64_000))
        console = Console(stderr=True)
        quiet = len(batches) < 2 or not console.is_terminal
        for batch in track(batches, "Encoding", console=console, transient=True, disable=quiet):
            plain, typed = zip(*read_whole(flatten(batch), self.markup), strict=True)
            encoded = self._encoder().encode([[each] for each in plain])
            probes = seen_as(view, encoded, [[each] for each in typed])
            if not probes.vectors.isfinite().all():  # once cached, they would break every fit
                raise HolueError(
                    f"the backbone {self.backbone} gives numbers that are not finite on "
                    f"{self.device}; on a GPU, it may be unfit for half precision"
                )
            yield from probes.pack()

    def ngrams(self, plain: Sequence[str]) -> Ngrams:
        tokenizer = self._tokenizer()
        tokens = tokenizer.tokens(plain)
        plan = tokenizer.plan(np.minimum(tokens.ids.sizes, MAX_TOKENS))
        return read_ngrams(tokens, plan, np.arange(len(plain)))

    def fill_starter(self, contents: Contents) -> Contents:
        return starter.fill(contents, self.files.family)

    def starter(self) -> Starter:
        return starter.model(self.files.family)

    def default_background(self) -> list[str]:
        return starter.default_background()
