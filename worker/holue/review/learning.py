"""Turns verdicts into corrections, a batch at a time. Each batch is one version of a gallery."""

import json
from collections import Counter

from pydantic import BaseModel

from holue.encoder.windows import MAX_CHARACTERS
from holue.review.queue import Entry, Queue
from holue.text.examples import tidy
from holue.text.normalise import normalise
from holue_gallery.contents import Contents, Row
from holue_gallery.editing.build import Embedder
from holue_gallery.editing.editor import Change, Editor
from holue_gallery.errors import Missing
from holue_gallery.policy import Kind
from holue_gallery.storage.store import Gallery, Store

BATCH = 2000
POOLED_TEXTS = 5  # of one account


class Lessons(BaseModel):
    waiting: int
    held_because: list[str]  # the harms that learning them would do


def waiting(queue: Queue) -> dict[str, Lessons]:
    counts = Counter(
        field.decode().partition("/")[0] for field in queue.redis.hkeys(queue.key("lessons"))
    )
    held = queue.redis.hgetall(queue.key("harms"))
    return {
        name: Lessons(waiting=count, held_because=json.loads(held.get(name.encode(), "[]")))
        for name, count in counts.items()
    }


def learn(
    queue: Queue, store: Store, embedder: Embedder, name: str, *, force: bool = False
) -> int | None:
    """The new version, if there is one. A batch that would harm a class waits for an admin."""
    lessons = dict(
        sorted(_lessons(queue, name).items(), key=lambda x: json.loads(x[1])["at"])[:BATCH]
    )
    try:
        gallery = store.open(name)
    except Missing:
        discard(queue, name)
        return None
    if gallery.manifest().fingerprint != embedder.fingerprint:
        _hold(queue, name, ["the gallery has moved to another backbone than this service's"])
        return None
    kind = gallery.policy(gallery.manifest()).kind
    taught, undone = list[Row](), list[str]()
    for entry in queue.entries([field.partition("/")[2] for field in lessons]):
        lesson = json.loads(lessons[f"{name}/{entry.id}"])
        if "label" in lesson:
            taught += [Row(t, lesson["label"]) for t in _texts(entry, name, kind, lesson["label"])]
        elif entry.content:
            undone += map(tidy, entry.content.texts)

    def change(old: Contents) -> Contents:
        return old.unlearn(undone).learn(taught)

    version = None
    if _changes(gallery, change):
        edit = Editor(gallery, embedder).edit(
            change, f"learn: {len(lessons)} verdicts", force=force
        )
        if not edit.published:
            _hold(queue, name, edit.harms)
            return None
        version = edit.published.version
    _forget(queue, name, lessons)
    return version


def discard(queue: Queue, name: str) -> None:
    _forget(queue, name, _lessons(queue, name))


def _lessons(queue: Queue, name: str) -> dict[str, str]:
    found = queue.redis.hscan_iter(queue.key("lessons"), f"{name}/*", 1000)
    return {field.decode(): lesson.decode() for field, lesson in found}


def _changes(gallery: Gallery, change: Change) -> bool:
    old = gallery.contents(gallery.manifest())
    return change(old).entries != old.entries


def _hold(queue: Queue, name: str, harms: list[str]) -> None:
    queue.redis.hset(queue.key("harms"), name, json.dumps(harms))


def _forget(queue: Queue, name: str, lessons: dict[str, str]) -> None:
    queue.run("learned", lessons=lessons)
    queue.redis.hdel(queue.key("harms"), name)


def _texts(entry: Entry, gallery: str, kind: Kind, label: str | None) -> list[str]:
    """Of several posts, a topic is learned only from the one that matched it."""
    if not entry.content or entry.content.truncated:
        return []
    texts = entry.content.texts
    if len(texts) > 1 and kind == "topic" and entry.decision:
        span = next((m.span for m in entry.decision.matches if m.gallery == gallery), None)
        texts = texts[span.index : span.index + 1] if span else [] if label else texts
    return [tidy(t) for t in texts[:POOLED_TEXTS] if len(t) <= MAX_CHARACTERS and normalise(t)]
