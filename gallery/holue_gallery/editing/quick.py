"""Puts new examples and corrections to work in a large gallery at once, ahead of its whole fit.

The model stays as it is. Corrections are pinned, and each class with new examples gets a
prototype and a threshold, which are published as an increment.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from holue_gallery.contents import MAX_CLASSES, Contents, Entry, Row, loose_spelling, text_id
from holue_gallery.corrections import Corrections
from holue_gallery.difference import Difference
from holue_gallery.editing.build import (
    MAIN,
    Embedder,
    EncodedText,
    languages_of,
    prepare,
    read_probes,
)
from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.extending import Earlier, extend
from holue_gallery.fit.sample import CalibrationSample
from holue_gallery.policy import Policy
from holue_gallery.report import Report
from holue_gallery.space.prototypes import unpack_space
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.manifest import Added, Manifest
from holue_gallery.tensors import Parts, read_tensors
from holue_gallery.words import nearcopy

READ_PROTOTYPES = 8  # chunks: from more, new classes are not compared with the old
# The more classes there are, the less one edit changes, and the longer a whole fit takes.
CLASSES_A_MINUTE = 30  # for which it is put off
LONGEST_WAIT = timedelta(days=1)

Encode = Callable[[Mapping[str, str], Mapping[str, Entry], Policy], list[EncodedText]]


class QuickFit(NamedTuple):
    parts: Parts  # which join those of the last version
    before: Report
    after: Report


@dataclass(frozen=True)
class QuickFitter:
    """Makes a quick fit on top of one version, and reads no more of that than it needs."""

    gallery: Gallery
    base: Manifest
    embedder: Embedder
    encode: Encode
    config: FitConfig

    @property
    def is_available(self) -> bool:
        """Whether the gallery is large, and was fitted with this encoder."""
        return "reference" in self.base.parts and self.base.fingerprint == self.embedder.fingerprint

    @cached_property
    def whole_fit_due(self) -> datetime:
        wait = timedelta(minutes=len(self._classes) // CLASSES_A_MINUTE)
        return self.base.provisional or datetime.now(UTC) + min(wait, LONGEST_WAIT)

    def concerning(self, rows: Sequence[Row] | None) -> Contents:
        """The contents, or only the part that adding these examples could change."""
        if rows is None:
            return self._contents
        keys = {text_id(row.text) for row in rows}
        spellings = {loose_spelling(row.label or "") for row in rows}
        labels = {name for name in self._classes if loose_spelling(name) in spellings}
        if not (labels or self.gallery.holds_any(self.base, list(keys))):
            return Contents(Policy(**self._stored_policy | {"classes": {}}))
        entries = self._contents.entries
        others = [key for key in entries if key not in keys and entries[key].label not in labels]
        return self._contents.without(others)

    def fit(self, old: Contents, new: Contents, forced: bool) -> QuickFit | None:
        """None if this edit needs a whole fit."""
        difference = Difference.between(old, new)
        changes = {each.id: each.after for each in difference.texts}
        examples = [entry for entry in changes.values() if entry and not entry.corrected]
        added = Added(
            classes={name: after for name, (_, after) in difference.classes.items() if after},
            entries=changes,
            placed=sorted({entry.label for entry in examples if entry.label}),
            forced=forced,
        )
        if not (_only_teaches(old, new, difference) and self._has_room(added)):
            return None
        if self.gallery.erased(list(changes)):
            return None

        name, sample, parts = f"added/{len(self._increments)}", self._sample, Parts()
        if added.placed:
            earlier = self._earlier(new.policy, added.placed)
            if earlier is None:
                return None
            texts = self._examples(new, added)
            data = prepare(new.policy, added.placed, texts, self.embedder, self.config).data
            increment, sample = extend(earlier, data, new.policy, self.config, changes)
            _count_stacked(sample, difference)
            added.languages = languages_of(new.policy, texts, self.embedder)
            parts[f"{name}/model"] = increment.pack()
            parts["added/report"] = sample.report.model_dump_json().encode()
            parts["reference"] = sample.model_dump_json().encode()
        if self._changes_pins(new, difference):
            parts["corrections"] = self._pins(new, changes)
        parts[f"{name}/classes"] = added.model_dump_json().encode()
        return QuickFit(parts, self._sample.report, sample.report)

    def _has_room(self, added: Added) -> bool:
        increments, config = [*self._increments, added], self.config.quick
        return (
            sum(len(each.entries) for each in increments) <= self._sample.room
            and sum(len(each.placed) or 1 for each in increments) <= config.max_added
            and len(self._classes | added.classes.keys()) <= MAX_CLASSES
        )

    def _earlier(self, policy: Policy, placed: Sequence[str]) -> Earlier | None:
        """None if the sample cannot calibrate another class."""
        sample, view = self._sample, policy.view
        if not sample.ids or sample.added_alarms > self.config.quick.alarms * policy.fpir:
            return None
        cached = self.gallery.vectors(self.embedder.cache(view), sample.ids)
        if len(cached) < len(sample.ids):
            return None
        cached |= self.gallery.vectors(self.embedder.cache(view) + MAIN, sample.ids)
        probes = read_probes(policy, list(cached.values()), self.embedder.dimension(view))
        return Earlier(sample, probes, unpack_space(self._part("space")), self._rivals(placed))

    def _rivals(self, placed: Sequence[str]) -> Tensor | None:
        """The prototypes of the last whole fit's other classes."""
        if len(self.base.parts["prototypes"]) > READ_PROTOTYPES:
            return None
        labels = Policy.model_validate_json(self._part("policy")).live
        prototypes = read_tensors(self._part("prototypes"))["prototypes"]
        return prototypes[[label not in placed for label in labels]]

    def _examples(self, new: Contents, added: Added) -> list[EncodedText]:
        """What the prototypes are made of.

        A stacked class keeps the one that its weights were learned with, and gets a second from
        the examples that have come since.
        """
        recent = {key for each in [*self._increments, added] for key in each.entries}
        placed, stacked = set(added.placed), set(self._sample.stacked)
        entries = {
            key: entry
            for key, entry in new.entries.items()
            if entry.label in placed and (entry.label not in stacked or key in recent)
        }
        return self.encode(self._texts(new, entries), entries, new.policy)

    def _changes_pins(self, new: Contents, difference: Difference) -> bool:
        """Whether a correction comes or goes, or one would catch an example of another class."""
        both = (entry for each in difference.texts for entry in (each.before, each.after))
        if any(entry and entry.corrected for entry in both):
            return True
        examples = {each.id: each.after for each in difference.texts if each.after}
        plain = self.embedder.plain_texts(self._texts(new, examples).values())
        pins = Corrections(self._part("corrections")).find_each(plain, lambda _: "")
        labels = [entry.label for entry in examples.values()]
        return any(pin.label != labels[number] for number, pin in pins.items())

    def _pins(self, new: Contents, changes: Mapping[str, Entry | None]) -> bytes:
        classes = self._contents.policy.classes | new.policy.classes
        acting = {name for name, each in classes.items() if not each.shadow}
        entries = {
            key: entry
            for key, entry in {**self._contents.entries, **changes}.items()
            if entry and (entry.label in acting or (entry.corrected and not entry.label))
        }
        texts, embedder = self._texts(new, entries), self.embedder
        plain = embedder.plain_texts(texts.values())
        targets = [embedder.targets(texts[k]) if e.corrected else "" for k, e in entries.items()]
        copies = nearcopy.groups(nearcopy.shingles_of_each(plain))
        return Corrections.pack(list(entries.values()), plain, targets, copies)

    def _texts(self, new: Contents, entries: Mapping[str, Entry]) -> dict[str, str]:
        """In the order of the entries."""
        stored = self.gallery.texts([key for key in entries if key not in new.new_texts])
        return {key: stored[key] if key in stored else new.new_texts[key] for key in entries}

    def _part(self, name: str) -> bytes:
        return self.gallery.part(self.base, name)

    @cached_property
    def _sample(self) -> CalibrationSample:
        return CalibrationSample.model_validate_json(self._part("reference"))

    @cached_property
    def _increments(self) -> list[Added]:
        return self.gallery.added(self.base)

    @cached_property
    def _contents(self) -> Contents:
        return self.gallery.contents(self.base)

    @cached_property
    def _stored_policy(self) -> dict[str, dict[str, object]]:
        """As plain JSON, since validating very many classes takes long."""
        return json.loads(self._part("policy"))

    @cached_property
    def _classes(self) -> set[str]:
        later = (each.classes for each in self._increments)
        return set(self._stored_policy["classes"]).union(*later)


def _only_teaches(old: Contents, new: Contents, difference: Difference) -> bool:
    """Whether it only gives examples or corrections to classes that act, or takes verdicts back."""
    was_live, is_live = set(old.policy.live), set(new.policy.live)
    if difference.settings or was_live != is_live & old.policy.classes.keys():
        return False
    if not old.policy.classes.keys() <= new.policy.classes.keys():
        return False
    shadows = {name for name, each in new.policy.classes.items() if each.shadow}
    for _, before, after, _ in difference.texts:
        label = after.label if after else None
        if before and not before.learned and before.label not in (None, label):
            return False  # an admin's example leaves its class
        if after and not after.corrected and label:
            if label not in is_live:
                return False
        elif label in shadows or not any(entry and entry.corrected for entry in (before, after)):
            return False
    return True


def _count_stacked(sample: CalibrationSample, difference: Difference) -> None:
    """Adds the new examples of stacked classes to their reports."""
    for _, before, after, _ in difference.texts:
        label = after.label if after else None
        is_new = not before or before.label != label
        if is_new and label in sample.stacked and label in sample.report.classes:
            sample.report.classes[label].examples += 1
