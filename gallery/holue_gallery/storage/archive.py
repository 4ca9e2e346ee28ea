"""A gallery as one file, whole: every kept version, its journal, its texts and its vectors.

It is a zip of `gallery.json`, `texts.jsonl`, `chunks/SHA256`, `vectors/FINGERPRINT.jsonl` and,
from a gallery that has a journal, `steps.jsonl` and `differences/VERSION.json`.
"""

import base64
import hashlib
import json
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from more_itertools import chunked, flatten
from pydantic import BaseModel, TypeAdapter
from redis import Redis

from holue_gallery.contents import MAX_TEXTS, text_id
from holue_gallery.difference import Difference
from holue_gallery.errors import HolueError
from holue_gallery.storage.gallery import CHUNK, FIELDS, HISTORY, NAMES, Gallery
from holue_gallery.storage.journal import Step
from holue_gallery.storage.manifest import digests, parse_manifest
from holue_gallery.storage.store import Store, check_name

FORMAT = 1
MAX_LINE = 16 << 20  # bytes, also of `gallery.json`
MAX_DIFFERENCE = 512 * MAX_TEXTS  # bytes
_DIFFERENCE = TypeAdapter[Difference | None](Difference | None)


class ExportHeader(BaseModel):
    format: int
    name: str
    manifests: list[dict[str, Any]]
    current: dict[str, int]
    vectors: list[str]


def export_gallery(gallery: Gallery, file: IO[bytes]) -> None:
    history, current = gallery.history(), gallery.current()
    kept = (key for each in history for key in gallery.contents(each).entries)
    ids = list(dict.fromkeys(chain(kept, gallery.journal.held())))
    erased = gallery.erased(ids)
    ids = [key for key in ids if key not in erased]
    header = ExportHeader(
        format=FORMAT,
        name=gallery.name,
        manifests=[each.model_dump(mode="json") for each in history],
        current={print_: min(version, history[0].version) for print_, version in current.items()},
        vectors=gallery.caches(),
    )
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def write(name: str, rows: Iterable[Any]) -> None:
            with archive.open(name, "w", force_zip64=True) as member:
                member.writelines(json.dumps(row).encode() + b"\n" for row in rows)

        archive.writestr("gallery.json", header.model_dump_json())
        write("texts.jsonl", (gallery.texts(ids) | dict.fromkeys(erased)).items())
        for digest in digests(history):
            archive.writestr(f"chunks/{digest}", gallery.chunk(digest))
        steps = gallery.journal.steps()
        write("steps.jsonl", (step.model_dump(mode="json") for step in steps))
        for step in steps:
            difference = gallery.journal.difference(step.version)
            archive.writestr(f"differences/{step.version}.json", _DIFFERENCE.dump_json(difference))
        for cache in header.vectors:
            found = flatten(gallery.vectors(cache, some).items() for some in chunked(ids, FIELDS))
            write(f"vectors/{cache}.jsonl", ((k, base64.b64encode(v).decode()) for k, v in found))
    if gallery.manifest().version != history[0].version:
        raise HolueError(f"{gallery.name} was edited during the export; run it again")


def import_gallery(redis: Redis, file: IO[bytes], name: str | None) -> Gallery:
    """It appears whole or not at all, under a new UUID."""
    gallery = Gallery(redis, "", uuid.uuid4().hex)
    try:
        with zipfile.ZipFile(file) as archive:
            with archive.open("gallery.json") as member:
                fields = json.loads(member.read(MAX_LINE))
            if fields["format"] > FORMAT:
                raise HolueError(f"this export has the newer format {fields['format']}; upgrade")
            header = ExportHeader(**fields)
            gallery.name = check_name(name or header.name)
            if not redis.hexists(NAMES, gallery.name):
                _load(redis, archive, header, gallery)
        if not redis.hsetnx(NAMES, gallery.name, gallery.uuid):
            raise HolueError(f"the gallery {gallery.name} already exists; import it with --name")
    except BaseException as error:
        if redis.hget(NAMES, gallery.name) != gallery.uuid.encode():  # or only the reply was lost
            gallery.discard()
        if isinstance(
            error, zipfile.BadZipFile | zlib.error | ValueError | LookupError | TypeError
        ):
            raise HolueError("this is not an exported gallery, or it is damaged") from error
        raise
    return gallery


def _load(redis: Any, archive: zipfile.ZipFile, header: ExportHeader, gallery: Gallery) -> None:
    history = [parse_manifest(json.dumps(each).encode(), gallery.name) for each in header.manifests]
    head = max(each.version for each in history)
    # A real part hardly repeats a chunk, and one that does could be any size in a small file.
    if any(len(part) > 2 * len({*part}) for each in history for part in each.parts.values()):
        raise ValueError("a part repeats its chunks")
    for digest in digests(history):
        with archive.open(f"chunks/{digest}") as member:
            chunk = member.read(CHUNK)
        if hashlib.sha256(chunk).hexdigest() != digest:
            raise ValueError("a chunk is not what its name says")
        redis.set(gallery.key("chunk", digest), chunk)

    for some in chunked(_rows(archive, "texts.jsonl"), FIELDS):
        if any(text is not None and text_id(text) != key for key, text in some):
            raise ValueError("a text is not what its id says")
        Store(redis).refuse([key for key, text in some if text is None])
        erased = gallery.erased([key for key, _ in some])
        gallery.stage_texts({key: text for key, text in some if key not in erased}, head)
    for cache in header.vectors:
        for some in chunked(_rows(archive, f"vectors/{cache}.jsonl"), FIELDS):
            erased = gallery.erased([key for key, _ in some])
            vectors = {key: base64.b64decode(packed) for key, packed in some if key not in erased}
            gallery.cache_vectors(cache, vectors, head)

    if "steps.jsonl" in archive.namelist():
        for step in map(Step.model_validate, _rows(archive, "steps.jsonl")):
            with archive.open(f"differences/{step.version}.json") as member:
                difference = _DIFFERENCE.validate_json(member.read(MAX_DIFFERENCE))
            gallery.journal.record(redis, step, difference)

    manifests = {each.version: each.model_dump_json() for each in history}
    redis.hset(gallery.key("manifests"), mapping=manifests)
    for fingerprint, version in header.current.items():
        redis.hset(gallery.key("current"), fingerprint, version)
    redis.set(gallery.key("head"), head)
    ids = list(gallery.contents(gallery.manifest()).entries)
    gallery.texts(list({*ids} - gallery.erased(ids)))  # fails if any is missing


def _rows(archive: zipfile.ZipFile, name: str) -> Iterator[Any]:
    with archive.open(name) as member:
        lines = iter(lambda: member.readline(MAX_LINE), b"")
        yield from map(json.loads, islice(lines, HISTORY * MAX_TEXTS))
