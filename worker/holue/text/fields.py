"""Finds an item among the fields of a record, a request or a file's row."""

from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any, NamedTuple

from holue.messages import MAX_ID, Item
from holue.text.json_values import MAX_DEPTH, Unreadable, deeper_than

BETWEEN_FIELDS = "\n\n"
_NO_NOTES: tuple[str, ...] = ()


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
        if len(self.texts) == 1:
            return _text(found, self.texts[0]), ()
        given = {name: _text(found, name) for name in self.texts}
        if all(text is None for text in given.values()):
            return None, ()
        filled = {name: text for name, text in given.items() if text and text.strip()}
        starts = accumulate((len(text + BETWEEN_FIELDS) for text in filled.values()), initial=0)
        places = ((n, at, at + len(t)) for (n, t), at in zip(filled.items(), starts, strict=False))
        return BETWEEN_FIELDS.join(filled.values()), tuple(places)

    def read(
        self, found: Mapping[str, Any], decision_id: str, default_id: str, at: datetime
    ) -> Item | None:
        """None if it has no text, and such events are skipped."""
        text, places = self.text_in(found)
        texts = found.get("texts")
        if text is None and texts is None:
            if self.skip_textless:
                return None
            raise Unreadable(f"no field `{'` or `'.join(self.texts)}`")
        pooled = texts is not None
        if not pooled:
            texts = [text]
        elif type(texts) is not list or not all(type(each) is str for each in texts):
            raise Unreadable("`texts` is not a list of strings")
        elif text is not None:  # both are read, if both are sent
            texts = [text, *texts]

        given_id = dig(found, self.id)
        id_ = _name(given_id)
        if id_ is None and given_id is not None:
            raise Unreadable(f"the id is not an integer or a string of at most {MAX_ID} characters")
        # An `author` of another shape, such as an object, must not leave it undecided.
        author = _name(dig(found, self.author)) or None
        context, notes = dig(found, self.context), _NO_NOTES
        if deeper_than(context, MAX_DEPTH):
            context, notes = None, ("context_dropped",)
        places = () if pooled else places
        return Item(
            decision_id, id_ or default_id, at, texts, pooled, context, notes, author, places
        )


def dig(value: Any, path: str) -> Any:
    if path in value or "." not in path:
        return value.get(path)
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _text(found: Mapping[str, Any], name: str) -> str | None:
    text = dig(found, name)
    if text is not None and not isinstance(text, str):
        raise Unreadable(f"`{name}` is not a string")
    return text


def _name(value: Any) -> str | None:
    """An id or an author as text. None if it is of another type, or too long."""
    if type(value) is int:
        value = str(value)
    return value if type(value) is str and len(value) <= MAX_ID else None
