"""Remembers, as hashes, what has been erased, so that no replay stores it again."""

from collections.abc import Sequence
from typing import Any

from holue.encoder.windows import MAX_CHARACTERS
from holue.messages import ReviewRecord
from holue.text.examples import tidy
from holue.text.normalise import normalise
from holue_gallery.contents import text_id

ERASED_AT = "holue:erased:at"  # by a text's or an item's hash: when


def text_ids(text: str) -> tuple[str, str]:
    """As a gallery would hold it, and as it reads."""
    return text_id(tidy(text)), text_id(normalise(text[:MAX_CHARACTERS]))


def item_hash(id_: str) -> str:
    return f"item:{text_id(id_)}"


def were_erased(redis: Any, records: Sequence[ReviewRecord]) -> list[bool]:
    """The same words, posted after the erasure, are a new item: or erasing would shield spam."""
    if not redis.exists(ERASED_AT):
        return [False] * len(records)
    pipeline = redis.pipeline(transaction=False)
    for record in records:
        hashes = [each for text in record.all_texts for each in text_ids(text)]
        pipeline.hmget(ERASED_AT, [item_hash(record.id), *hashes])
    return [
        any(at and record.item_at.timestamp() <= float(at) for at in times)
        for record, times in zip(records, pipeline.execute(), strict=True)
    ]
