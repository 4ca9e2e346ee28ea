"""Applies an edit to a gallery: encode what is new, fit, check, and publish the next snapshot."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import stamina

from holue_gallery.calibration.config import FitConfig
from holue_gallery.contents import Contents, Entry, Row, text_id
from holue_gallery.difference import Difference
from holue_gallery.editing import undoing
from holue_gallery.editing.build import Embedder, EncodedText, TooLittleBackground, build_parts
from holue_gallery.editing.consequences import consequences
from holue_gallery.editing.deferring import for_a_sample, pinned, with_sampled_background
from holue_gallery.editing.enrolling import enroll
from holue_gallery.editing.history import History
from holue_gallery.editing.packaged import Packaged
from holue_gallery.editing.progress import Progress, tell
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.policy import Policy, View
from holue_gallery.report import Report, harms, read_report
from holue_gallery.storage.journal import Step
from holue_gallery.storage.manifest import COMPLETING, MIGRATING, SAMPLED, Manifest
from holue_gallery.storage.snapshot import Snapshot, assemble
from holue_gallery.storage.store import Draft, Gallery

Change = Callable[[Contents], Contents]
ATTEMPTS = 12
SAVE_EVERY = 512  # new vectors, so that an interrupted edit keeps its work
logging.getLogger("stamina").setLevel(logging.ERROR)  # its own line names no cause


@dataclass(frozen=True)
class Edit:
    """After an increment, the policy and the reports hold only some of the gallery's classes."""

    based_on: int  # a version
    policy: Policy
    before: Report | None
    after: Report | None
    harms: list[str]
    consequences: list[str]  # of the settings that it changes
    published: Manifest | None  # None after a dry run, or a harm that was not forced
    erased: int  # texts that were left out, since they have been erased
    snapshot: Callable[[str], Snapshot]  # on a device: what workers get from it

    def most_changed(self, count: int) -> list[str]:
        """Up to so many classes: those whose examples changed, then those whose recall did."""
        old, new = (report.classes if report else {} for report in (self.before, self.after))

        def change(name: str) -> float:
            if name not in old or name not in new or old[name].examples != new[name].examples:
                return 2
            return abs((old[name].recall or 0) - (new[name].recall or 0))

        return sorted(sorted(sorted(old.keys() | new.keys()), key=change, reverse=True)[:count])


class _Proposal(NamedTuple):
    draft: Draft
    before: Report | None
    after: Report | None
    untouched: list[str]  # the classes that the edit is not about
    old: Contents  # the draft's contents, had the edit not been made

    @property
    def harms(self) -> list[str]:
        return harms(self.before, self.after, self.untouched) if self.before and self.after else []


class _Overtaken(Conflict):
    pass


class _Needless(Exception):
    pass


