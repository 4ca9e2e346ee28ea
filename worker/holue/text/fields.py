"""Finds an item among the fields of a record, a request or a file's row."""

from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any, NamedTuple

from holue.messages import MAX_ID, Item
from holue.text.json_values import MAX_DEPTH, Unreadable, deeper_than

BETWEEN_FIELDS = "\n\n"


class Fields(NamedTuple):
    """What the sender calls them. A name with dots may be a path."""

    texts: tuple[str, ...] = ("text",)
    id: str = "id"
    author: str = "author"
    context: str = "context"
    skip_textless: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return *self.texts, self.id, self.author, self.context

    def suited_to(self, found: Mapping[str, Any]) -> "Fields":
        return self.or_own(lambda name: dig(found, name) is not None)

    def or_own(self, has: Callable[[str], bool]) -> "Fields":
        """Files and direct calls may also be in holue's own form, whatever the stream's is."""
        if has("text") and not any(map(has, self.texts)):
            return Fields(skip_textless=self.skip_textless)
        if not (has("text") or has("texts")):
            return self
        given = {"id": self.id, "author": self.author, "context": self.context}
        own: dict[str, Any] = {k: k for k, name in given.items() if has(k) and not has(name)}
        return self._replace(**own)

    def text_in(
        self, found: Mapping[str, Any]
    ) -> tuple[str | None, tuple[tuple[str, int, int], ...]]:
        """The text fields as one text and, if there can be several, the place of each in it."""
        given = {name: text for name in self.texts if (text := dig(found, name)) is not None}
        for name, text in given.items():
            if not isinstance(text, str):
                raise Unreadable(f"`{name}` is not a string")
        if len(self.texts) == 1 or not given:
            return next(iter(given.values()), None), ()
        filled = {name: text for name, text in given.items() if text.strip()}
        starts = accumulate((len(text + BETWEEN_FIELDS) for text in filled.values()), initial=0)
        places = ((n, at, at + len(t)) for (n, t), at in zip(filled.items(), starts, strict=False))
        return BETWEEN_FIELDS.join(filled.values()), tuple(places)

    def read(
        self, found: Mapping[str, Any], decision_id: str, default_id: str, at: datetime
    ) -> Item | None:
        """None if it has no text, and such events are skipped."""
        (text, places), texts = self.text_in(found), found.get("texts")
        if text is None and texts is None:
            if self.skip_textless:
                return None
            raise Unreadable(f"no field `{'` or `'.join(self.texts)}`")
        if texts is not None and not (type(texts) is list and all(type(t) is str for t in texts)):
            raise Unreadable("`texts` is not a list of strings")
        if not _is_name(id_ := dig(found, self.id)) and id_ is not None:
            raise Unreadable(f"the id is not an integer or a string of at most {MAX_ID} characters")
        author, context = dig(found, self.author), dig(found, self.context)
        deep = deeper_than(context, MAX_DEPTH)
        return Item(
            decision_id=decision_id,
            id=default_id if id_ in (None, "") else str(id_),
            at=at,
            texts=([] if text is None else [text])
            + (texts or []),  # both are read, if both are sent
            pooled=texts is not None,
            context=None if deep else context,
            notes=("context_dropped",) if deep else (),
            # An `author` of another shape, such as an object, must not leave it undecided.
            author=(str(author) or None) if _is_name(author) else None,
            fields=() if texts is not None else places,
        )


def dig(value: Any, path: str) -> Any:
    if path in value or "." not in path:
        return value.get(path)
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _is_name(value: Any) -> bool:
    return type(value) in (str, int) and len(str(value)) <= MAX_ID
