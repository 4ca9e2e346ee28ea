"""Keeps the current snapshot of each gallery that a worker serves, and the current rules."""

import logging
import time
from threading import Lock, Thread
from typing import TYPE_CHECKING

from redis import RedisError

from holue.rules.store import RuleStore
from holue.settings import Settings
from holue_gallery.errors import HolueError
from holue_gallery.storage.shares import ObservedShare, share_in_use
from holue_gallery.storage.snapshot import NoClass, Snapshot, load_snapshot
from holue_gallery.storage.store import Store

if TYPE_CHECKING:  # CEL is imported only once there are rules
    from holue.rules.ruleset import RuleSet

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60  # of a warning that still holds
COMPARE_SECONDS = 5
SHARE_SECONDS = 1  # between looks at a gallery's estimated share
REDIS, RULES = "", " rules"  # in place of a gallery's name
NOTHING = "there is no gallery and no rule; `holue gallery create NAME` makes a gallery"


class Watcher:
    """Serves the galleries that the settings name, or else all that have a class, new ones too."""

    def __init__(self, store: Store, settings: Settings, fingerprint: str, device: str) -> None:
        self._store, self._names = store, list(dict.fromkeys(settings.galleries))
        self._prefix = settings.topic_prefix
        self._fingerprint, self._device = fingerprint, device
        self._snapshots: dict[str, Snapshot] = {}
        self._confirmed: dict[str, float] = {}
        self._compared: dict[str, float] = {}
        self._shares_read: dict[str, float] = {}
        self._problems: dict[str, str] = {}
        self._started, self._warned = False, 0.0
        self._rule_store, self._rules_mark = RuleStore(store.redis), b"0"
        self.rules: RuleSet | None = None
        self._lock, self._retry = Lock(), Thread()

    def refresh(self) -> list[Snapshot]:
        """A gallery that cannot be read keeps its last snapshot.

        Raises HolueError for as long as a gallery that must be served has never had one, or
        there has been neither a gallery nor a rule. With rules alone, it gives no snapshots.
        """
        with self._lock:
            if REDIS in self._problems and self._started:
                # In the background, or each batch would wait out a timeout.
                if not self._retry.is_alive():
                    self._retry = Thread(target=self._look, args=[0.5], daemon=True)
                    self._retry.start()
            else:
                self._look()
        return [snapshot for snapshot, _ in self.served()]

    def served(self) -> list[tuple[Snapshot, float]]:
        """Each with the seconds since it was last seen to be the current one."""
        snapshots, now = dict(self._snapshots), time.monotonic()
        names = [name for name in self._names or sorted(snapshots) if name in snapshots]
        return [(snapshots[name], now - self._confirmed[name]) for name in names]

    def at_live_share(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot at the unknown share that is in use on this stream."""
        observed = ObservedShare(self._store.redis, self._prefix, snapshot.uuid)
        return snapshot.at_share(share_in_use(snapshot.policy, observed).value)

    def _look(self, after: float = 0) -> None:
        time.sleep(after)
        problems, needed = {}, set(self._names)
        try:
            for name in self._names or sorted({*self._store.names(), *self._snapshots}):
                try:
                    self._update(name)
                except HolueError as error:
                    if self._drop_if_deleted(name):
                        continue
                    problems[name] = str(error)
                    if not isinstance(error, NoClass):
                        needed.add(name)
            self._update_rules()
        except HolueError as error:
            problems[RULES] = str(error)
        except RedisError as error:
            problems[REDIS] = f"cannot reach Redis: {error}"

        lacking = needed - self._snapshots.keys() or problems.keys() & {REDIS, RULES}
        if not self._started and (lacking or not (self._snapshots or self._has_rules)):
            raise HolueError("; ".join(problems.values()) or NOTHING)
        if not (self._started or self._snapshots):
            log.warning("there is no gallery, so the rules alone decide until there is one")
        self._started = True
        self._warn(problems)
        self._problems = problems

    @property
    def _has_rules(self) -> bool:
        return bool(self.rules and self.rules.definitions.rules)

    def _drop_if_deleted(self, name: str) -> bool:
        """Never one that the settings name, nor the last thing that there is to serve."""
        old = self._snapshots.get(name)
        if not old or self._names or (len(self._snapshots) == 1 and not self._has_rules):
            return False
        if not self._store.was_deleted(old.uuid):
            return False
        del self._snapshots[name]
        log.info("%s has been deleted, and is no longer served", name)
        return True

    def _warn(self, problems: dict[str, str]) -> None:
        due, now = time.monotonic() - self._warned > REPEAT_SECONDS, time.monotonic()
        for name, problem in problems.items():
            kept = [at for each, at in self._confirmed.items() if name in (each, REDIS)]
            if problem != self._problems.get(name) or (due and kept):
                self._warned = now
                age = f"keeping the last snapshot, current {now - min(kept, default=0):.0f} s ago"
                log.warning("%s (%s)", problem, age if kept else "skipped")

    def _update_rules(self) -> None:
        """Rules that have gone from Redis are kept: an admin would have applied empty ones."""
        version, mark = self._rule_store.head()
        if mark != self._rules_mark:
            from holue.rules.ruleset import RuleSet

            if not version:
                raise HolueError("the rules have gone from Redis")
            self.rules = RuleSet(self._rule_store.load(version).definitions, version, self.rules)
            self._rules_mark = mark
            log.info("applying version %d of the rules", version)
        if self.rules:
            self._confirmed[RULES] = time.monotonic()

    def _update(self, name: str) -> None:
        gallery, old = self._store.open(name), self._snapshots.get(name)
        new = load_snapshot(gallery, self._fingerprint, self._device, old)
        if new is old and time.monotonic() - self._compared.get(name, 0) > COMPARE_SECONDS:
            self._compared[name] = time.monotonic()
            # After a failover or a restored backup, another edit may have the same number.
            if gallery.manifest(new.version).at != new.at:
                new = load_snapshot(gallery, self._fingerprint, self._device)
        self._confirmed[name] = time.monotonic()
        if new is not old or time.monotonic() - self._shares_read[name] > SHARE_SECONDS:
            self._snapshots[name] = self.at_live_share(new)
            self._shares_read[name] = time.monotonic()
        if new is not old:
            log.info("serving %s version %d", name, new.version)
