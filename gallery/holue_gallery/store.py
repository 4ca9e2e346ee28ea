"""Galleries in Redis. docs/architecture.md lists the keys."""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from redis import Redis, WatchError

from holue_gallery.contents import Contents, Entry
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy
from holue_gallery.report import Report, read_report

FORMAT = 1
HISTORY = 30
CHUNK = 2 << 20  # bytes: a larger value would stall the server for other clients
FIELDS = 256  # of a hash, in one command
DRAFT_SECONDS = 24 * 3600  # after which the chunks of an edit that never published go
NAMES = "holue:galleries"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class Manifest(BaseModel):
    """One snapshot: each part is the concatenation of chunks, named by their SHA-256."""

    format: int = FORMAT
    version: int
    at: datetime
    note: str
    fingerprint: str | None  # of the encoder; None until there is something to encode
    backbone: str | None
    parts: dict[str, list[str]]


@dataclass(frozen=True)
class Draft:
    """An edit's result, ready to be published."""

    contents: Contents
    parts: Mapping[str, bytes]
    note: str
    fingerprint: str | None = None
    backbone: str | None = None


class Store:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    def names(self) -> list[str]:
        return sorted(name.decode() for name in self._redis.hkeys(NAMES))

    def create(self, name: str, policy: Policy) -> Gallery:
        if not _NAME.fullmatch(name):
            raise HolueError("a gallery's name is 1 to 64 letters, digits, dots, dashes or _")
        gallery = Gallery(self._redis, name, uuid.uuid4().hex)
        while not self._redis.hexists(NAMES, name):  # creating another gallery also fails a try
            if gallery.publish(None, Draft(Contents(policy), {}, "create")):
                return gallery
        raise HolueError(f"the gallery {name} already exists")

    def open(self, name: str) -> Gallery:
        if (found := self._redis.hget(NAMES, name)) is None:
            raise HolueError(f"there is no gallery {name}; `holue gallery create {name}` makes it")
        return Gallery(self._redis, name, found.decode())