class Editor:
    """If another editor publishes first, an edit is applied again to what they left.

    `check` sees the gallery before each attempt, and may refuse the edit.
    """

    def __init__(
        self,
        gallery: Gallery,
        embedder: Embedder,
        config: FitConfig | None = None,
        check: Callable[[Gallery], None] = lambda _: None,
    ) -> None:
        self._gallery, self._embedder, self._config = gallery, embedder, config or FitConfig()
        self._vectors: defaultdict[View, dict[str, bytes]] = defaultdict(dict)
        self._erased, self._check = 0, check

    def edit(
        self,
        change: Change,
        note: str,
        *,
        force: bool = False,
        dry_run: bool = False,
        undoes: Sequence[int] = (),
    ) -> Edit:
        propose = partial(self._refit, change=change, note=note, dry_run=dry_run)
        return self._publish(propose, force, dry_run, undoes)

    def add(
        self,
        rows: Sequence[Row],
        of_classes: Mapping[str, Any],
        note: str,
        *,
        force: bool = False,
        dry_run: bool = False,
    ) -> Edit:
        """As `edit` with `Contents.add`; but a large gallery takes them without a whole fit.

        If it has few classes, it is fitted on a sample of its background: then call `complete`.
        """
        gallery, embedder = self._gallery, self._embedder

        def propose(base: Manifest) -> _Proposal:
            encode = partial(self._encoded, base=None if dry_run else base.version)
            same = base.fingerprint == embedder.fingerprint
            if same and not gallery.erased([text_id(row.text) for row in rows]):
                found = enroll(gallery, base, rows, of_classes, encode, embedder)
                if found:
                    contents, parts, before, after = found
                    draft = Draft(contents, parts, note, base.fingerprint, base.backbone, True)
                    others = sorted(before.classes.keys() - contents.policy.classes.keys())
                    old = contents.without(contents.new_texts)
                    if of_classes and old.policy.classes:
                        stored = gallery.policy(base).classes
                        old = old.set(classes={name: stored[name] for name in old.policy.classes})
                    return _Proposal(draft, before, after, others, old)
            refit = partial(self._refit, base, lambda old: old.add(rows, **of_classes), note)
            quick = refit(dry_run, sampled=same and not dry_run)
            in_doubt = SAMPLED in quick.draft.parts and quick.harms and not force
            return refit(dry_run) if in_doubt else quick

        return self._publish(propose, force, dry_run)

    def complete(self) -> Edit | None:
        """The whole fit, if the gallery still lacks one that an edit put off."""

        def propose(base: Manifest) -> _Proposal:
            if not base.is_provisional or base.fingerprint != self._embedder.fingerprint:
                raise _Needless
            return self._refit(base, lambda old: old, COMPLETING, False)

        with suppress(_Needless):
            return self._publish(propose, True, False)
        return None

    def migrate(self) -> Edit | None:
        """A fit of the latest contents, unless this encoder has a version already."""

        def propose(base: Manifest) -> _Proposal:
            if self._embedder.fingerprint in self._gallery.current():
                raise _Needless
            return self._refit(base, lambda old: old, MIGRATING, False)

        with suppress(_Needless):
            return self._publish(propose, True, False)
        return None

    def correct(
        self, rows: Sequence[Row], note: str, *, force: bool = False, dry_run: bool = False
    ) -> Edit:
        """As `edit` with `Contents.correct`; but a large gallery takes a few without a fit."""
        gallery, embedder, large = self._gallery, self._embedder, self._config.increments.min_texts

        def propose(base: Manifest) -> _Proposal:
            old = gallery.contents(base)
            if (
                len(old.entries) >= large
                and not dry_run
                and base.fingerprint == embedder.fingerprint
            ):
                new = old.correct(rows)
                erased = gallery.erased([*new.entries])
                if not erased and (parts := pinned(gallery, base, old, new, embedder)):
                    draft = Draft(new, parts, note, base.fingerprint, base.backbone, True)
                    report = gallery.report(base)
                    return _Proposal(draft, report, report, [], old)
            return self._refit(base, lambda old: old.correct(rows), note, dry_run)

        return self._publish(propose, force, dry_run)

    def undo(
        self, steps: Sequence[Step], note: str, *, force: bool = False, dry_run: bool = False
    ) -> Edit:
        """Take back these edits, which are given newest first, and keep everything else."""
        gallery, embedder = self._gallery, self._embedder
        differences = [gallery.difference(step.version) for step in steps]
        other_encoder = any(step.fingerprint != embedder.fingerprint for step in steps)
        said = list[str]()

        def change(now: Contents) -> Contents:
            contents, remarks = undoing.undo(now, differences)
            if other_encoder:  # the packaged texts that return are not this one's
                renewed = Packaged(gallery, gallery.manifest(), contents).renewed(embedder)
                contents = replace(renewed, new_texts={**contents.new_texts, **renewed.new_texts})
            erased = gallery.erased(list(contents.entries.keys() - now.entries.keys()))
            said[:] = [*undoing.moves(now, contents.without(erased)), *remarks]
            return contents

        versions = [step.version for step in steps]
        edit = self.edit(change, note, force=force, dry_run=dry_run, undoes=versions)
        return replace(edit, consequences=[*said, *edit.consequences])

    def rollback(self, version: int, note: str | None = None, *, dry_run: bool = False) -> Edit:
        """Take back every edit that an admin has made since a version."""
        steps = History(self._gallery).since(version)
        return self.undo(steps, note or f"rollback to {version}", force=True, dry_run=dry_run)

    def texts(self, contents: Contents, base: int | None) -> list[EncodedText]:
        """All of them, encoded. With no `base` version, new vectors are not written."""
        stored = [key for key in contents.entries if key not in contents.new_texts]
        known = {**self._gallery.texts(stored), **contents.new_texts}
        texts = {key: known[key] for key in contents.entries}
        return self._encoded(texts, contents.entries, contents.policy.view, base)

    @stamina.retry(on=_Overtaken, attempts=ATTEMPTS, timeout=None, wait_max=0.2, wait_jitter=0.1)
    def _publish(
        self,
        propose: Callable[[Manifest], _Proposal],
        force: bool,
        dry_run: bool,
        undoes: Sequence[int] = (),
    ) -> Edit:
        gallery, base = self._gallery, self._gallery.manifest()
        self._check(gallery)
        overtaken = _Overtaken(
            f"{gallery.name} keeps changing, so this edit was not made; try again"
        )
        try:
            draft, before, after, _, old = proposal = propose(base)
        except HolueError as error:
            if gallery.head() == base.version:
                raise
            raise overtaken from error  # what it read may have been deleted by the editor that won
        tell(Progress("finishing"))
        found = proposal.harms
        held = dry_run or bool(found and not force)
        published = None
        if not held:
            difference = Difference.between(old, draft.contents)
            # Packaged texts that came with this fit and that the edit removes, for its undo.
            unstored = old.new_texts.keys() & difference.removed
            gallery.stage_texts({key: old.new_texts[key] for key in unstored}, base.version)
            published = gallery.publish(base, replace(draft, difference=difference, undoes=undoes))
        if not (held or published):
            raise overtaken
        parts = base.parts if draft.is_increment else {}
        kept = base.model_copy(update={"parts": parts, "fingerprint": draft.fingerprint})
        snapshot = partial(assemble, gallery, kept, draft.stored)
        policy = draft.contents.policy
        said = consequences(old.policy, policy)
        return Edit(
            base.version, policy, before, after, found, said, published, self._erased, snapshot
        )

    def _refit(
        self, base: Manifest, change: Change, note: str, dry_run: bool, sampled: bool = False
    ) -> _Proposal:
        """A whole fit of the changed contents."""
        gallery, embedder = self._gallery, self._embedder
        version, old = None if dry_run else base.version, gallery.contents(base)
        packaged = Packaged(gallery, base, old)
        if base.fingerprint != embedder.fingerprint:
            old = packaged.renewed(embedder)
        contents = change(old)
        erased = gallery.erased([*contents.entries, *old.new_texts])
        self._erased = len(erased & contents.entries.keys())
        contents = contents.without(erased) if erased else contents
        sample = sampled and with_sampled_background(contents, self._config.increments.min_texts)
        policy, texts = contents.policy, self.texts(sample or contents, version)
        config = for_a_sample(self._config) if sample else self._config
        tell(Progress("fitting", total=len(texts)))
        try:
            parts = build_parts(policy, texts, embedder, config)
        except TooLittleBackground:
            extra = {text_id(text): text for text in embedder.default_background()}
            entries = dict.fromkeys(extra, Entry(None, packaged=True))
            texts += self._encoded(extra, entries, policy.view, version)
            tell(Progress("fitting", total=len(texts)))
            parts = build_parts(policy, texts, embedder, config)
        if sample:
            parts[SAMPLED] = b"%d" % (len(contents.entries) - len(sample.entries))
        parts |= packaged.parts(old, contents)
        before = gallery.fit_of(base, embedder.fingerprint)
        return _Proposal(
            Draft(contents, parts, note, embedder.fingerprint, embedder.backbone),
            gallery.report(before or base),
            read_report(parts.get),
            _untouched(old, contents) if before else [],
            old.without(erased) if erased else old,
        )

    def _vectors_of(
        self, texts: Mapping[str, str], view: View, base: int | None
    ) -> dict[str, bytes]:
        """From the cache, an earlier attempt or the encoder. With a `base`, all are then cached."""
        cache, vectors = self._embedder.cache(view), self._vectors[view]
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

    def _encoded(
        self, texts: Mapping[str, str], entries: Mapping[str, Entry], view: View, base: int | None
    ) -> list[EncodedText]:
        embedder, vectors = self._embedder, self._vectors_of(texts, view, base)
        plain = dict(zip(texts, embedder.plain_texts(texts.values()), strict=True))
        targets = {key: embedder.targets(texts[key]) for key in texts if entries[key].corrected}
        return [EncodedText(k, entries[k], plain[k], vectors[k], targets.get(k, "")) for k in texts]


def _untouched(old: Contents, new: Contents) -> list[str]:
    """The classes that the edit is not about. A change of settings is about all of them.

    An admin's class may take over from one that has only the starter's texts, but for self-harm.
    """
    if old.entries == new.entries and old.policy.live == new.policy.live:
        return []
    added = {entry.label for key, entry in new.entries.items() if old.entries.get(key) != entry}
    removed = {entry.label for key, entry in old.entries.items() if key not in new.entries}
    kept = {
        e.label for e in new.entries.values() if not e.packaged or new.policy.never_blocks(e.label)
    }
    return sorted(set(old.policy.live) & set(new.policy.live) & kept - added - removed)
