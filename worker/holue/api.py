"""Scoring and enrolling from Python. docs/python.md is its manual."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError
from redis import RedisError

from holue.batching import batched
from holue.creating import create_gallery
from holue.embedded import connect
from holue.embedder import TextEmbedder
from holue.messages import Decision, Item
from holue.scorer import Scorer
from holue.settings import Settings
from holue.text.examples import class_name, tidy
from holue.text.json_values import SURROGATE
from holue.text.normalise import normalise
from holue_gallery.contents import Row
from holue_gallery.editing.describing import describe
from holue_gallery.editing.editor import Edit, Editor
from holue_gallery.errors import HolueError, invalid
from holue_gallery.policy import Action, Kind
from holue_gallery.storage.store import Store

__all__ = ["Decision", "Holue", "HolueError"]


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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    @_explained()
    def create(self, gallery: str, *, kind: Kind = "topic", **settings: Any) -> None:
        """Keywords are the flags of `holue gallery create`."""
        create_gallery(self._store, gallery, {"kind": kind} | settings, self._editor)

    @_explained()
    def background(self, gallery: str, texts: Iterable[str], *, force: bool = False) -> int:
        """Add ordinary traffic. Like every edit, it gives the new version."""
        rows, editor = _rows(texts, None), self._editor(gallery)
        note = f"background: {len(rows)} texts"
        return _version(editor.edit(lambda old: old.background(rows), note, force=force))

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
        if not (label := class_name(label)):
            raise HolueError("examples need a class")
        rows, rules = _rows(texts, label), {"action": action} if action else {}
        note = f"add: {len(rows)} examples of {label}"
        return _version(self._editor(gallery).add(rows, rules, note, force=force))

    @_explained()
    def correct(
        self, gallery: str, label: str | None, texts: Iterable[str], *, force: bool = False
    ) -> int:
        """Pin texts, and their near-copies, to a class or to none."""
        rows, editor = _rows(texts, label or None), self._editor(gallery)
        note = f"correct: {len(rows)} texts"
        return _version(editor.edit(lambda old: old.correct(rows), note, force=force))

    @_explained()
    def show(self, gallery: str) -> dict[str, Any]:
        """What `holue gallery show --json` prints."""
        return describe(self._store.open(gallery))

    @_explained()
    def score(self, items: Iterable[str | Sequence[str]]) -> list[Decision]:
        """A decision for each, in order. A list in place of a text is one account's posts."""
        now, scorer = datetime.now(UTC), self._scorer
        read = (
            Item(
                uuid.uuid4().hex,
                str(number),
                now,
                _strings([each] if isinstance(each, str) else each),
            )
            for number, each in enumerate(_several(items), 1)
        )
        batches = batched(read, lambda item: item.texts, scorer.batch_size, scorer.batch_characters)
        return [decision for batch in batches for decision in scorer.decide(batch)]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._settings, self._store)

    def _editor(self, gallery: str) -> Editor:
        return Editor(self._store.open(gallery), TextEmbedder(self._settings, self._scorer.encoder))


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
    if not (rows := [Row(text, label) for text in map(tidy, _strings(texts)) if normalise(text)]):
        raise HolueError("there is no text to read")
    return rows


def _version(edit: Edit) -> int:
    if not edit.published:
        raise HolueError(
            f"nothing was changed. {'. '.join(edit.harms)}. force=True publishes anyway"
        )
    return edit.published.version
