"""Edits of a gallery whose texts holue has already: a wave's, or an account's."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from holue.accounts.store import AccountStore
from holue.admin.edits import GalleryEdits
from holue.erasure.origins import Origins
from holue.files.examples import class_name, readable
from holue.waves.listing import Handling
from holue.waves.store import WaveStore
from holue_gallery.contents import Row
from holue_gallery.errors import HolueError
from holue_gallery.policy import Kind

if TYPE_CHECKING:
    from holue_gallery.editing.editor import Edit

Chosen = Collection[str] | None  # of a wave's examples, by their decision ids; None is all


def enroll_wave(
    waves: WaveStore, id_: str, edits: GalleryEdits, label: str, chosen: Chosen, **of_class: Any
) -> "Edit":
    """The review service then decides its earlier posts again."""
    edit = edits.add(_examples(waves, id_, edits, label, chosen), **of_class)
    if edit.published:
        waves.handle(
            id_, Handling(state="enrolled", by=edits.by, enrolled_as=f"{edits.name}/{label}")
        )
    return edit


def clear_wave(waves: WaveStore, id_: str, edits: GalleryEdits, chosen: Chosen) -> "Edit":
    """It is harmless, so its examples join the background."""
    edit = edits.background(_examples(waves, id_, edits, None, chosen))
    if edit.published:
        waves.handle(id_, Handling(state="harmless", by=edits.by))
    return edit


def account_rows(
    accounts: AccountStore, edits: GalleryEdits, author: str, label: str | None
) -> list[Row]:
    """Its recent posts, as examples of a class that by default has its name."""
    _require(edits, "author", "an account is enrolled in an author gallery")
    return readable((text, label or class_name(author)) for text in accounts.texts(author))


def _examples(
    waves: WaveStore, id_: str, edits: GalleryEdits, label: str | None, chosen: Chosen
) -> list[Row]:
    waves.get(id_)
    _require(edits, "topic", "a wave goes into a topic gallery")
    kept = dict(sorted(waves.examples(id_).items()))
    texts = {key: each.text for key, each in kept.items() if chosen is None or key in chosen}
    if not texts:
        raise HolueError(
            "choose at least one of the wave's examples" if kept else "it has no texts"
        )
    for post in waves.posts(id_):
        if post.decision_id in texts:
            Origins(edits.store.redis).note(post.id, post.author, [texts[post.decision_id]])
    return readable((text, label) for text in texts.values())


def _require(edits: GalleryEdits, kind: Kind, rule: str) -> None:
    if (gallery := edits.gallery).policy(gallery.manifest()).kind != kind:
        raise HolueError(f"{rule}, and {edits.name} is none")
