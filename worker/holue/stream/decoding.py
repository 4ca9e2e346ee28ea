"""Reads an item from a record."""

import hashlib
import json
from codecs import BOM_UTF8
from datetime import UTC, datetime, timedelta
from typing import Any

from holue.messages import Item
from holue.settings import Settings
from holue.text.json_values import Unreadable, parse_object, read_item_fields
from holue.transport.contract import Record

REGISTRY_PREFIX = 5  # a zero byte and a schema id
EPOCH = datetime.fromtimestamp(0, UTC)
LAST_MILLISECOND = 253_402_300_799_999  # of the year 9999
ITEM_AT = "holue.item_at"  # a header of a replayed dead letter: when it was first sent

Decoded = tuple[Record, Item | Unreadable | None]


def decode(record: Record, settings: Settings) -> Item | Unreadable | None:
    """None for a tombstone."""
    if (value := record.value) is None:
        return None
    origin = f"{record.topic}:{record.partition}:{record.offset}"
    place = f"[{json.dumps(origin)}, {record.timestamp}]"
    digest = hashlib.sha256(place.encode() + value).hexdigest()
    given = dict(record.headers).get(ITEM_AT, b"")[:20]
    sent = min(int(given), record.timestamp) if given.isdigit() else record.timestamp
    at = EPOCH + timedelta(milliseconds=min(max(sent, 0), LAST_MILLISECOND))
    try:
        if settings.value_format == "text":
            return Item(digest[:32], origin, at, [value.decode()])
        if not value:
            raise Unreadable("the record has no value")
        if value.startswith(b"\0"):
            value = value[REGISTRY_PREFIX:]
        found = parse_object(value.removeprefix(BOM_UTF8).decode())
        fields = {
            "text": dig(found, settings.text_field),
            "texts": dig(found, "texts"),
            "id": dig(found, settings.id_field),
            "context": found.get("context"),
        }
        return read_item_fields(fields, digest[:32], origin, at, settings.text_field)
    except UnicodeDecodeError as error:
        return Unreadable(f"not UTF-8: {error.reason} at byte {error.start}")
    except Unreadable as error:
        return error


def dig(value: Any, path: str) -> Any:
    if path in value or "." not in path:
        return value.get(path)
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value
