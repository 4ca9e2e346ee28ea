"""Every edit of a gallery, for the command line, the Python API and the HTTP API alike."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from holue import starter
from holue_gallery.contents import Contents, Entry, Row, spelling, text_id
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.policy import WORDING, Policy
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.history import STARTING, UNDOING, History
from holue_gallery.storage.journal import Step
from holue_gallery.storage.manifest import Manifest, is_an_admins
from holue_gallery.storage.store import Store

if TYPE_CHECKING:  # they need torch, which making an empty gallery does not
    from holue_gallery.editing.build import Embedder
    from holue_gallery.editing.editor import Change, Edit, Editor

log = logging.getLogger(__name__)

LoadEmbedder = Callable[[], "Embedder"]  # called only if there is something to fit
QUOTED = 10  # of the texts that an edit moves or removes
QUICK = "These figures are from a quick fit. A whole fit follows, and logs what more it costs"
PINNED = "Corrections act at once. The figures change with the next fit"
HELD_BACK = "The whole fit would harm a class, and is held back; `holue gallery fit` makes it"


@dataclass(frozen=True)
class GalleryEdits:
    """Each edit makes one version, unless it is a dry run or would harm a class unforced."""

    store: Store
    embedder: LoadEmbedder
    name: str
    force: bool = False
    dry_run: bool = False
    by: str | None = None  # for the history
    seen_version: int | None = None  # the edit is refused if an admin has edited since
    waits: bool = True  # for the whole fit that follows a quick one; the service has a job for it
    on_published: Callable[[Manifest], None] | None = None

    @property
    def gallery(self) -> Gallery:
        return self.store.open(self.name)

    def create(self, settings: dict[str, Any]) -> Gallery:
        """A starter that cannot be fitted, as when its backbone is missing, leaves nothing."""
        defaults = starter.SETTINGS if settings.get("starter") else {}
        policy = Policy(**{"style": settings.get("kind") == "author"} | defaults | settings)
        gallery = self.store.create(self.name, policy)
        try:
            if policy.starter:
                self._edit(self.embedder().fill_starter, STARTING)
        except BaseException:
            gallery.delete()
            raise
        return gallery

    def add(self, rows: Sequence[Row], **of_classes: Any) -> Edit:
        if not all(labels := {row.label or "" for row in rows}):
            raise HolueError("every example needs a class")
        self._refuse_none(labels)
        note = self._signed(f"add: {len(rows)} examples of {_listed(labels)}")
        edit = self._editor().add(rows, of_classes, note, force=self.force, dry_run=self.dry_run)
        return self._completed(self._announced(edit), QUICK)

    def _completed(self, edit: Edit, if_quick: str) -> Edit:
        """With the whole fit, if the edit was a quick one and that is due."""
        due = edit.published.provisional if edit.published else None
        if not due:
            return edit
        whole = self._complete() if self.waits and due <= datetime.now(UTC) else None
        if whole and whole.published:
            from holue_gallery.editing.costs import recall_costs

            costs = recall_costs(edit.before, whole.after, (), whole.policy.action).others
            edit = replace(edit, after=whole.after, harms=[], costs=costs)
            return replace(edit, published=whole.published, snapshot=whole.snapshot)
        if whole:
            return _saying(replace(edit, harms=whole.harms), HELD_BACK)
        return _saying(edit, if_quick)

    def background(self, rows: Sequence[Row], replace_all: bool = False) -> Edit:
        """It says how many texts are new, and if some stay what they were."""
        ids, said = {text_id(row.text) for row in rows}, list[str]()

        def change(old: Contents) -> Contents:
            new = old.background(rows, replace_all=replace_all)
            known = [old.entries[each] for each in ids if each in old.entries]
            examples = [each for each in known if each.label and not each.learned]
            said[:] = [_staying(examples)] if examples else []
            said.append(
                f"Texts that are new to the background: {len(ids) - len(known):,} of {len(rows):,}"
            )
            return new

        edit = self._edit(change, f"background: {len(rows)} texts")
        return _saying(edit, *said)

    def move(self, ids: Collection[str], label: str | None) -> Edit:
        """By the texts' ids: to a class, or with no label to the background."""
        self._refuse_none({label or ""})
        place = label or "the background"
        edit = self._edit(lambda old: old.move(ids, label), f"move: {len(ids)} texts to {place}")
        return _saying(edit, *self._each(ids, f"moves to {place}"))

    def remove_ids(self, ids: Collection[str]) -> Edit:
        note = f"remove: {len(ids)} texts"
        edit = self._edit(lambda old: old.require_texts(ids).without(ids), note)
        return _saying(edit, *self._each(ids, "leaves the gallery"))

    def apply(self, target: Contents) -> Edit:
        return self._edit(lambda old: old.become(target), "apply")

    def train(self, rows: Sequence[Row], replace_all: bool = False) -> Edit:
        note = f"train: {len(rows)} texts"
        return self._edit(lambda old: old.train(rows, replace_all=replace_all), note)

    def correct(self, rows: Sequence[Row]) -> Edit:
        note = self._signed(f"correct: {len(rows)} texts")
        edit = self._editor().correct(rows, note, force=self.force, dry_run=self.dry_run)
        return self._completed(self._announced(edit), PINNED)

    def remove(self, labels: Collection[str], texts: Sequence[str] = (), **settings: Any) -> Edit:
        """Whole classes or, if none is named, single texts."""
        if not labels:
            return self._edit(lambda old: old.remove_texts(texts), f"remove: {len(texts)} texts")
        note = " ".join([f"remove: {_listed(labels)}", *_assigned(settings)])
        return self._edit(lambda old: old.set(**settings).remove_classes(labels), note)

    def set(self, settings: Mapping[str, Any], labels: Collection[str], **of_classes: Any) -> Edit:
        note = " ".join(_assigned({**settings, **of_classes}))
        note = f"set: {note} for {_listed(labels)}" if labels else f"set: {note}"
        return self._edit(lambda old: old.set(**settings).set_classes(labels, **of_classes), note)

    def fit(self, note: str = "fit") -> Edit:
        return replace(self, force=True)._edit(lambda old: old, note)

    def reencode(self, retire: bool) -> Edit:
        edit = self.fit("reencode")
        if retire and edit.published and edit.published.fingerprint:
            self.gallery.retire([edit.published.fingerprint])
        return edit

    def undo(self, version: int | None) -> Edit:
        """Take back one edit: by default, the latest of an admin's that still stands."""
        step = History(self.gallery).to_undo(version)
        note = self._signed(f"{UNDOING} of {step.version}")
        edit = self._editor().undo([step], note, force=self.force, dry_run=self.dry_run)
        return _saying(self._announced(edit), f"This undoes version {step.version} ({step.note})")

    def rollback(self, version: int | None) -> Edit:
        """Take back the admins' edits since a version: by default, only the latest."""
        if version is None:
            version = History(self.gallery).before_the_latest_edit()
        note = self._signed(f"rollback to {version}")
        edit = replace(self, force=True)._editor().rollback(version, note, dry_run=self.dry_run)
        return _saying(
            self._announced(edit),
            f"This undoes admins' edits since version {version}. Verdicts stay",
        )

    def _each(self, ids: Collection[str], fate: str) -> list[str]:
        texts = self.gallery.texts([*ids][:QUOTED]).values()
        rest = [f"The same goes for {len(ids) - QUOTED:,} more"] * (len(ids) > QUOTED)
        return [*(f"“{text[:100]}{'…' * (len(text) > 100)}” {fate}" for text in texts), *rest]

    def _refuse_none(self, labels: Collection[str]) -> None:
        nones = {label for label in labels if spelling(label) == "none"}
        if nones and nones - self.gallery.policy(self.gallery.manifest()).classes.keys():
            raise HolueError(
                "the label none means no class: add those texts as background or as corrections"
            )

    def _edit(self, change: Change, note: str) -> Edit:
        note = self._signed(note)
        edit = self._editor().edit(change, note, force=self.force, dry_run=self.dry_run)
        return self._announced(edit)

    def _announced(self, edit: Edit) -> Edit:
        if edit.published and self.on_published:
            self.on_published(edit.published)
        return edit

    def _complete(self) -> Edit | None:
        log.info("the edit is live in %s; making the whole fit", self.name)
        with suppress(Conflict):  # the examples are in, whoever else is editing
            return replace(self, seen_version=None)._editor().complete()
        return None

    def _editor(self) -> Editor:
        from holue.admin.migrating import migrate
        from holue_gallery.editing.editor import Editor

        gallery, embedder = self.gallery, self.embedder()
        # Any whole fit migrates a gallery, but only one that follows a migration can show a harm.
        if not (self.force or self.dry_run):
            migrate(self.store, embedder, [self.name])
        return Editor(gallery, embedder, check=self._check_seen)

    def _check_seen(self, gallery: Gallery) -> None:
        """Learning from verdicts, completing a fit, migrating and erasing are nobody's edits."""
        if self.seen_version is None:
            return
        steps = gallery.journal.steps(after=self.seen_version)
        versions: list[Manifest | Step] = [*gallery.history(), *steps]
        for later in versions:
            if later.version > self.seen_version and is_an_admins(later.note):
                raise Conflict(
                    f"{self.name} has changed since you looked at it (version {later.version}, "
                    f"{later.note}), so this edit was not made; look at the gallery again"
                )

    def _signed(self, note: str) -> str:
        return f"{note}, by {self.by}" if self.by else note


def _saying(edit: Edit, *lines: str) -> Edit:
    return replace(edit, consequences=[*lines, *edit.consequences])


def _assigned(settings: Mapping[str, Any]) -> list[str]:
    return [key if key in WORDING else f"{key}={value}" for key, value in settings.items()]


def _staying(examples: Sequence[Entry]) -> str:
    labels = _listed({each.label or "" for each in examples})
    return (
        f"Of these texts, {len(examples):,} already belong to {labels}, and stay there. "
        "To change that, move them or correct them"
    )


def _listed(labels: Collection[str]) -> str:
    return ", ".join(sorted(labels)) if len(labels) <= 3 else f"{len(labels)} classes"