class Gallery:
    def __init__(self, redis: Redis, name: str, uuid: str) -> None:
        self._redis: Any = redis
        self.name, self.uuid = name, uuid

    def manifest(self, version: int | None = None) -> Manifest:
        """By default the latest."""
        head = self._redis.get(self._key("head"))
        if head is None:
            raise HolueError(f"the gallery {self.name} has been deleted")
        stored = self._redis.hget(self._key("manifests"), head if version is None else version)
        if stored is None:
            raise HolueError(
                f"{self.name} has no version {version}; see `holue gallery history {self.name}`"
            )
        return self._parse(stored)

    def history(self) -> list[Manifest]:
        """Newest first."""
        manifests = map(self._parse, self._redis.hvals(self._key("manifests")))
        return sorted(manifests, key=lambda manifest: -manifest.version)

    def current(self) -> dict[str, int]:
        """For each encoder fingerprint, the version that its workers use."""
        found = self._redis.hgetall(self._key("current"))
        return {fingerprint.decode(): int(version) for fingerprint, version in found.items()}

    def chunk(self, digest: str) -> bytes:
        content = self._redis.get(self._key("chunk", digest))
        if content is None or hashlib.sha256(content).hexdigest() != digest:
            raise HolueError(
                f"a part of {self.name} is missing or damaged; try `holue gallery fit {self.name}`"
            )
        return content

    def part(self, manifest: Manifest, name: str) -> bytes:
        return b"".join(map(self.chunk, manifest.parts[name]))

    def contents(self, manifest: Manifest) -> Contents:
        entries = {key: Entry(*rest) for key, *rest in json.loads(self.part(manifest, "entries"))}
        return Contents(Policy.model_validate_json(self.part(manifest, "policy")), entries)

    def report(self, manifest: Manifest) -> Report | None:
        return read_report(
            lambda name: self.part(manifest, name) if name in manifest.parts else None
        )

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        found = self._fields(self._key("texts"), ids)
        if len(found) < len(ids):
            raise HolueError(f"{len(ids) - len(found)} texts of {self.name} are missing from Redis")
        return {key: text.decode() for key, text in found.items()}

    def vectors(self, fingerprint: str, ids: Sequence[str]) -> dict[str, bytes]:
        """Those that are cached."""
        return self._fields(self._key("vectors", fingerprint), ids)

    def cache_vectors(self, fingerprint: str, vectors: Mapping[str, bytes], base: int) -> None:
        self._redis.sadd(self._key("fingerprints"), fingerprint)
        self._stage(self._key("vectors", fingerprint), vectors, base)

    def publish(self, base: Manifest | None, draft: Draft) -> Manifest | None:
        """Make `draft` the version after `base`, unless another editor got there first.

        Everything large is written beforehand. Only a publication deletes anything, and that
        makes every other editor start again, so what an editor wrote is still there if it wins.
        """
        version = base.version + 1 if base else 1
        entries = draft.contents.entries
        self._stage(self._key("texts"), draft.contents.new_texts, version - 1)
        parts = {
            **draft.parts,
            "policy": draft.contents.policy.model_dump_json().encode(),
            "entries": json.dumps([[key, *entry] for key, entry in entries.items()]).encode(),
        }
        manifest = Manifest(
            version=version,
            at=datetime.now(UTC),
            note=draft.note,
            fingerprint=draft.fingerprint,
            backbone=draft.backbone,
            parts={name: list(self._write_chunks(part)) for name, part in parts.items()},
        )
        with self._redis.pipeline() as transaction:
            transaction.watch(self._key("head") if base else NAMES)
            if base is None and transaction.hexists(NAMES, self.name):
                return None
            if base and self.manifest().version != base.version:
                return None
            transaction.multi()
            transaction.hset(NAMES, self.name, self.uuid)
            transaction.set(self._key("head"), version)
            transaction.hset(self._key("manifests"), version, manifest.model_dump_json())
            if manifest.fingerprint:
                transaction.hset(self._key("current"), manifest.fingerprint, version)
            for digest in _chunks([manifest]):
                transaction.persist(self._key("chunk", digest))
            if base:
                self._prune(transaction, base, manifest, entries)
            try:
                transaction.execute()
            except WatchError:
                return None
        return manifest

    def delete(self) -> None:
        with self._redis.pipeline() as transaction:
            transaction.hdel(NAMES, self.name).delete(self._key("head")).execute()
        for key in self._redis.scan_iter(self._key("*"), count=1000):
            self._redis.unlink(key)

    def _prune(
        self, transaction: Any, base: Manifest, new: Manifest, entries: Mapping[str, Entry]
    ) -> None:
        """Queue the deletion of what no kept version refers to."""
        oldest = new.version - HISTORY + 1
        served = {v for print_, v in self.current().items() if print_ != new.fingerprint}
        history = self.history()
        kept = [old for old in history if old.version >= oldest or old.version in served]
        if dropped := [old for old in history if old not in kept]:
            transaction.hdel(self._key("manifests"), *(old.version for old in dropped))
            for digest in _chunks(dropped) - _chunks([new, *kept]):
                transaction.unlink(self._key("chunk", digest))

        # A text that leaves is kept for as long as a rollback could bring it back.
        left = self.contents(base).entries.keys() - entries.keys()
        expiring = self._key("expiring")
        due = {key.decode() for key in self._redis.zrangebyscore(expiring, "-inf", f"({oldest}")}
        transaction.zremrangebyscore(expiring, "-inf", f"({oldest}")
        if left:
            transaction.zadd(expiring, dict.fromkeys(left, base.version))
        if unused := due - left - entries.keys():
            transaction.hdel(self._key("texts"), *unused)
            for fingerprint in self._redis.smembers(self._key("fingerprints")):
                transaction.hdel(self._key("vectors", fingerprint.decode()), *unused)

    def _stage(self, key: str, fields: Mapping[str, str | bytes], base: int) -> None:
        """Write by text id, marked to expire unless a published version comes to hold the text."""
        for ids in _batched(list(fields)):
            with self._redis.pipeline() as transaction:
                transaction.zadd(self._key("expiring"), dict.fromkeys(ids, base), gt=True)
                transaction.hset(key, mapping={id_: fields[id_] for id_ in ids}).execute()

    def _write_chunks(self, part: bytes) -> Iterator[str]:
        for start in range(0, len(part), CHUNK):
            chunk = part[start : start + CHUNK]
            key = self._key("chunk", digest := hashlib.sha256(chunk).hexdigest())
            with self._redis.pipeline() as transaction:  # overwriting mends a damaged chunk
                transaction.set(key, b"", ex=DRAFT_SECONDS, nx=True)
                transaction.set(key, chunk, keepttl=True).execute()
            yield digest

    def _fields(self, key: str, ids: Sequence[str]) -> dict[str, bytes]:
        values = (value for some in _batched(ids) for value in self._redis.hmget(key, some))
        return {id_: value for id_, value in zip(ids, values, strict=True) if value is not None}

    def _parse(self, stored: bytes) -> Manifest:
        try:
            fields = json.loads(stored)
            if fields["format"] <= FORMAT:
                return Manifest(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise HolueError(f"a manifest of {self.name} is damaged") from error
        raise HolueError(
            f"{self.name} is stored in format {fields['format']}, and this holue reads up to "
            f"{FORMAT}; upgrade it"
        )

    def _key(self, *parts: str) -> str:
        return ":".join(["holue:gallery", self.uuid, *parts])


def _chunks(manifests: Sequence[Manifest]) -> set[str]:
    return {digest for each in manifests for part in each.parts.values() for digest in part}


def _batched(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + FIELDS] for start in range(0, len(ids), FIELDS))
