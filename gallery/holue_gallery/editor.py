"""Applies an edit to a gallery: encode what is new, fit, check, and publish the next snapshot."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from holue_gallery.contents import Contents, Entry, text_id
from holue_gallery.fitting.build import Text, TooLittleBackground, build_parts
from holue_gallery.policy import Policy
from holue_gallery.report import Report, harms, read_report
from holue_gallery.store import Draft, Gallery, Manifest


class Embedder(Protocol):
    fingerprint: str
    backbone: str
    dimension: int

    def plain(self, text: str) -> str:
        """The text as the encoder reads it."""

    def embed(self, texts: Sequence[str]) -> Iterator[bytes]:
        """For each text, its probes as `Probes.pack` gives them."""

    def stand_ins(self) -> Sequence[str]:
        """Ordinary texts, for a gallery with too little background of its own."""


@dataclass(frozen=True)
class Edit:
    policy: Policy
    before: Report | None
    after: Report | None
    harms: list[str]
    published: Manifest | None  # None after a dry run, or a harm that was not forced


class Editor:
    def __init__(self, gallery: Gallery, embedder: Embedder) -> None:
        self._gallery, self._embedder = gallery, embedder
        self._vectors: dict[str, bytes] = {}

    def edit(
        self,
        change: Callable[[Contents], Contents],
        note: str,
        *,
        force: bool = False,
        dry_run: bool = False,
    ) -> Edit:
        """If another editor publishes first, `change` is applied again to what they left."""

        def draft(old: Contents, base: Manifest) -> Draft:
            return self._fit(change(old), note, None if dry_run else base.version)

        return self._publish(draft, force, dry_run)

    def rollback(self, version: int, *, dry_run: bool = False) -> Edit:
        """Publish an earlier version again, under a higher number."""
        gallery, note = self._gallery, f"rollback to {version}"

        def draft(_: Contents, base: Manifest) -> Draft:
            target = gallery.manifest(version)
            contents = gallery.contents(target)
            if target.fingerprint != self._embedder.fingerprint:
                return self._fit(contents, note, None if dry_run else base.version)
            gallery.texts(list(contents.entries))  # fails if they have expired
            parts = {name: gallery.part(target, name) for name in target.parts}
            return Draft(contents, parts, note, target.fingerprint, target.backbone)

        return self._publish(draft, True, dry_run)

    def _publish(
        self, make: Callable[[Contents, Manifest], Draft], force: bool, dry_run: bool
    ) -> Edit:
        gallery = self._gallery
        while True:
            base = gallery.manifest()
            old = gallery.contents(base)
            draft = make(old, base)
            before, after = gallery.report(base), read_report(draft.parts.get)
            found = []
            if before and after and base.fingerprint == draft.fingerprint:
                found = harms(before, after, _untouched(old, draft.contents))
            if dry_run or (found and not force):
                return Edit(draft.contents.policy, before, after, found, None)
            if published := gallery.publish(base, draft):
                return Edit(draft.contents.policy, before, after, found, published)

    def _fit(self, contents: Contents, note: str, base: int | None) -> Draft:
        """With no `base` version, nothing is written."""
        embedder, policy = self._embedder, contents.policy
        stored = [key for key in contents.entries if key not in contents.new_texts]
        known = {**self._gallery.texts(stored), **contents.new_texts}
        texts = self._encoded({key: known[key] for key in contents.entries}, contents.entries, base)
        try:
            parts = build_parts(policy, texts, [], embedder.dimension)
        except TooLittleBackground:
            extra = {text_id(text): text for text in embedder.stand_ins()}
            stand_ins = self._encoded(extra, dict.fromkeys(extra, Entry(None)), base)
            parts = build_parts(policy, texts, stand_ins, embedder.dimension)
        return Draft(contents, parts, note, embedder.fingerprint, embedder.backbone)

    def _encoded(
        self, texts: Mapping[str, str], entries: Mapping[str, Entry], base: int | None
    ) -> list[Text]:
        embedder, vectors = self._embedder, self._vectors
        vectors |= self._gallery.vectors(
            embedder.fingerprint, [k for k in texts if k not in vectors]
        )
        if missing := [key for key in texts if key not in vectors]:
            fresh = dict(zip(missing, embedder.embed([texts[k] for k in missing]), strict=True))
            vectors |= fresh
            if base is not None:
                self._gallery.cache_vectors(embedder.fingerprint, fresh, base)
        return [Text(k, entries[k], embedder.plain(text), vectors[k]) for k, text in texts.items()]


def _untouched(old: Contents, new: Contents) -> list[str]:
    """The classes that the edit is not about. A change of settings is about all of them."""
    if old.entries == new.entries and old.policy.live == new.policy.live:
        return []
    added = {entry.label for key, entry in new.entries.items() if old.entries.get(key) != entry}
    removed = {entry.label for key, entry in old.entries.items() if key not in new.entries}
    return sorted(set(old.policy.live) & set(new.policy.live) - added - removed)
