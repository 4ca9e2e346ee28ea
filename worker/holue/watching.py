"""Keeps the current snapshot of each gallery that a worker serves."""

import logging
from collections.abc import Sequence

from redis import RedisError

from holue_gallery.errors import HolueError
from holue_gallery.snapshot import NoClass, Snapshot, load_snapshot
from holue_gallery.store import Store

log = logging.getLogger(__name__)


class Watcher:
    """With no names, it serves every gallery that has a class, and picks up new ones."""

    def __init__(self, store: Store, names: Sequence[str], fingerprint: str, device: str) -> None:
        self._store, self._names = store, list(dict.fromkeys(names))
        self._fingerprint, self._device = fingerprint, device
        self._snapshots: dict[str, Snapshot] = {}
        self._problems: dict[str, str] = {}
        self._started = False

    def refresh(self) -> list[Snapshot]:
        """A gallery that cannot be read keeps its last snapshot.

        Raises HolueError for as long as a gallery that must be served has never had one.
        """
        problems, needed = {}, set(self._names)
        try:
            for name in self._names or sorted({*self._store.names(), *self._snapshots}):
                try:
                    self._update(name)
                except HolueError as error:
                    problems[name] = str(error)
                    if not isinstance(error, NoClass):
                        needed.add(name)
        except RedisError as error:
            problems[""] = f"cannot reach Redis: {error}"

        if not self._started and (not self._snapshots or needed - self._snapshots.keys()):
            nothing = "there is no gallery; `holue gallery create NAME` makes one"
            raise HolueError("; ".join(problems.values()) or nothing)
        self._started = True
        for name, problem in problems.items() - self._problems.items():
            kept = "keeping the last snapshot" if not name or name in self._snapshots else "skipped"
            log.warning("%s (%s)", problem, kept)
        self._problems = problems
        return [self._snapshots[name] for name in self._names or sorted(self._snapshots)]

    def _update(self, name: str) -> None:
        old = self._snapshots.get(name)
        new = load_snapshot(self._store.open(name), self._fingerprint, self._device, old)
        if new is not old:
            self._snapshots[name] = new
            log.info("serving %s version %d", name, new.version)
