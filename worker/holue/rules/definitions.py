"""The rules as an admin writes them, in TOML, and as they are stored."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection
from operator import not_
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, Field, model_validator

from holue.files.rows import read_rows
from holue.files.toml import reading_toml
from holue.rules.domains import canonical_domain
from holue.rules.phones import canonical_phone
from holue.rules.phrases import canonical_phrase
from holue.text.fields import Fields
from holue.text.normalise import normalise
from holue_gallery.errors import HolueError
from holue_gallery.policy import MAX_WORDING, SEVERITY, Action, Frozen

MAX_RULES, MAX_LISTS, MAX_ENTRIES = 1000, 20, 100_000
MAX_ENTRY, MAX_FILE = 300, 32_000_000  # characters, and bytes of TOML
ListKind = Literal["domains", "phones", "phrases"]
CANONICAL: dict[ListKind, tuple[Callable[[str], str | None], str]] = {
    "domains": (canonical_domain, "a domain; give one with no path, which bans all of that site"),
    "phones": (canonical_phone, "a telephone number"),
    "phrases": (canonical_phrase, "a phrase of 1 to 12 words, within one sentence"),
}


def _rule_name(name: str) -> str:
    if not regex.fullmatch(r"\w[\w .-]{0,63}", name):
        raise ValueError("a rule's name is 1 to 64 letters, digits, spaces, dots, dashes or _")
    return name


def _list_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError("a list's name is a letter, and then letters, digits or _")
    return name


RuleName = Annotated[str, AfterValidator(_rule_name)]
ListName = Annotated[str, AfterValidator(_list_name)]


class Rule(Frozen):
    name: RuleName
    when: str = Field(max_length=4000)
    exempt: bool = False
    review: bool = False
    at_least: Action | None = None
    at_most: Action | None = None
    galleries: list[str] | None = Field(None, min_length=1)
    # For statements of reasons.
    policy_text: str = Field("", max_length=MAX_WORDING, exclude_if=not_)
    legal_ground: str = Field("", max_length=MAX_WORDING, exclude_if=not_)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        effects = self.exempt, self.review, self.at_least, self.at_most, self.galleries
        if not any(effects):
            raise ValueError(f"{self.name} needs exempt, review, at_least, at_most or galleries")
        if self.exempt and any(effects[1:]):
            raise ValueError(f"{self.name} exempts, so it can do nothing else")
        if SEVERITY[self.at_least or "allow"] > SEVERITY[self.at_most or "block"]:
            raise ValueError(f"in {self.name}, at_least is above at_most")
        return self


class ExactList(Frozen):
    kind: ListKind
    entries: list[Annotated[str, Field(max_length=MAX_ENTRY)]] = Field([], max_length=MAX_ENTRIES)


class Definitions(Frozen):
    rules: list[Rule] = Field([], max_length=MAX_RULES)
    lists: dict[ListName, ExactList] = Field({}, max_length=MAX_LISTS)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        for name, count in Counter(rule.name for rule in self.rules).items():
            if count > 1:
                raise ValueError(f"two rules are named {name}")
        return self

    def require_galleries(self, names: Collection[str]) -> None:
        for rule in self.rules:
            missing = {*(rule.galleries or ())} - {*names}
            if missing:
                raise HolueError(
                    f"the rule {rule.name} chooses {min(missing)}, which is no gallery"
                )


def canonical_entries(name: str, listed: ExactList) -> list[str]:
    canonical, meaning = CANONICAL[listed.kind]
    found = [canonical(normalise(entry)) or "" for entry in listed.entries]
    if "" in found:
        raise HolueError(
            f"in the list {name}, {listed.entries[found.index('')]!r} is not {meaning}"
        )
    return found


def read_definitions(content: bytes, name: str, folder: Path | None) -> Definitions:
    """A list's `file` is read from `folder`, and becomes more of its entries. None allows none."""
    if len(content) > MAX_FILE:
        raise HolueError(f"{name} has over {MAX_FILE:,} bytes")
    with reading_toml(name):
        written = tomllib.loads(content.decode("utf-8-sig"))
        lists = written.get("lists")
        if folder and isinstance(lists, dict):
            for listed in lists.values():
                _take_in_file(listed, folder)
        return Definitions(**written)


def _take_in_file(listed: Any, folder: Path) -> None:
    """What has the wrong shape is left for the validation to name."""
    if not isinstance(listed, dict) or not isinstance(listed.get("file"), str):
        return
    entries = listed.setdefault("entries", [])
    if not isinstance(entries, list):
        return
    path, column = folder / listed.pop("file"), str(listed.pop("column", "text"))
    fields = Fields((column,))
    try:
        with path.open("rb") as stream:
            for where, found, problem in read_rows(stream, str(path), None, fields):
                cell = found.get(column, found.get("text"))
                if problem or cell is None:
                    raise HolueError(f"{where}: {problem or f'there is no {column}'}")
                entry = str(cell).strip()
                if entry and not entry.startswith("# "):
                    entries.append(entry)
                if len(entries) > MAX_ENTRIES:
                    raise HolueError(f"{path} takes its list past {MAX_ENTRIES:,} entries")
    except OSError as error:
        raise HolueError(f"cannot read {path}: {error.strerror}") from error
