"""Reads items from records."""

import hashlib
from codecs import BOM_UTF8
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from json.encoder import encode_basestring_ascii

from holue.messages import Item
from holue.settings import Settings
from holue.text.json_values import Unreadable, parse_object
from holue.transport.contract import Record

REGISTRY_PREFIX = 5  # a zero byte and a schema id
EPOCH = datetime.fromtimestamp(0, UTC)
LAST_MILLISECOND = 253_402_300_799_999  # of the year 9999
ITEM_AT = "holue.item_at"  # a header: when it was first sent, as for a replayed dead letter

Decoded = tuple[Record, Item | Unreadable | None]


def decode(record: Record, settings: Settings) -> Item | Unreadable | None:
    """None for a tombstone, and for an event without text that is to be skipped."""
    value = record.value
    if value is None:
        return None
    origin = f"{record.topic}:{record.partition}:{record.offset}"
    place = f"[{encode_basestring_ascii(origin)}, {record.timestamp}]"
    decision_id = hashlib.sha256(place.encode() + value).hexdigest()[:32]
    at = _time(_first_sent(record) if record.headers else record.timestamp)
    try:
        if settings.value_format == "text":
            return Item(decision_id, origin, at, [value.decode()])
        if not value:
            raise Unreadable("the record has no value")
        if value.startswith(b"\0"):
            value = value[REGISTRY_PREFIX:]
        found = parse_object(value.removeprefix(BOM_UTF8).decode())
        return settings.fields.read(found, decision_id, origin, at)
    except UnicodeDecodeError as error:
        return Unreadable(f"not UTF-8: {error.reason} at byte {error.start}")
    except Unreadable as error:
        return error


def _first_sent(record: Record) -> int:
    given = dict(record.headers).get(ITEM_AT, b"")[:20]
    return min(int(given), record.timestamp) if given.isdigit() else record.timestamp


@lru_cache(maxsize=16)  # a busy topic has many records in each millisecond
def _time(milliseconds: int) -> datetime:
    return EPOCH + timedelta(milliseconds=min(max(milliseconds, 0), LAST_MILLISECOND))
