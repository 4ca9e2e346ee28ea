"""Makes a gallery, for the command, the console and the Python API alike."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from holue import starter
from holue_gallery.policy import Policy
from holue_gallery.storage.store import Gallery, Store

if TYPE_CHECKING:
    from holue_gallery.editing.editor import Editor


def create_gallery(
    store: Store, name: str, settings: dict[str, Any], editor: Callable[[str], "Editor"]
) -> Gallery:
    """A starter that cannot be fitted, as when its backbone is missing, leaves nothing behind."""
    defaults = starter.SETTINGS if settings.get("starter") else {}
    policy = Policy(**{"style": settings.get("kind") == "author"} | defaults | settings)
    gallery = store.create(name, policy)
    if policy.starter:
        try:
            editor(name).edit(starter.fill, "starter")
        except BaseException:
            gallery.delete()
            raise
    return gallery
