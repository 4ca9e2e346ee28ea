"""Which classes an edit may not harm unless it is forced."""

from collections.abc import Sequence

from holue_gallery.contents import Contents
from holue_gallery.storage.manifest import Added


def changes_texts(old: Contents, new: Contents) -> bool:
    """Or which classes act. Any other change of settings is about all classes, and harms none."""
    return old.entries != new.entries or old.policy.live != new.policy.live


def protected_from(old: Contents, new: Contents) -> set[str]:
    """The classes that an edit may not harm."""
    return (guarded(new) & set(old.policy.live)) - touched(old, new)


def protected_after(increments: Sequence[Added], contents: Contents) -> set[str]:
    """The classes that the whole fit after these quick ones may not harm."""
    if any(each.forced for each in increments):
        return set()
    entries = (entry for each in increments for entry in each.entries.values())
    return guarded(contents) - {entry.label for entry in entries if entry and not entry.learned}


def guarded(contents: Contents) -> set[str]:
    """An admin's class may take over from one that has only the starter's texts, but self-harm."""
    policy, entries = contents.policy, contents.entries.values()
    own = {each.label for each in entries if not each.packaged or policy.never_blocks(each.label)}
    return {name for name in policy.live if name in own}


def touched(old: Contents, new: Contents) -> set[str | None]:
    """The classes that an edit is about. Verdicts may not harm even the class that they name."""
    added = (entry for key, entry in new.entries.items() if old.entries.get(key) != entry)
    removed = (entry for key, entry in old.entries.items() if key not in new.entries)
    return {entry.label for entry in added if not entry.learned} | {e.label for e in removed}
