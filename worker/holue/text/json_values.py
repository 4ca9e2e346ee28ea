"""Reads an item's JSON, whether it came from a topic or a file."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

MAX_DEPTH = 32  # of a context
_CONTAINERS = dict, list
SURROGATE = re.compile(r"[\ud800-\udfff]")


class Unreadable(Exception):
    """The message names the cause, and never quotes the text."""


def parse_object(source: str) -> dict[str, Any]:
    value = parse_json(source)
    if not isinstance(value, dict):
        raise Unreadable("not a JSON object")
    return value


def parse_json(source: str) -> Any:
    try:
        return msgspec.json.decode(source)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _parse_leniently(source)


def _parse_leniently(source: str) -> Any:
    """Takes what senders write and JSON forbids: NaN, raw control characters, lone surrogates.

    A lone surrogate, which no tokenizer or strict parser takes, becomes U+FFFD.
    """
    try:
        value = json.loads(source, strict=False)
        return json.loads(SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except RecursionError as error:
        raise Unreadable("not readable JSON: it is nested too deeply") from error
    except ValueError as error:
        raise Unreadable(f"not JSON: {error}") from error


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: with_strings(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [with_strings(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


def deeper_than(value: Any, levels: int) -> bool:
    if type(value) not in _CONTAINERS:
        return False
    if levels == 0:
        return True
    for each in value.values() if type(value) is dict else value:
        if type(each) in _CONTAINERS and deeper_than(each, levels - 1):
            return True
    return False
