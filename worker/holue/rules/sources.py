"""The rules as TOML, with the comments and the layout that an admin gave them."""

import re
import secrets
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from holue.rules.definitions import Definitions, ExactList


def without_files(typed: str, definitions: Definitions) -> str:
    """With each list's `file` replaced by the entries that it held, so that it stands alone."""
    lists = _lists_in(typed)
    filed = [name for name, listed in lists.items() if "file" in listed]
    if not filed:
        return typed
    import tomlkit

    # tomlkit finds the places, and is too slow to write the entries there.
    document: Any = tomlkit.parse(typed)
    marks = {name: secrets.token_hex() for name in filed}
    for name, mark in marks.items():
        table = document["lists"][name]
        table.pop("column", None)
        if "entries" in table:
            del table["file"]
            table["entries"].append(mark)
        else:
            table["file"] = [mark]
    written = tomlkit.dumps(document)
    for name, mark in marks.items():
        entries = definitions.lists[name].entries[len(lists[name].get("entries", [])) :]
        written = _with_entries(written, mark, entries)
    return written


def _with_entries(written: str, mark: str, entries: list[str]) -> str:
    """In place of the mark. If it is all that `file` holds, that key becomes `entries`."""
    written = re.sub(rf"""["']?file["']?(?=\s*=\s*\["{mark}")""", "entries", written)
    lines = "".join(f"\n    {_quoted(entry)}," for entry in entries)
    before, after = re.split(rf'\s*"{mark}",?\n?', written)
    return f"{before}{lines}\n{after}"


def rules_text(definitions: Definitions, source: str | None) -> str:
    """As they were typed, if they were."""
    if source is not None:
        return source
    rules = (rule.model_dump(exclude_defaults=True) for rule in definitions.rules)
    return "\n".join(f"[[rules]]\n{tomli_w.dumps(rule)}" for rule in rules)


def lists_outside(text: str, definitions: Definitions) -> dict[str, ExactList]:
    """Those that this text of the rules does not hold."""
    inside = _lists_in(text)
    return {name: listed for name, listed in definitions.lists.items() if name not in inside}


def as_file(definitions: Definitions, source: str | None) -> str:
    text = rules_text(definitions, source)
    lists = {name: each.model_dump() for name, each in lists_outside(text, definitions).items()}
    return f"{text}\n{tomli_w.dumps({'lists': lists})}" if lists else text


def _lists_in(text: str) -> Mapping[str, Any]:
    return tomllib.loads(text).get("lists", {})


def _quoted(entry: str) -> str:
    return tomli_w.dumps({"entry": entry}).removeprefix("entry = ").rstrip("\n")
