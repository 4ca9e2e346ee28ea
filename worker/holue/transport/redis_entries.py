"""What an entry of a Redis stream holds, as far as erasing is concerned."""

import json
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from holue.erasure.contract import ERASED, quoted_in, without_quotes
from holue.messages import Item
from holue.settings import Settings
from holue.text.fields import dig
from holue.text.json_values import (
    MAX_DEPTH,
    Unreadable,
    deeper_than,
    parse_json,
    parse_object,
    strings_in,
)
from holue.transport.contract import Record
from holue.transport.decoding import decode
from holue.transport.redis_retention import milliseconds

Fields = dict[bytes, bytes]
JSON_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)  # it may lack its end


class StreamEntry(NamedTuple):
    stream: str
    offset: bytes
    fields: Fields
    quotes: list[str]  # values that may be another item's text
    texts: list[str]
    id: str | None = None
    author: str | None = None
    is_item: bool = False

    @property
    def at(self) -> float:
        return milliseconds(self.offset) / 1000

    @property
    def item_at(self) -> float:
        """Of one of holue's own messages: when the item that it is about was sent."""
        found = re.search(rb'"item_at":"([^"]*)"', self.fields[b"value"])
        with suppress(ValueError):
            return datetime.fromisoformat(found[1].decode() if found else "").timestamp()
        return self.at


def item_entry(stream: str, offset: bytes, fields: Fields, form: Settings) -> StreamEntry:
    """Of a record that is no item, any string outside its context may be its text."""
    value, path = fields.get(b"value", b""), form.context_field
    item = decode(Record(stream, 0, offset.decode(), 0, None, value), form)
    if isinstance(item, Item):
        is_too_deep = "context_dropped" in item.notes
        quotes = quoted_in([*_strings(value) - {*item.texts}] if is_too_deep else item.context)
        return StreamEntry(
            stream, offset, fields, quotes, item.texts, item.id, item.author, is_item=True
        )
    if (found := _parsed(value, path)) is None:
        strings = _strings(value)
        id_, author = _name_in(value, form.id_field), _name_in(value, form.author_field)
        texts = [*{*strings, *_pieces(fields)}]
        return StreamEntry(stream, offset, fields, quoted_in([*strings]), texts, id_, author)
    id_, author = (_as_name(dig(found, each)) for each in (form.id_field, form.author_field))
    texts = [*strings_in(_with(found, path, None)), *_pieces(fields | {b"value": b""})]
    return StreamEntry(stream, offset, fields, quoted_in(dig(found, path)), texts, id_, author)


def decision_entry(stream: str, offset: bytes, fields: Fields) -> StreamEntry:
    """A decision has no text of its own. One that has no context is not worth parsing."""
    value = fields.get(b"value", b"")
    has_context = value.partition(b'"context":')[2][:4] not in (b"", b"null")
    found = (has_context and _parsed(value, "context")) or {}
    return StreamEntry(stream, offset, fields, quoted_in(found.get("context")), texts=[])


def unquoted(value: bytes, quotes: Set[str], context_field: str) -> bytes:
    """In broken JSON the context cannot be told apart, so they are replaced wherever they are."""

    def replace(string: re.Match[bytes]) -> bytes:
        return f'"{ERASED}"'.encode() if _read_string(string[0]) in quotes else string[0]

    if (found := _parsed(value, context_field)) is None:
        return JSON_STRING.sub(replace, value)
    context = without_quotes(dig(found, context_field), quotes)
    cleared = _with(found, context_field, context)
    return json.dumps(cleared, ensure_ascii=False, separators=(",", ":")).encode()


def _parsed(value: bytes, context_field: str) -> dict[str, Any] | None:
    try:
        found = parse_object(value.decode("utf-8-sig"))
    except (Unreadable, UnicodeDecodeError):
        return None
    return None if deeper_than(found, MAX_DEPTH + context_field.count(".") + 1) else found


def _with(found: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    """A copy that has this value where `dig` finds one."""
    if path in found:
        return found | {path: value}
    name, _, rest = path.partition(".")
    is_inside = rest and isinstance(found.get(name), dict)
    return found | {name: _with(found[name], rest, value)} if is_inside else found


def _as_name(given: Any) -> str | None:
    return None if given is None else str(given)


def _strings(value: bytes) -> set[str]:
    return {*map(_read_string, JSON_STRING.findall(value))}


def _read_string(source: bytes) -> str:
    try:
        return parse_json(source.decode(errors="replace"))
    except Unreadable:
        return ""


def _name_in(value: bytes, field: str) -> str | None:
    """The id or the author in broken JSON, if it can be made out."""
    name = re.escape(field.rpartition(".")[2].encode())
    found = re.search(rb'"%s"\s*:\s*(?:"([^"\\]*)"|(\d+))' % name, value)
    return (found[1] or found[2] or b"").decode(errors="replace") if found else None


def _pieces(fields: Fields) -> Iterator[str]:
    """Of an entry that need not be JSON: its fields, and whatever is between quotes in them."""
    for value in fields.values():
        text = value.decode(errors="replace")
        yield from (text, *text.split('"'))
