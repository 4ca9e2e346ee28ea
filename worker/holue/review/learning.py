"""Turns verdicts into corrections, a batch at a time. Each batch is one version of a gallery."""

import logging

from more_itertools import flatten

from holue.erasure.origins import Origins
from holue.files.examples import tidy
from holue.review.items import QueuedItem
from holue.review.questions import is_about_account
from holue.review.storage.queue import Queue
from holue.text.limits import MAX_CHARACTERS
from holue.text.normalise import normalise
from holue_gallery.contents import Contents, Row
from holue_gallery.editing.build import Embedder
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import Missing
from holue_gallery.policy import Kind
from holue_gallery.storage.manifest import LEARNING
from holue_gallery.storage.store import Store

log = logging.getLogger(__name__)

BATCH = 2000
POOLED_TEXTS = 5  # of one account


def learn(
    queue: Queue, store: Store, embedder: Embedder, name: str, *, force: bool = False
) -> int | None:
    """The new version, if there is one. A batch that would harm a class waits for an admin."""
    try:
        gallery = store.open(name)
    except Missing:
        queue.lessons.forget(name, queue.lessons.of(name))
        return None
    manifest = gallery.manifest()
    if not gallery.fit_of(manifest, embedder.fingerprint):
        queue.lessons.hold(name, ["the gallery has moved to another backbone than this service's"])
        return None
    lessons, contents = queue.lessons.of(name)[:BATCH], gallery.contents(manifest)
    said, taught, undone = dict(lessons), list[Row](), list[str]()
    count = 0
    for item in flatten(queue.batches(said)):
        if not (content := item.content):
            continue
        count += 1
        if "label" in said[item.id]:
            label = said[item.id]["label"]
            texts = _texts(item, name, contents.policy.kind, label)
            author = item.decision.author if item.decision else content.author
            Origins(store.redis).note(content.id, author, texts)
            taught += [Row(text, label) for text in texts]
        else:
            undone += map(tidy, content.texts)

    def change(old: Contents) -> Contents:
        return old.unlearn(undone).learn(taught)

    version, note = None, f"{LEARNING} {count} verdicts"
    if change(contents).entries != contents.entries:
        edit = Editor(gallery, embedder).teach(change, note, force=force)
        if not edit.published:
            queue.lessons.hold(name, edit.harms)
            return None
        version = edit.published.version
        for cost in *edit.harms, *edit.costs:
            queue.log.write(f"verdicts learned: {cost}", None, id=name)
    if lost := len(lessons) - count:
        log.warning("%s cannot learn from %d verdicts, whose texts are gone", name, lost)
        queue.log.write(f"{lost:,} verdicts not learned, as their texts are gone", None, id=name)
    queue.lessons.forget(name, lessons)
    return version


def _texts(item: QueuedItem, gallery: str, kind: Kind, label: str | None) -> list[str]:
    """Of several posts, a topic is learned only from the one that matched it."""
    if not item.content or item.content.truncated:
        return []
    texts, matches = item.content.texts, item.decision.matches if item.decision else []
    if item.decision and is_about_account(item.decision, kind):
        return []  # the verdict is on the account, and one of its posts says little of its author
    if len(texts) > 1 and kind == "topic" and item.decision:
        span = next((m.span for m in matches if m.gallery == gallery), None)
        texts = texts[span.index : span.index + 1] if span else [] if label else texts
    return [tidy(t) for t in texts[:POOLED_TEXTS] if len(t) <= MAX_CHARACTERS and normalise(t)]
