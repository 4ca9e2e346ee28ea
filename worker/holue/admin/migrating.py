"""Brings the galleries that an earlier release stored to this one, by fitting them again."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

from holue.consumers.runner import holding
from holue.encoder import DEFAULT_BACKBONE
from holue.encoder.fingerprints import without_edition
from holue.encoder.hub import ENGLISH_BASE
from holue.redis.turn import Turn
from holue_gallery.errors import HolueError, Missing
from holue_gallery.progress import Progress, listener
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.manifest import Manifest
from holue_gallery.storage.store import Store

if TYPE_CHECKING:
    from holue_gallery.editing.build import Embedder

log = logging.getLogger(__name__)

LOCK_SECONDS = 30.0  # after which another process takes over from one that was killed
POLL_SECONDS = 0.5
REPORT_SECONDS = 30


class Migration(NamedTuple):
    """The galleries that this process has migrated, and why others could not be."""

    versions: dict[str, int]
    failures: dict[str, str]


class _Stopped(Exception):
    pass


def migrate(
    store: Store, embedder: Embedder, names: Sequence[str] = (), stop: Event | None = None
) -> Migration:
    """Fits again those of these galleries, by default all, that are due.

    It takes the galleries that no other process has locked, and then waits for the rest. One
    that fails does not hold up the others. Once `stop` is set, it returns as soon as it can.
    """
    stop, done = stop or Event(), Migration({}, {})
    waiting, announced = list(names or store.names()), set[str]()
    while waiting and not stop.is_set():
        locked = []
        for name in waiting:
            try:
                if not _try_to_migrate(store, embedder, name, stop, done):
                    locked.append(name)
            except _Stopped:
                return done
            except HolueError as error:
                log.error("%s could not be migrated: %s", name, error)
                done.failures[name] = str(error)
        for name in sorted(set(locked) - announced):
            log.info("waiting for another process to migrate %s", name)
        announced.update(locked)
        waiting = locked
        if waiting:
            stop.wait(POLL_SECONDS)
    return done


def is_due(gallery: Gallery, embedder: Embedder) -> bool:
    """Whether an earlier release served it with this backbone, and this release cannot yet."""
    if _int8_version(gallery, embedder) > gallery.current().get(embedder.fingerprint, 0):
        return True
    if embedder.fingerprint in gallery.current():
        return False
    return any(each.has_model and _succeeds(embedder, each) for each in gallery.left_behind())


def _int8_version(gallery: Gallery, embedder: Embedder) -> int:
    """The latest version that an earlier release fitted with this backbone in int8, or 0."""
    in_int8 = without_edition(embedder.int8_fingerprint)
    versions = (n for name, n in gallery.current().items() if without_edition(name) == in_int8)
    return max(versions, default=0)


def retire_earlier(gallery: Gallery) -> bool:
    """Drops what only an earlier release's workers use. False if there is nothing of the kind."""
    earlier = {manifest.fingerprint for manifest in gallery.left_behind()}
    if earlier:
        gallery.retire(gallery.current().keys() - earlier)
    return bool(earlier)


def _succeeds(embedder: Embedder, earlier: Manifest) -> bool:
    """Whether this is that version's backbone, or its successor. Only an admin moves to another."""
    same_files = without_edition(embedder.fingerprint) == without_edition(earlier.fingerprint or "")
    was_default = (earlier.backbone or "").partition("@")[0] == ENGLISH_BASE  # until format 5
    both_default = was_default and embedder.backbone == DEFAULT_BACKBONE
    return same_files or embedder.backbone == earlier.backbone or both_default


def _try_to_migrate(
    store: Store, embedder: Embedder, name: str, stop: Event, done: Migration
) -> bool:
    """False if another process is migrating it."""
    try:
        gallery = store.open(name)
    except Missing:  # whoever needs it says so
        return True
    if not is_due(gallery, embedder):
        return True
    from holue_gallery.editing.editor import Editor  # a worker loads it only to migrate

    # The turn only saves work: of two processes that both fit a gallery, one publishes.
    with holding(Turn(store.redis, gallery.key("lock", "migrating"), LOCK_SECONDS)) as is_ours:
        if not is_ours:
            return False
        with _reporting(name, stop):
            log.info("migrating %s, with %s", name, embedder.backbone)
            edit = Editor(gallery, embedder).migrate(after=_int8_version(gallery, embedder))
    if edit and edit.published:
        done.versions[name] = edit.published.version
        log.info("migrated %s: version %d", name, edit.published.version)
    return True


@contextmanager
def _reporting(name: str, stop: Event) -> Iterator[None]:
    """Logs the progress of an edit, and breaks it off once `stop` is set."""
    reported = time.monotonic()

    def listen(progress: Progress) -> None:
        nonlocal reported
        if stop.is_set() and progress.stage != "finishing":
            raise _Stopped
        if progress.stage == "encoding" and time.monotonic() - reported > REPORT_SECONDS:
            reported = time.monotonic()
            log.info("migrating %s: %d of %d texts encoded", name, progress.done, progress.total)

    token = listener.set(listen)
    try:
        yield
    finally:
        listener.reset(token)
