"""Each gallery's present policy, read again only when its version changes."""

from holue_gallery.policy import Policy
from holue_gallery.storage.store import Store


class Policies:
    def __init__(self, store: Store) -> None:
        self._store, self._known = store, dict[str, tuple[str, int, Policy]]()

    def __call__(self, name: str) -> Policy:
        gallery = self._store.open(name)
        known = self._known.get(name)
        if known is None or known[:2] != (gallery.uuid, gallery.head()):
            manifest = gallery.manifest()
            known = self._known[name] = gallery.uuid, manifest.version, gallery.policy(manifest)
        return known[2]
