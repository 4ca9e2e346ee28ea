"""Scoring and enrolling from Python. docs/python.md is its manual."""

import logging
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError
from redis import RedisError

from holue.admin.edits import GalleryEdits
from holue.admin.embedder import TextEmbedder
from holue.admin.migrating import migrate
from holue.files.examples import class_name, readable
from holue.messages import Decision, Item
from holue.pipeline.scorer import Scorer
from holue.pipeline.writing import as_objects
from holue.redis import connect
from holue.settings import Settings
from holue.text.json_values import SURROGATE
from holue_gallery.contents import Row
from holue_gallery.describing import describe
from holue_gallery.editing.editor import Edit
from holue_gallery.errors import HolueError, invalid
from holue_gallery.policy import Action, Kind
from holue_gallery.storage.shares import ObservedShare
from holue_gallery.storage.store import Store

__all__ = ["Decision", "Holue", "HolueError"]

log = logging.getLogger(__name__)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise HolueError(invalid(error.errors())) from error
    except RedisError as error:
        raise HolueError(f"Redis: {error}") from error


class Holue:
    """The galleries that the `holue` command sees. Keywords are settings, as in holue.toml."""

    @_explained()
    def __init__(self, **settings: Any) -> None:
        self._settings, self._stack = Settings(**settings), ExitStack()
        redis = self._stack.enter_context(connect(self._settings.redis_url, self._settings.home))
        self._store = Store(redis)
        weakref.finalize(self, self._stack.close)  # also at exit, while Python is still whole

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    @_explained()
    def create(self, gallery: str, *, kind: Kind = "topic", **settings: Any) -> None:
        """Keywords are the flags of `holue gallery create`."""
        self._edits(gallery).create({"kind": kind} | settings)

    @_explained()
    def background(self, gallery: str, texts: Iterable[str], *, force: bool = False) -> int:
        """Add ordinary traffic. Like every edit, it gives the new version."""
        return _version(self._edits(gallery, force).background(_rows(texts, None)))

    @_explained()
    def add(
        self,
        gallery: str,
        label: str,
        texts: Iterable[str],
        *,
        action: Action | None = None,
        force: bool = False,
    ) -> int:
        """Add examples to a class, new or old."""
        rows, of_class = _rows(texts, class_name(label)), {"action": action} if action else {}
        return _version(self._edits(gallery, force).add(rows, **of_class))

    @_explained()
    def correct(
        self, gallery: str, label: str | None, texts: Iterable[str], *, force: bool = False
    ) -> int:
        """Pin texts, and their near-copies, to a class or to none."""
        return _version(self._edits(gallery, force).correct(_rows(texts, label)))

    @_explained()
    def show(self, gallery: str) -> dict[str, Any]:
        """What `holue gallery show --json` prints."""
        found = self._store.open(gallery)
        if found.manifest().is_outdated:
            migrate(self._store, self._embedder(), [gallery])
        observed = ObservedShare(self._store.redis, self._settings.topic_prefix, found.uuid)
        return describe(found, observed)

    @_explained()
    def score(self, items: Iterable[str | Sequence[str]]) -> list[Decision]:
        """A decision for each, in order. A list in place of a text is one account's posts."""
        posts = (_strings([each] if isinstance(each, str) else each) for each in _several(items))
        if not self._scorer.watcher.served():
            migrate(self._store, self._embedder(), self._settings.galleries)
        now, numbered = datetime.now(UTC), enumerate(posts, 1)
        given = (Item(uuid.uuid4().hex, str(n), now, texts) for n, texts in numbered)
        return [decision for some in self._scorer.adapting(given) for decision in as_objects(some)]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._settings, self._store)

    def _embedder(self) -> TextEmbedder:
        return TextEmbedder(self._settings, self._scorer.encoder)

    def _edits(self, gallery: str, force: bool = False) -> GalleryEdits:
        return GalleryEdits(self._store, self._embedder, gallery, force)


def _several(things: Any) -> Iterable[Any]:
    if isinstance(things, str | bytes) or not isinstance(things, Iterable):
        raise HolueError("give a list of texts")
    return things


def _strings(texts: Iterable[str]) -> list[str]:
    found = list(_several(texts))
    if not all(isinstance(text, str) for text in found):
        raise HolueError("every text must be a string")
    return [SURROGATE.sub("\ufffd", text) for text in found]


def _rows(texts: Iterable[str], label: str | None) -> list[Row]:
    return readable((text, label) for text in _strings(texts))


def _version(edit: Edit) -> int:
    if not edit.published:
        raise HolueError(
            f"nothing was changed. {'. '.join(edit.harms)}. force=True publishes anyway"
        )
    for cost in *edit.harms, *edit.costs:
        log.warning("%s", cost)
    return edit.published.version
