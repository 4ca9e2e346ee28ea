"""Replaces a starter's packaged texts with today's, and respects what admins did to them."""

import json
from collections.abc import Iterable
from importlib.resources import files

from holue_gallery.contents import Contents, Entry, loose_spelling
from holue_gallery.editing.build import Embedder
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.manifest import Manifest
from holue_gallery.tensors import Parts

REMOVED = "removed"  # the part that lists the packaged texts that admins have taken out
SHORT = 12  # characters of a text's id, in that list
# Until format 5 a starter began with these classes, and with the texts of `first_starter.txt`.
FIRST_FORMAT = 5
FIRST_CLASSES = {"harassment", "hate", "threat", "sexual", "self_harm", "spam"}


class Packaged:
    """The packaged texts of one version of a gallery."""

    def __init__(self, gallery: Gallery, manifest: Manifest, contents: Contents) -> None:
        self._contents = contents
        self._is_first = contents.policy.starter and manifest.format <= FIRST_FORMAT
        self._removed = set[str]()
        if self._is_first:
            given = files(__package__).joinpath("first_starter.txt").read_text().split()
            self._removed = set(given) - _shortened(_packaged(contents))
        elif REMOVED in manifest.parts:
            listed = set(json.loads(gallery.part(manifest, REMOVED)))
            self._removed = listed - _shortened(_packaged(contents))  # an undo brings some back

    def renewed(self, embedder: Embedder) -> Contents:
        """The contents with today's packaged texts, and with the classes that are new.

        Only a class that has packaged texts gets any, so one that an admin has removed stays
        away, and an admin's own stays theirs whatever its name.
        """
        old = self._contents
        if not old.policy.starter:
            return old
        today = embedder.fill_starter(Contents(old.policy.model_copy(update={"classes": {}})))
        new_classes = {name: today.policy.classes[name] for name in self._new_classes(today)}
        labels = {entry.label for entry in old.entries.values() if entry.packaged}
        labels |= new_classes.keys()
        wanted = {
            key: entry
            for key, entry in today.entries.items()
            if entry.label in labels and key[:SHORT] not in self._removed
        }
        # A class that would get nothing keeps what it has, or it would go with its settings.
        supplied = {
            entry.label
            for key, entry in wanted.items()
            if key not in old.entries or _is_untouched(old.entries[key])
        }
        entries = {}
        for key, entry in old.entries.items():
            if not _is_untouched(entry) or entry.label not in supplied:
                entries[key] = entry
            elif key in wanted:
                entries[key] = wanted[key]
        new_texts = {key: today.new_texts[key] for key in wanted if key not in old.entries}
        entries |= {key: wanted[key] for key in new_texts}
        policy = old.policy.model_copy(update={"classes": old.policy.classes | new_classes})
        return Contents(policy, entries, new_texts).without([])  # less any class with no text

    def parts(self, old: Contents, new: Contents) -> Parts:
        """What the version after this edit must remember."""
        removed = (self._removed | _shortened(_packaged(old))) - _shortened(_packaged(new))
        return {REMOVED: json.dumps(sorted(removed)).encode()} if removed else {}

    def _new_classes(self, today: Contents) -> list[str]:
        """None for a gallery whose admins have done away with every packaged text."""
        if not (self._is_first and _packaged(self._contents)):
            return []
        taken = set(map(loose_spelling, FIRST_CLASSES | self._contents.policy.classes.keys()))
        return [name for name in today.policy.classes if loose_spelling(name) not in taken]


def _packaged(contents: Contents) -> list[str]:
    return [key for key, entry in contents.entries.items() if entry.packaged]


def _is_untouched(entry: Entry) -> bool:
    return entry.packaged and not entry.corrected


def _shortened(ids: Iterable[str]) -> set[str]:
    return {each[:SHORT] for each in ids}
