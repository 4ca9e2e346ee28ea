"""Encodes a gallery's texts for a fit, through its cache of vectors in Redis."""

from collections import defaultdict
from collections.abc import Mapping

from holue_gallery.contents import Entry
from holue_gallery.editing.build import MAIN, Embedder, EncodedText, MainPart
from holue_gallery.policy import Policy, View
from holue_gallery.progress import Progress, tell
from holue_gallery.storage.gallery import Gallery

SAVE_EVERY = 512  # new vectors, so that an interrupted edit keeps its work


class Encoding:
    """Holds the vectors until `clear`, so that an edit's next attempt encodes nothing again."""

    def __init__(self, gallery: Gallery, embedder: Embedder) -> None:
        self._gallery, self._embedder = gallery, embedder
        self._vectors: defaultdict[str, dict[str, bytes]] = defaultdict(dict)

    def encode(
        self,
        texts: Mapping[str, str],
        entries: Mapping[str, Entry],
        policy: Policy,
        base: int | None,
    ) -> list[EncodedText]:
        embedder, vectors = self._embedder, self._vectors_of(texts, policy.view, base)
        plain = dict(zip(texts, embedder.plain_texts(texts.values()), strict=True))
        targets = {key: embedder.targets(texts[key]) for key in texts if entries[key].corrected}
        # An example's abuse may lie in any of its parts, so it is tried whole.
        ordinary = {k: texts[k] for k in texts if not (entries[k].packaged or entries[k].label)}
        mains = self._main_parts(ordinary, policy, base) if policy.reads_parts else {}
        return [
            EncodedText(k, entries[k], plain[k], vectors[k], targets.get(k, ""), mains.get(k))
            for k in texts
        ]

    def clear(self) -> None:
        self._vectors.clear()

    def _vectors_of(
        self, texts: Mapping[str, str], view: View, base: int | None, suffix: str = ""
    ) -> dict[str, bytes]:
        """From the cache, an earlier attempt or the encoder. With a `base`, all are then cached."""
        cache = self._embedder.cache(view) + suffix
        vectors = self._vectors[cache]
        cached = self._gallery.vectors(cache, list(texts))
        vectors |= cached
        missing = [key for key in texts if key not in vectors]
        unsaved = [key for key in texts if key in vectors and key not in cached]

        def save() -> None:
            if unsaved and base is not None:
                self._gallery.cache_vectors(cache, {key: vectors[key] for key in unsaved}, base)
            unsaved.clear()

        if missing:
            packed = self._embedder.embed([texts[key] for key in missing], view)
            tell(Progress("encoding", 0, len(missing)))
            for done, (key, vector) in enumerate(zip(missing, packed, strict=True), 1):
                vectors[key] = vector
                unsaved.append(key)
                if len(unsaved) >= SAVE_EVERY:
                    save()
                tell(Progress("encoding", done, len(missing)))
        save()
        return vectors

    def _main_parts(
        self, texts: Mapping[str, str], policy: Policy, base: int | None
    ) -> dict[str, MainPart]:
        """Of the texts that have other parts too. A starter reads links with the rest."""
        found = self._embedder.main_parts(texts.values(), with_links=policy.starter)
        mains = {key: main for key, main in zip(texts, found, strict=True) if main is not None}
        vectors = self._vectors_of(mains, policy.view, base, MAIN)
        plain = self._embedder.plain_texts(mains.values())
        return {key: MainPart(each, vectors[key]) for key, each in zip(mains, plain, strict=True)}
