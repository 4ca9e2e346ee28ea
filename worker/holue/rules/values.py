"""An item's values, as CEL is given them, and their sizes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from holue.rules.costs import SCALAR, Size

SMALL = Size(1024, 16)  # as most texts, links and contexts are


class ItemSize(NamedTuple):
    text: Size
    links: Size
    context: Size


def size_of(variables: Mapping[str, Any]) -> ItemSize:
    """Rounded up, so that costs are worked out for few sizes."""
    return ItemSize(
        text=_rounded_up(len(variables.get("text", "")), 0),
        links=_rounded_up(*_size(variables.get("links", []))),
        context=_rounded_up(*_size(variables.get("context", {}))),
    )


def for_cel(value: Any) -> Any:
    """It would end a string at a NUL, and refuse a whole context for one large integer.

    A field that is null counts as missing, so that one test covers both.
    """
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {for_cel(key): for_cel(each) for key, each in value.items() if each is not None}
    if isinstance(value, (list, tuple)):
        return [*map(for_cel, value)]
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _size(value: Any) -> tuple[float, int]:
    """Its characters and its entries, at all of its depths."""
    characters, entries, left = 0.0, 0, [value]
    while left:
        each = left.pop()
        if isinstance(each, str):
            characters += len(each)
        elif isinstance(each, dict):
            entries += len(each)
            left += [*each, *each.values()]
        elif isinstance(each, list):
            entries += len(each)
            left += each
        else:
            characters += SCALAR.characters
    return characters, entries


def _rounded_up(characters: float, entries: int) -> Size:
    """To powers of two."""
    if characters <= SMALL.characters and entries <= SMALL.entries:
        return SMALL
    return Size(1 << int(characters).bit_length(), 1 << entries.bit_length())
