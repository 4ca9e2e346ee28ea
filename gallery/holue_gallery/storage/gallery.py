"""One gallery in Redis, with its versions. docs/architecture.md lists the keys."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from more_itertools import chunked, flatten
from redis import Redis, RedisError, WatchError

from holue_gallery.contents import Contents, Entry
from holue_gallery.difference import Difference
from holue_gallery.errors import HolueError, Missing
from holue_gallery.policy import Policy
from holue_gallery.report import Report, read_report
from holue_gallery.storage.journal import Journal, Step
from holue_gallery.storage.manifest import (
    MIGRATING,
    Added,
    Manifest,
    digests,
    increment_names,
    is_an_admins,
    parse_manifest,
)

HISTORY = 30  # snapshots
CHUNK = 2 << 20  # bytes: a larger value would stall the server for other clients
FIELDS = 256  # of a hash, in one command
DRAFT_SECONDS = 24 * 3600  # after which the chunks of an edit that never published go
NAMES = "holue:galleries"
DELETED, DELETED_SECONDS = "holue:deleted:", 7 * 86400  # before a UUID: it was deleted on purpose
ERASED = "holue:erased"  # ids of texts that no gallery may hold again


@dataclass(frozen=True)
class Draft:
    """An edit's result, ready to be published."""

    contents: Contents
    parts: Mapping[str, bytes]
    note: str
    fingerprint: str | None = None
    backbone: str | None = None
    # Of a quick fit, whose parts join those of the last version: when the whole fit is due.
    provisional: datetime | None = None
    difference: Difference = field(default_factory=Difference)
    undoes: Sequence[int] = ()  # the versions that it takes back

    @cached_property
    def stored(self) -> dict[str, bytes]:
        if self.provisional:
            return dict(self.parts)
        return {
            **self.parts,
            "policy": self.contents.policy.model_dump_json().encode(),
            "entries": _pack_entries(self.contents.entries),
        }


def _pack_entries(entries: Mapping[str, Entry]) -> bytes:
    return json.dumps([[key, *entry] for key, entry in entries.items()]).encode()


def erased_among(redis: Any, ids: Sequence[str]) -> set[str]:
    if not redis.exists(ERASED):
        return set()
    marks = flatten(redis.smismember(ERASED, some) for some in chunked(ids, FIELDS))
    return {id_ for id_, mark in zip(ids, marks, strict=True) if mark}


