"""The enrolled examples that are nearest to an item."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from holue.messages import Match
from holue_gallery.editing.build import Embedder
from holue_gallery.policy import View
from holue_gallery.probes import Probes
from holue_gallery.space.prototypes import Space, unpack_space
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.store import Store
from holue_gallery.words import nearcopy

CLASSES = 3  # of a match's candidates
LOOKED_AT = 5000  # of the examples of the class that matched, the latest
GLANCED_AT = 200  # and of the other classes'
SHOWN = 2  # for each class
TEXTS = 5  # of a pooled item


class Example(BaseModel):
    gallery: str
    label: str
    text: str
    similarity: float
    id: str  # its text's, in the gallery


class Overruling(BaseModel):
    """A correction that an item is a near-copy of."""

    gallery: str
    label: str | None
    text: str
    id: str


class _Examples(NamedTuple):
    version: int
    view: View
    space: Space | None
    examples: dict[str, list[str]]  # text ids, by class
    corrected: dict[str, str | None]  # labels, by text id


class NearestExamples:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store, self._embedder, self._cache = store, embedder, dict[str, _Examples]()

    def nearest_to(self, texts: Sequence[str], match: Match) -> list[Example]:
        if match.gallery not in self._store.names():
            return []
        gallery = self._store.open(match.gallery)
        embedder = self._embedder
        _, view, space, examples, _ = self._examples(gallery)
        if space is None or not texts:
            return []

        def place(packed: Sequence[bytes]) -> Probes:
            return Probes.unpack(packed, embedder.dimension(view)).pooled()

        embedded = embedder.embed(deciding_part(texts, match)[:TEXTS], view)
        item, found = space.project(place([*embedded]).vectors)[0], []
        matched = match.labels
        for label in [*dict.fromkeys([*matched, *(x.label for x in match.candidates)])][:CLASSES]:
            ids = examples.get(label, [])[-(LOOKED_AT if label in matched else GLANCED_AT) :]
            if vectors := gallery.vectors(embedder.cache(view), ids):
                mu = space.project(place([*vectors.values()]).vectors)[0]
                cosines, rows = (mu @ item.T).amax(1).topk(min(SHOWN, len(mu)))
                nearest = gallery.texts([list(vectors)[row] for row in rows.tolist()]).items()
                found += [
                    Example(gallery=gallery.name, label=label, text=text, similarity=near, id=id_)
                    for (id_, text), near in zip(nearest, cosines.tolist(), strict=True)
                ]
        return found

    def correction_of(self, texts: Sequence[str], match: Match) -> Overruling | None:
        if "corrected" not in match.reasons or match.gallery not in self._store.names():
            return None
        gallery, embedder = self._store.open(match.gallery), self._embedder
        known = self._examples(gallery)
        theirs = gallery.texts([key for key, x in known.corrected.items() if x == match.label])
        plain = embedder.plain_texts(["\n".join(texts), *theirs.values()])
        ours, *others = map(nearcopy.shingles, plain)
        near = {key: nearcopy.similarity(ours, x) for key, x in zip(theirs, others, strict=True)}
        if not any(near.values()):
            return None
        id_ = max(near, key=near.__getitem__)
        return Overruling(gallery=gallery.name, label=match.label, text=theirs[id_], id=id_)

    def latest_of(self, name: str, label: str, count: int) -> list[str]:
        gallery = self._store.open(name)
        examples = self._examples(gallery).examples
        return [*gallery.texts(examples.get(label, [])[-count:]).values()]

    def _examples(self, gallery: Gallery) -> _Examples:
        fingerprint = self._embedder.fingerprint
        manifest = gallery.manifest(gallery.current().get(fingerprint))
        known = self._cache.get(gallery.uuid)
        if known is None or known.version != manifest.version:
            contents, examples = gallery.contents(manifest), defaultdict(list)
            for key, entry in contents.entries.items():
                examples[entry.label or ""].append(key)
            corrected = {key: x.label for key, x in contents.entries.items() if x.corrected}
            part = next(
                (name for name in ("space", "shadow/space") if name in manifest.parts), None
            )
            ours = manifest.fingerprint == fingerprint
            space = unpack_space(gallery.part(manifest, part)) if ours and part else None
            known = _Examples(manifest.version, contents.policy.view, space, examples, corrected)
            self._cache[gallery.uuid] = known
        return known


def deciding_part(texts: Sequence[str], match: Match) -> Sequence[str]:
    span = match.span
    return [text[span.in_record] for text in texts[span.index :][:1]] or texts if span else texts
