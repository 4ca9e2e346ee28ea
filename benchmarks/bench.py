"""Builds galleries with the editor and decides with the worker's scorer, in one process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from holue.admin.edits import GalleryEdits
from holue.evaluation.cache import CachedEmbedder
from holue.messages import Decision, Item
from holue.pipeline.scorer import Scorer
from holue.redis import connect
from holue.settings import Settings
from holue_gallery.contents import Contents, Row
from holue_gallery.editing.editor import Editor
from holue_gallery.report import Report
from holue_gallery.storage.store import Store

NAME = "trial"
Figures = dict[str, float]


class Bench:
    """It holds one gallery at a time."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self._embedder, self._scorer = CachedEmbedder(settings), Scorer(settings, store)

    def start(
        self, background: Iterable[Row], examples: Iterable[Row], **settings: object
    ) -> Report:
        for name in self.store.names():
            self.store.open(name).delete()
        GalleryEdits(self.store, lambda: self._embedder, NAME).create(settings)
        return self.edit(lambda old: old.background(background).add(examples))

    def with_settings(self, **changes: object) -> "Bench":
        """Another worker of the same gallery."""
        return Bench(self.store, self.settings.model_copy(update=changes))

    @property
    def editor(self) -> Editor:
        return Editor(self.store.open(NAME), self._embedder)

    def edit(self, change: Callable[[Contents], Contents]) -> Report:
        return self.editor.edit(change, NAME, force=True).after

    def decide(self, texts: Sequence[str | list[str]]) -> list[Decision]:
        """A list in place of a text is one account's posts."""
        now = datetime.now(UTC)
        items = (Item("", "", now, [each] if isinstance(each, str) else each) for each in texts)
        return self._scorer.decide(items)

    def labels(self, texts: Sequence[str]) -> list[str | None]:
        return [decision.matches[0].label for decision in self.decide(texts)]


@contextmanager
def open_bench(**settings: object) -> Iterator[Bench]:
    with TemporaryDirectory() as home, connect(None, Path(home)) as redis:
        yield Bench(Store(redis), Settings(home=home, repeat_cache=400_000, **settings))