class Gallery:
    def __init__(self, redis: Redis, name: str, uuid: str) -> None:
        self._redis: Any = redis
        self.name, self.uuid = name, uuid
        self.journal = Journal(redis, self.key)

    def head(self) -> int:
        if (version := self._redis.get(self.key("head"))) is None:
            raise Missing(f"the gallery {self.name} has been deleted")
        return int(version)

    def manifest(self, version: int | None = None) -> Manifest:
        """By default the latest."""
        head = self.head()
        stored = self._redis.hget(self.key("manifests"), head if version is None else version)
        if stored is None:
            raise Missing(
                f"{self.name} has no version {version}; see `holue gallery history {self.name}`"
            )
        return parse_manifest(stored, self.name)

    def history(self) -> list[Manifest]:
        """Newest first."""
        manifests = (parse_manifest(m, self.name) for m in self._redis.hvals(self.key("manifests")))
        return sorted(manifests, key=lambda manifest: -manifest.version)

    def recent(self) -> list[Manifest]:
        """The history up to its first gap. Beyond that lie versions that other encoders serve."""
        history = self.history()
        return [
            each for age, each in enumerate(history) if each.version == history[0].version - age
        ]

    def steps(self) -> list[Step]:
        """The admins' edits that can be undone, newest first."""
        if self.manifest().is_of_earlier_format:
            return [step for step, _ in self._earlier_steps()]
        return self.journal.steps()

    def difference(self, version: int) -> Difference:
        """What a version changed: from the journal, or from its snapshot and the one before."""
        recorded = self.journal.difference(version)
        if recorded is not None:
            return recorded
        old, new = self.manifest(version - 1), self.manifest(version)
        return Difference.between(self.contents(old), self.contents(new))

    def current(self) -> dict[str, int]:
        """For each encoder fingerprint, the version that its workers use."""
        found = self._redis.hgetall(self.key("current"))
        return {fingerprint.decode(): int(version) for fingerprint, version in found.items()}

    def left_behind(self) -> list[Manifest]:
        """The versions that are kept for the workers of an earlier release."""
        served = map(self.manifest, self.current().values())
        return [each for each in served if each.is_of_earlier_format]

    def fit_of(self, latest: Manifest, fingerprint: str) -> Manifest | None:
        """The version in which this encoder has fitted the latest edit, if it has.

        Each encoder that serves a gallery migrates it, in any order, and that is no edit.
        """
        if latest.fingerprint == fingerprint:
            return latest
        own = self.current().get(fingerprint) if latest.note == MIGRATING else None
        return self.manifest(own) if own else None

    def chunk(self, digest: str) -> bytes:
        content = self._redis.get(self.key("chunk", digest))
        if content is None or hashlib.sha256(content).hexdigest() != digest:
            raise HolueError(
                f"a part of {self.name} is missing or damaged; try `holue gallery fit {self.name}`"
            )
        return content

    def part(self, manifest: Manifest, name: str) -> bytes:
        return b"".join(map(self.chunk, manifest.parts[name]))

    def contents(self, manifest: Manifest) -> Contents:
        entry = lru_cache(Entry)  # nearly all are alike
        entries = {key: entry(*rest) for key, *rest in json.loads(self.part(manifest, "entries"))}
        for added in self.added(manifest):
            for key, changed in added.entries.items():
                if changed:
                    entries[key] = changed
                else:
                    del entries[key]
        return Contents(self.policy(manifest), entries)

    def policy(self, manifest: Manifest) -> Policy:
        policy = Policy.model_validate_json(self.part(manifest, "policy"))
        classes = {name: c for added in self.added(manifest) for name, c in added.classes.items()}
        return policy.model_copy(update={"classes": policy.classes | classes})

    def added(self, manifest: Manifest) -> list[Added]:
        parts = (self.part(manifest, f"{name}/classes") for name in increment_names(manifest.parts))
        return [Added.model_validate_json(part) for part in parts]

    def holds_any(self, manifest: Manifest, ids: Sequence[str]) -> bool:
        """Reads the entries only if one of these texts has been here at some time."""
        stored = self._fields(self.key("texts"), ids)
        return bool(stored) and not self.contents(manifest).entries.keys().isdisjoint(stored)

    def erased(self, ids: Sequence[str]) -> set[str]:
        return erased_among(self._redis, ids)

    def report(self, manifest: Manifest) -> Report | None:
        if manifest.is_outdated:
            return None
        return read_report(
            lambda name: self.part(manifest, name) if name in manifest.parts else None
        )

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        found = self._fields(self.key("texts"), ids)
        if len(found) < len(ids):
            raise HolueError(f"{len(ids) - len(found)} texts of {self.name} are missing from Redis")
        return {key: text.decode() for key, text in found.items()}

    def all_texts(self) -> Iterator[tuple[str, str]]:
        """With their ids. Those that only an earlier version holds are among them."""
        return (
            (k.decode(), v.decode())
            for k, v in self._redis.hscan_iter(self.key("texts"), count=FIELDS)
        )

    def vectors(self, cache: str, ids: Sequence[str]) -> dict[str, bytes]:
        """Those that are cached."""
        return self._fields(self.key("vectors", cache), ids)

    def caches(self) -> list[str]:
        """The names of the caches of vectors. Each begins with an encoder's fingerprint."""
        return sorted(each.decode() for each in self._redis.smembers(self.key("fingerprints")))

    def stage_texts(self, texts: Mapping[str, str], base: int) -> None:
        self._stage(self.key("texts"), texts, base)

    def forget(self, ids: Collection[str]) -> None:
        """Delete these texts and their vectors."""
        self._redis.hdel(self.key("texts"), *ids)
        self._forget_vectors(ids, self._redis)

    def cache_vectors(self, cache: str, vectors: Mapping[str, bytes], base: int) -> None:
        self._redis.sadd(self.key("fingerprints"), cache)
        self._stage(self.key("vectors", cache), vectors, base)

    def publish(self, base: Manifest | None, draft: Draft) -> Manifest | None:
        """Make `draft` the version after `base`, unless another editor got there first.

        Everything large is written beforehand. Only a publication deletes anything, and that
        makes every other editor start again, so what an editor wrote is still there if it wins.
        """
        version = base.version + 1 if base else 1
        self.stage_texts(draft.contents.new_texts, version - 1)
        if base and base.is_of_earlier_format:
            self._begin_journal()
        parts = {name: list(self._write_chunks(part)) for name, part in draft.stored.items()}
        manifest = Manifest(
            version=version,
            at=datetime.now(UTC),
            note=draft.note,
            fingerprint=draft.fingerprint,
            backbone=draft.backbone,
            parts=base.parts | parts if base and draft.provisional else parts,
            provisional=draft.provisional,
        )
        with self._redis.pipeline() as transaction:
            transaction.watch(self.key("head") if base else NAMES)
            if base is None and transaction.hexists(NAMES, self.name):
                return None
            if base and self.manifest().version != base.version:
                return None
            transaction.multi()
            transaction.hset(NAMES, self.name, self.uuid)
            transaction.set(self.key("head"), version)
            transaction.hset(self.key("manifests"), version, manifest.model_dump_json())
            if manifest.fingerprint:
                transaction.hset(self.key("current"), manifest.fingerprint, version)
            for digest in digests([manifest]):
                transaction.persist(self.key("chunk", digest))
            if base:
                self._prune(transaction, manifest)
            if base and not draft.provisional:
                self._expire_texts(transaction, base, draft.contents.entries)
            elif base and draft.difference.removed:  # a later whole fit deletes them
                left = dict.fromkeys(draft.difference.removed, base.version)
                transaction.zadd(self.key("expiring"), left)
            self._write_journal(transaction, manifest, draft)
            try:
                transaction.execute()
            except WatchError as error:
                if isinstance(error.__context__, RedisError):  # the reply was lost
                    raise error.__context__ from None
                return None
        return manifest

    def retire(self, kept: Collection[str]) -> None:
        """Drop the current snapshots and the vectors of every other encoder."""
        if others := self.current().keys() - kept:
            self._redis.hdel(self.key("current"), *others)
        for cache in self.caches():
            if cache.partition("-")[0] not in kept:
                self._redis.unlink(self.key("vectors", cache))
                self._redis.srem(self.key("fingerprints"), cache)

    def delete(self) -> None:
        # A script, since a full Redis refuses any transaction.
        script = """
            redis.call('HDEL', KEYS[1], ARGV[1])
            redis.call('DEL', KEYS[2])
            redis.call('SET', KEYS[3], 1, 'EX', ARGV[2])
        """
        keys = NAMES, self.key("head"), DELETED + self.uuid
        self._redis.eval(script, len(keys), *keys, self.name, DELETED_SECONDS)
        self.discard()

    def discard(self) -> None:
        for key in self._redis.scan_iter(self.key("*"), count=1000):
            self._redis.unlink(key)

    def _prune(self, transaction: Any, new: Manifest) -> None:
        """Queue the deletion of what no kept version refers to."""
        oldest = new.version - HISTORY + 1
        served = {v for print_, v in self.current().items() if print_ != new.fingerprint}
        history = self.history()
        kept = [old for old in history if old.version >= oldest or old.version in served]
        if dropped := [old for old in history if old not in kept]:
            transaction.hdel(self.key("manifests"), *(old.version for old in dropped))
            for digest in digests(dropped) - digests([new, *kept]):
                transaction.unlink(self.key("chunk", digest))

    def _expire_texts(self, transaction: Any, base: Manifest, entries: Mapping[str, Entry]) -> None:
        """A text that leaves is kept while a snapshot or the journal needs it.

        Its vectors, which are far larger and can be made again, go with the last snapshot.
        """
        served = self.current().values()
        oldest = min(base.version + 2 - HISTORY, *served, base.version)
        left = self.contents(base).entries.keys() - entries.keys()
        expiring = self.key("expiring")
        due = {key.decode() for key in self._redis.zrangebyscore(expiring, "-inf", f"({oldest}")}
        transaction.zremrangebyscore(expiring, "-inf", f"({oldest}")
        if left:
            transaction.zadd(expiring, dict.fromkeys(left, base.version))
        if unused := due - left - entries.keys():
            self._forget_vectors(unused, transaction)
            if unneeded := self.journal.unneeded(unused):
                transaction.hdel(self.key("texts"), *unneeded)

    def _forget_vectors(self, ids: Collection[str], redis: Any) -> None:
        for cache in self.caches():
            redis.hdel(self.key("vectors", cache), *ids)

    def _write_journal(self, transaction: Any, new: Manifest, draft: Draft) -> None:
        """Queue the new step, if it is one. The texts of steps that lapse go with the next fit."""
        if released := self.journal.prune(transaction, new.version - HISTORY + 1):
            transaction.zadd(self.key("expiring"), dict.fromkeys(released, 0), nx=True)
        if is_an_admins(new.note) and (draft.difference or draft.undoes):
            self.journal.record(transaction, Step.of(new, draft.undoes), draft.difference)

    def _begin_journal(self) -> None:
        for step, difference in self._earlier_steps():
            with self._redis.pipeline() as transaction:
                self.journal.record(transaction, step, difference)
                transaction.execute()

    def _earlier_steps(self) -> Iterator[tuple[Step, Difference | None]]:
        """An earlier release kept no journal, so its edits are read from its snapshots."""
        for new, old in pairwise(self.recent()):
            if not (new.is_of_earlier_format and is_an_admins(new.note)):
                continue
            try:
                difference = Difference.between(self.contents(old), self.contents(new))
            except HolueError:  # a damaged old version must stop only the undo that needs it
                yield Step.of(new), None
                continue
            if difference:
                yield Step.of(new), difference

    def _stage(self, key: str, fields: Mapping[str, str | bytes], base: int) -> None:
        """Write by text id, marked to expire unless a published version comes to hold the text."""
        for ids in chunked(fields, FIELDS):
            with self._redis.pipeline() as transaction:
                transaction.zadd(self.key("expiring"), dict.fromkeys(ids, base), gt=True)
                transaction.hset(key, mapping={id_: fields[id_] for id_ in ids}).execute()

    def _write_chunks(self, part: bytes) -> Iterator[str]:
        for start in range(0, len(part), CHUNK):
            chunk = part[start : start + CHUNK]
            key = self.key("chunk", digest := hashlib.sha256(chunk).hexdigest())
            with self._redis.pipeline() as transaction:  # overwriting mends a damaged chunk
                transaction.set(key, b"", ex=DRAFT_SECONDS, nx=True)
                transaction.set(key, chunk, keepttl=True).execute()
            yield digest

    def _fields(self, key: str, ids: Sequence[str]) -> dict[str, bytes]:
        values = flatten(self._redis.hmget(key, some) for some in chunked(ids, FIELDS))
        return {id_: value for id_, value in zip(ids, values, strict=True) if value is not None}

    def key(self, *parts: str) -> str:
        return ":".join(["holue:gallery", self.uuid, *parts])
