"""The enrolled examples that are nearest to an item."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from holue.messages import Match
from holue_gallery.editing.build import Embedder
from holue_gallery.evidence.prototypes import Space, unpack_space
from holue_gallery.policy import View
from holue_gallery.probes import Probes
from holue_gallery.storage.store import Gallery, Store

CLASSES = 3  # of a match's candidates
LOOKED_AT = 200  # of a class's examples, the latest
SHOWN = 2  # for each class
TEXTS = 5  # of a pooled item


class Example(BaseModel):
    gallery: str
    label: str
    text: str
    similarity: float


class _Examples(NamedTuple):
    version: int
    view: View
    space: Space | None
    examples: dict[str, list[str]]  # text ids, by class


class NearestExamples:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store, self._embedder, self._cache = store, embedder, dict[str, _Examples]()

    def nearest_to(self, texts: Sequence[str], match: Match) -> list[Example]:
        if match.gallery not in self._store.names():
            return []
        gallery = self._store.open(match.gallery)
        embedder = self._embedder.for_gallery(gallery)
        _, view, space, examples = self._examples(gallery, embedder.fingerprint)
        if space is None or not texts:
            return []
        if span := match.span:
            texts = [text[span.in_record] for text in texts[span.index :][:1]] or texts

        def place(packed: Sequence[bytes]) -> Probes:
            return Probes.unpack(packed, embedder.dimension(view)).pooled()

        item, found = space.project(place([*embedder.embed(texts[:TEXTS], view)]).vectors)[0], []
        for candidate in match.candidates[:CLASSES]:
            ids = examples.get(candidate.label, [])[-LOOKED_AT:]
            if vectors := gallery.latest_vectors(embedder.caches(view), ids):
                mu = space.project(place([*vectors.values()]).vectors)[0]
                cosines, rows = (mu @ item.T).amax(1).topk(min(SHOWN, len(mu)))
                nearest = gallery.texts([list(vectors)[row] for row in rows.tolist()]).values()
                where = {"gallery": gallery.name, "label": candidate.label}
                pairs = zip(nearest, cosines.tolist(), strict=True)
                found += [Example(**where, text=text, similarity=near) for text, near in pairs]
        return found

    def latest_of(self, name: str, label: str, count: int) -> list[str]:
        gallery = self._store.open(name)
        examples = self._examples(gallery, self._embedder.for_gallery(gallery).fingerprint).examples
        return [*gallery.texts(examples.get(label, [])[-count:]).values()]

    def _examples(self, gallery: Gallery, fingerprint: str) -> _Examples:
        manifest = gallery.manifest(gallery.current().get(fingerprint))
        known = self._cache.get(gallery.uuid)
        if known is None or known.version != manifest.version:
            contents, examples = gallery.contents(manifest), defaultdict(list)
            for key, entry in contents.entries.items():
                examples[entry.label or ""].append(key)
            ours = manifest.fingerprint == fingerprint
            usable = ours and "space" in manifest.parts
            space = unpack_space(gallery.part(manifest, "space")) if usable else None
            known = _Examples(manifest.version, contents.policy.view, space, examples)
            self._cache[gallery.uuid] = known
        return known
