"""What an entry of a Redis stream holds, as far as erasing is concerned."""

import re
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import NamedTuple

from holue.messages import Item
from holue.settings import Settings
from holue.stream.decoding import decode
from holue.text.erasure import ERASED, quoted_in
from holue.text.fields import dig
from holue.text.json_values import Unreadable, parse_json, parse_object
from holue.transport.contract import Record
from holue.transport.redis_retention import milliseconds

Fields = dict[bytes, bytes]
JSON_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)  # it may lack its end


class Entry(NamedTuple):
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

    def without(self, quotes: Set[str]) -> Fields:
        """Every other byte stays, so this also serves for a dead letter."""

        def replace(found: re.Match[bytes]) -> bytes:
            return f'"{ERASED}"'.encode() if _read_string(found[0]) in quotes else found[0]

        return self.fields | {b"value": JSON_STRING.sub(replace, self.fields[b"value"])}


def item_entry(stream: str, offset: bytes, fields: Fields, form: Settings) -> Entry:
    value = fields.get(b"value", b"")
    item = decode(Record(stream, 0, offset.decode(), 0, None, value), form)
    if isinstance(item, Item):
        quotes = quoted_in(item.context)
        return Entry(stream, offset, fields, quotes, item.texts, item.id, item.author, is_item=True)
    strings = [*map(_read_string, JSON_STRING.findall(value))]
    id_, author = _name_in(value, form.id_field), _name_in(value, form.author_field)
    texts = [*{*strings, *_pieces(fields)}]
    return Entry(stream, offset, fields, quoted_in(strings), texts, id_, author)


def decision_entry(stream: str, offset: bytes, fields: Fields) -> Entry:
    """A decision has no text of its own."""
    try:
        context = parse_object(fields.get(b"value", b"").decode(errors="replace")).get("context")
    except Unreadable:
        context = None
    return Entry(stream, offset, fields, quoted_in(context), texts=[])


def _read_string(source: bytes) -> str:
    try:
        return parse_json(source.decode(errors="replace"))
    except Unreadable:
        return ""


def _name_in(value: bytes, field: str) -> str | None:
    """The id or the author of a record that is no item, if it can be made out."""
    with suppress(Unreadable, UnicodeDecodeError):
        given = dig(parse_object(value.decode()), field)
        return None if given is None else str(given)
    name = re.escape(field.rpartition(".")[2].encode())
    found = re.search(rb'"%s"\s*:\s*(?:"([^"\\]*)"|(\d+))' % name, value)
    return (found[1] or found[2] or b"").decode(errors="replace") if found else None


def _pieces(fields: Fields) -> Iterator[str]:
    """Of an entry that need not be JSON: its fields, and whatever is between quotes in them."""
    for value in fields.values():
        text = value.decode(errors="replace")
        yield from (text, *text.split('"'))
