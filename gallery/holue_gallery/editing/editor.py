"""Applies an edit to a gallery: encode what is new, fit, check, and publish the next snapshot."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, NamedTuple

import stamina

from holue_gallery.contents import Contents, Entry, Row, text_id
from holue_gallery.difference import Difference
from holue_gallery.editing import undoing
from holue_gallery.editing.build import Embedder, EncodedText, TooLittleBackground, build_parts
from holue_gallery.editing.consequences import consequences
from holue_gallery.editing.costs import ActionOf, Costs, recall_costs
from holue_gallery.editing.encoding import Encoding
from holue_gallery.editing.packaged import Packaged
from holue_gallery.editing.protection import (
    changes_texts,
    guarded,
    protected_after,
    protected_from,
    touched,
)
from holue_gallery.editing.quick import QuickFitter
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.fit.config import FitConfig
from holue_gallery.memory import release_memory
from holue_gallery.policy import Action, Policy
from holue_gallery.progress import Progress, tell
from holue_gallery.report import Report, read_report
from holue_gallery.storage.gallery import Draft, Gallery
from holue_gallery.storage.history import History
from holue_gallery.storage.journal import Step
from holue_gallery.storage.manifest import COMPLETING, MIGRATING, Manifest
from holue_gallery.storage.snapshot import Snapshot, assemble
from holue_gallery.tensors import Parts

Change = Callable[[Contents], Contents]
ATTEMPTS = 12
INHERITED = (
    "The cause may be the last examples or verdicts, which no whole fit has learned yet; "
    "`holue gallery history` lists them, and `undo` takes one back"
)
logging.getLogger("stamina").setLevel(logging.ERROR)  # its own line names no cause


@dataclass(frozen=True)
class Edit:
    """After a quick fit, the policy and the reports hold only some of the gallery's classes."""

    based_on: int  # a version
    policy: Policy
    before: Report | None
    after: Report | None
    harms: list[str]  # falls of recall that stop it, unless it is forced
    costs: list[str]  # the other falls of recall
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
    costs: Costs
    old: Contents  # the draft's contents, had the edit not been made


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
        self._encoding = Encoding(gallery, embedder)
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
        """With a whole fit."""
        propose = partial(self._refit, change=change, note=note, dry_run=dry_run)
        return self._publish(propose, force, dry_run, undoes)

    def teach(
        self,
        change: Change,
        note: str,
        *,
        force: bool = False,
        dry_run: bool = False,
        examples: Sequence[Row] | None = None,
    ) -> Edit:
        """As `edit`, but with a quick fit if one will do. Then `complete` is to follow.

        Naming the `examples` that the change adds saves reading the rest of the gallery.
        """

        def propose(base: Manifest) -> _Proposal:
            encode = partial(self._encoding.encode, base=None if dry_run else base.version)
            quick = QuickFitter(self._gallery, base, self._embedder, encode, self._config)
            if not quick.is_available:
                return self._refit(base, change, note, dry_run)
            # Where the whole fit would follow at once, it is the one that previews and refuses.
            stands = quick.whole_fit_due > datetime.now(UTC)
            if stands or not dry_run:
                proposal = self._fit_quickly(quick, change, note, examples, force)
                if proposal and (stands or force or not proposal.costs.harms):
                    return proposal
            return self._refit(base, change, note, dry_run)

        return self._publish(propose, force, dry_run)

    def add(
        self,
        rows: Sequence[Row],
        of_classes: Mapping[str, Any],
        note: str,
        *,
        force: bool = False,
        dry_run: bool = False,
    ) -> Edit:
        def change(old: Contents) -> Contents:
            return old.add(rows, **of_classes)

        return self.teach(change, note, force=force, dry_run=dry_run, examples=rows)

    def correct(
        self, rows: Sequence[Row], note: str, *, force: bool = False, dry_run: bool = False
    ) -> Edit:
        """A quick fit learns nothing from corrections, so a dry run shows the whole one."""
        apply = self.edit if dry_run else self.teach
        return apply(lambda old: old.correct(rows), note, force=force, dry_run=dry_run)

    def complete(self) -> Edit | None:
        """The whole fit after quick ones, if it is still to be made.

        It is held back if it harms a class that they were not about, unless one was forced.
        """
        fingerprint = self._embedder.fingerprint
        return self._refit_if(
            lambda base: bool(base.provisional) and base.fingerprint == fingerprint, COMPLETING
        )

    def migrate(self, after: int = 0) -> Edit | None:
        """A fit of the latest contents, unless this encoder has a version later than `after`."""
        gallery, fingerprint = self._gallery, self._embedder.fingerprint
        return self._refit_if(lambda _: gallery.current().get(fingerprint, 0) <= after, MIGRATING)

    def undo(
        self, steps: Sequence[Step], note: str, *, force: bool = False, dry_run: bool = False
    ) -> Edit:
        """Take back these edits, which are given newest first, and keep everything else."""
        gallery, embedder = self._gallery, self._embedder
        differences = [gallery.difference(step.version) for step in steps]
        if len(steps) == 1:  # what it overwrote could not be taken back while it stood
            for earlier in History(gallery).undone_beneath(steps[0]):
                differences[0] = differences[0].without(gallery.difference(earlier.version))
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
        return self._encoding.encode(texts, contents.entries, contents.policy, base)

    def _refit_if(self, is_needed: Callable[[Manifest], bool], note: str) -> Edit | None:
        def propose(base: Manifest) -> _Proposal:
            if not is_needed(base):
                raise _Needless
            return self._refit(base, lambda old: old, note, False)

        with suppress(_Needless):
            return self._publish(propose, False, False)
        return None

    def _publish(
        self,
        propose: Callable[[Manifest], _Proposal],
        force: bool,
        dry_run: bool,
        undoes: Sequence[int] = (),
    ) -> Edit:
        try:
            return self._attempt(propose, force, dry_run, undoes)
        finally:
            self._encoding.clear()
            release_memory()

    @stamina.retry(on=_Overtaken, attempts=ATTEMPTS, timeout=None, wait_max=0.2, wait_jitter=0.1)
    def _attempt(
        self,
        propose: Callable[[Manifest], _Proposal],
        force: bool,
        dry_run: bool,
        undoes: Sequence[int],
    ) -> Edit:
        gallery, base = self._gallery, self._gallery.manifest()
        self._check(gallery)
        overtaken = _Overtaken(
            f"{gallery.name} keeps changing, so this edit was not made; try again"
        )
        try:
            draft, before, after, costs, old = propose(base)
        except HolueError as error:
            if gallery.head() == base.version:
                raise
            raise overtaken from error  # what it read may have been deleted by the editor that won
        tell(Progress("finishing"))
        held = dry_run or bool(costs.harms and not force)
        published = None
        if not held:
            difference = Difference.between(old, draft.contents)
            # Packaged texts that came with this fit and that the edit removes, for its undo.
            unstored = old.new_texts.keys() & difference.removed
            gallery.stage_texts({key: old.new_texts[key] for key in unstored}, base.version)
            published = gallery.publish(base, replace(draft, difference=difference, undoes=undoes))
        if not (held or published):
            raise overtaken
        parts = base.parts if draft.provisional else {}
        kept = base.model_copy(update={"parts": parts, "fingerprint": draft.fingerprint})
        snapshot = partial(assemble, gallery, kept, draft.stored)
        policy = draft.contents.policy
        said = consequences(old.policy, policy)
        return Edit(
            base.version, policy, before, after, *costs, said, published, self._erased, snapshot
        )

    def _fit_quickly(
        self,
        quick: QuickFitter,
        change: Change,
        note: str,
        examples: Sequence[Row] | None,
        force: bool,
    ) -> _Proposal | None:
        base, old = quick.base, quick.concerning(examples)
        new = change(old)
        found = quick.fit(old, new, force)
        if found is None:
            return None
        draft = Draft(new, found.parts, note, base.fingerprint, base.backbone, quick.whole_fit_due)
        # A starter's classes may be exempt, which only all of its contents can tell.
        protected = found.before.classes.keys() - touched(old, new)
        if new.policy.starter:
            protected &= guarded(self._gallery.contents(base))
        costs = recall_costs(found.before, found.after, protected, self._actions(base, new.policy))
        return _Proposal(draft, found.before, found.after, costs, old)

    def _refit(self, base: Manifest, change: Change, note: str, dry_run: bool) -> _Proposal:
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
        parts = self._build(contents, version) | packaged.parts(old, contents)
        earlier = gallery.fit_of(base, embedder.fingerprint)
        before, after = gallery.report(earlier or base), read_report(parts.get)
        is_checked = bool(earlier) and changes_texts(old, contents)
        protected = protected_from(old, contents) if is_checked else set()
        # This fit is the first to learn from the quick ones' texts.
        if base.provisional and (is_checked or note == COMPLETING):
            protected |= protected_after(gallery.added(base), contents) - touched(old, contents)
        costs = recall_costs(before, after, protected, contents.policy.action)
        if costs.harms and base.provisional and note != COMPLETING:
            costs.harms.append(INHERITED)
        return _Proposal(
            Draft(contents, parts, note, embedder.fingerprint, embedder.backbone),
            before,
            after,
            costs,
            old.without(erased) if erased else old,
        )

    def _build(self, contents: Contents, base: int | None) -> Parts:
        policy, texts = contents.policy, self.texts(contents, base)
        tell(Progress("fitting", total=len(texts)))
        try:
            return build_parts(policy, texts, self._embedder, self._config)
        except TooLittleBackground:
            extra = {text_id(text): text for text in self._embedder.default_background()}
            entries = dict.fromkeys(extra, Entry(None, packaged=True))
            texts += self._encoding.encode(extra, entries, policy, base)
            tell(Progress("fitting", total=len(texts)))
            return build_parts(policy, texts, self._embedder, self._config)

    def _actions(self, base: Manifest, edited: Policy) -> ActionOf:
        """The stored policy is read only for a class that the edited one leaves out."""
        stored = cache(partial(self._gallery.policy, base))

        def action(label: str | None) -> Action:
            policy = edited if label is None or label in edited.classes else stored()
            return policy.action(label)

        return action
